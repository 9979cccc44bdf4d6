package identity

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func TestWorkspacesWorkAndNothingIsLostWhileKeystoneIsDown(t *testing.T) {
	useKeystone(t)
	ann, bob := newPerson(t), newPerson(t)
	team := keystoneTeam(t, ann.as(v1alpha1.RoleCreator), bob.as(v1alpha1.RoleView))
	token := ann.token(t, projectOf(t, team.Name))
	managed := bearer(t, token).MustCreate(t, team.Draft("before"))
	waitForManager(t, managed, false)
	t.Cleanup(func() { cloud.down.Store(0) })

	// A proxy whose Keystone is gone may answer with either. Neither means that a user is gone.
	for _, code := range []int32{http.StatusServiceUnavailable, http.StatusNotFound} {
		cloud.down.Store(code)
		team.Change(t, func(spec *v1alpha1.TenantSpec) {
			spec.DisplayName, spec.Keystone.Users = harness.Name("changed"), spec.Keystone.Users[:1]
		})
		tenant := waitForKeystone(t, team.Name, "KeystoneUnavailable")
		assert.Equal(t, metav1.ConditionTrue, harness.Condition(tenant.Status.Conditions, v1alpha1.ConditionReady).Status)
		assert.Len(t, tenant.Status.Keystone.Users, 2)
		_, err := webhook.Review(t.Context(), token)
		assert.True(t, apierrors.IsServiceUnavailable(err), err)
	}
	name := team.Workspace(t, "during", func(spec *v1alpha1.WorkspaceSpec) {
		spec.Manager = &v1alpha1.Subject{Kind: v1alpha1.UserKind, Name: ann.username()}
	})
	assert.False(t, harness.As(bob.username()).Can(t, "get", "pods", name), "a dropped user loses its role without Keystone")

	setCredentials(t, "wrong")
	cloud.down.Store(0)
	waitForKeystone(t, team.Name, "CredentialsUnusable")
	signedIn(t, token)
	setCredentials(t, cloud.AdminPassword)
	waitForKeystone(t, team.Name, "Ready")
	assert.Empty(t, usersNamed(t, bob.name))
	waitForManager(t, managed, false)
	waitForManager(t, name, false)
}

func TestAtRestNothingIsWritten(t *testing.T) {
	useKeystone(t)
	ann := newPerson(t)
	team := keystoneTeam(t, ann.as(v1alpha1.RoleView))
	token := ann.token(t, projectOf(t, team.Name))
	before, writes := waitForKeystone(t, team.Name, "Ready"), cloud.writes.Load()

	// A pass ends with the check of a role, and the password is tried in the first one after a period.
	var tried, finished atomic.Bool
	cloud.answered.Store(new(func(request *http.Request) {
		tried.CompareAndSwap(false, request.Method == http.MethodPost)
		finished.CompareAndSwap(false, tried.Load() && request.Method == http.MethodHead)
	}))
	t.Cleanup(func() { cloud.answered.Store(nil) })
	harness.Eventually(t, func(c *assert.CollectT) { assert.True(c, finished.Load()) })

	assert.Equal(t, writes, cloud.writes.Load())
	assert.Equal(t, before.ResourceVersion, waitForKeystone(t, team.Name, "Ready").ResourceVersion)
	signedIn(t, token)
}

// crashAfter kills the server when Keystone has carried out a call, before the server hears of it, and starts it again.
// Keystone is down from then on, until the test ends that.
func crashAfter(t *testing.T, method, path string, trigger func()) {
	t.Helper()
	crashed := make(chan struct{})
	cloud.answered.Store(new(func(request *http.Request) {
		if request.Method == method && strings.HasPrefix(request.URL.Path, path) && cloud.answered.Swap(nil) != nil {
			cloud.down.Store(http.StatusServiceUnavailable)
			harness.Server().Kill()
			close(crashed)
		}
	}))
	trigger()
	harness.Eventually(t, func(c *assert.CollectT) {
		select {
		case <-crashed:
		default:
			c.Errorf("there was no %s %s", method, path)
		}
	})
	require.NoError(t, harness.Server().Start(t.Context()))
}

func TestACrashBetweenStepsLeavesNothingBehind(t *testing.T) {
	useKeystone(t)
	t.Cleanup(func() { cloud.down.Store(0) })
	ann, bob := newPerson(t), newPerson(t)
	// The server may die before it answers, so only the outcome tells whether the edit was stored.
	edit := func(team *harness.Team, change func(*v1alpha1.TenantSpec)) func() {
		return func() {
			_ = harness.Edit(t.Context(), harness.Admin().Tenants(), team.Name, func(tenant *v1alpha1.Tenant) { change(&tenant.Spec) })
		}
	}

	abandoned := harness.NewTeam(t)
	crashAfter(t, http.MethodPost, "/v3/projects", edit(abandoned, withKeystone("")))
	require.Len(t, projectsNamed(t, abandoned.Name), 1)
	require.NoError(t, harness.Admin().Tenants().Delete(t.Context(), abandoned.Name, metav1.DeleteOptions{}))
	waitForKeystone(t, abandoned.Name, "KeystoneUnavailable")
	cloud.down.Store(0)
	deleteTenant(t, abandoned.Name)
	assert.Empty(t, projectsNamed(t, abandoned.Name))

	team := harness.NewTeam(t)
	crashAfter(t, http.MethodPost, "/v3/users", edit(team, withKeystone("", ann.as(v1alpha1.RoleOwner))))
	require.Len(t, usersNamed(t, ann.name), 1)
	team.Change(t, withKeystone("", bob.as(v1alpha1.RoleOwner)))
	cloud.down.Store(0)
	waitForKeystone(t, team.Name, "Ready")
	assert.Empty(t, usersNamed(t, ann.name))

	crashAfter(t, http.MethodDelete, "/v3/users", func() { _ = harness.Admin().Tenants().Delete(t.Context(), team.Name, metav1.DeleteOptions{}) })
	cloud.down.Store(0)
	deleteTenant(t, team.Name)
	assert.Empty(t, usersNamed(t, bob.name))
	assert.Empty(t, projectsNamed(t, team.Name))
}
