package e2e

import (
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func soon() *metav1.Time {
	return &metav1.Time{Time: time.Now().Add(8 * time.Second).Truncate(time.Second)}
}

func TestLeavingATenantEndsRolesInItsWorkspaces(t *testing.T) {
	t.Parallel()
	bob := harness.Person("bob")
	team := harness.NewTeam(t, harness.With(bob.Member("creator")))
	managed := bob.MustCreate(t, team.Draft("managed"))
	joined := team.Workspace(t, "joined", func(spec *v1alpha1.WorkspaceSpec) { spec.Members = []v1alpha1.Member{bob.Member("edit")} })
	elsewhere := harness.NewTeam(t).Workspace(t, "web", func(spec *v1alpha1.WorkspaceSpec) { spec.Members = []v1alpha1.Member{bob.Member("edit")} })
	assert.Equal(t, bob.Name, getWorkspace(t, managed).Spec.Manager.Name)
	bob.MustKubectl(t, "", "create", "rolebinding", "spare-key", "-n", managed, "--clusterrole=view", "--user="+bob.Name)
	harness.Eventually(t, func(c *assert.CollectT) { assert.EqualValues(c, 1, getWorkspace(c, managed).Status.HandMadeBindings) })

	output := team.Owner.MustKubectl(t, "", "patch", "tenant", team.Name, "--type=json", "-p", `[{"op":"remove","path":"/spec/members/1"}]`)
	assert.Regexp(t, "Warning: .*"+bob.Name+".*"+managed+"/spare-key", output)
	assert.Equal(t, []string{elsewhere}, visibleWorkspaces(t, bob))
	assert.Nil(t, getWorkspace(t, managed).Spec.Manager)
	assert.Empty(t, getWorkspace(t, joined).Spec.Members)
	waitAccess(t, bob, "create", managed, false)
	waitAccess(t, bob, "create", joined, false)

	// Coming back as a guest is not undone.
	require.NoError(t, harness.Edit(t.Context(), team.Owner.Workspaces(), joined, func(w *v1alpha1.Workspace) { w.Spec.Members = []v1alpha1.Member{bob.Member("view")} }))
	assert.Contains(t, visibleWorkspaces(t, bob), joined)
}

func TestOffboardingIsFinishedAfterACrash(t *testing.T) {
	bob := harness.Person("bob")
	team := harness.NewTeam(t, harness.With(bob.Member("creator")))
	var names []string
	for i := range 40 {
		names = append(names, bob.MustCreate(t, team.Draft(strconv.Itoa(i))))
	}
	changes, err := harness.Admin().Tenants().Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + team.Name})
	require.NoError(t, err)
	defer changes.Stop()
	var request sync.WaitGroup
	defer request.Wait()
	request.Go(func() {
		// The server dies under this request, so it may or may not be answered.
		_, _ = team.Owner.Tenants().Patch(t.Context(), team.Name, types.JSONPatchType, []byte(`[{"op":"remove","path":"/spec/members/1"}]`), metav1.PatchOptions{})
	})
	for len(next(t, changes).Object.(*v1alpha1.Tenant).Status.Offboarding) == 0 {
		continue
	}
	harness.Server().Kill()
	require.NoError(t, harness.Server().Start(t.Context()))

	assert.Empty(t, visibleWorkspaces(t, bob))
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.Empty(c, getTenant(c, team.Name).Status.Offboarding)
		for _, name := range names {
			assert.Nil(c, getWorkspace(c, name).Spec.Manager)
			assert.False(c, bob.Can(c, "list", "pods", name))
		}
	})
}

func TestOwnerCannotRemoveTheLastOwner(t *testing.T) {
	t.Parallel()
	team, heir := harness.NewTeam(t), harness.Person("heir")
	handOver := func(role v1alpha1.Role) error {
		return harness.Edit(t.Context(), team.Owner.Tenants(), team.Name, func(tenant *v1alpha1.Tenant) { tenant.Spec.Members = []v1alpha1.Member{heir.Member(role)} })
	}
	require.ErrorContains(t, handOver("admin"), "last owner")
	require.NoError(t, handOver("owner"))
}

func TestExpiredMemberLosesAccessAndStaysInTheSpec(t *testing.T) {
	t.Parallel()
	auditor, contractor, guest := harness.Person("auditor"), harness.Person("contractor"), harness.Person("guest")
	deadline := soon()
	until := func(member v1alpha1.Member) v1alpha1.Member {
		member.Expires = deadline
		return member
	}
	team := harness.NewTeam(t, harness.With(until(auditor.Member("view")), until(contractor.Member("creator"))))
	name := contractor.MustCreate(t, team.Draft("web", func(spec *v1alpha1.WorkspaceSpec) { spec.Members = []v1alpha1.Member{until(guest.Member("view"))} }))
	people := []*harness.Identity{auditor, contractor, guest}
	for _, who := range people {
		require.True(t, who.Can(t, "list", "pods", name))
		require.Equal(t, []string{name}, visibleWorkspaces(t, who))
	}
	for _, who := range people {
		waitAccess(t, who, "list", name, false)
		assert.False(t, time.Now().Before(deadline.Time))
		assert.Empty(t, visibleWorkspaces(t, who))
	}
	assert.EqualValues(t, 1, getTenant(t, team.Name).Generation)
	assert.EqualValues(t, 1, getWorkspace(t, name).Generation)

	team.Change(t, func(spec *v1alpha1.TenantSpec) {
		spec.Members[1].Expires = &metav1.Time{Time: time.Now().Add(time.Hour)}
	})
	waitAccess(t, auditor, "list", name, true)
	err := harness.Edit(t.Context(), team.Owner.Tenants(), team.Name, func(tenant *v1alpha1.Tenant) { tenant.Spec.Members[0].Expires = soon() })
	require.ErrorContains(t, err, "an owner cannot expire")
}

func TestDeletedServiceAccountIsManagerNoMore(t *testing.T) {
	t.Parallel()
	ci := plainNamespace(t, harness.Name("ci")).Name
	first := harness.AsServiceAccount(t, ci, "deployer")
	team := harness.NewTeam(t, harness.With(v1alpha1.Member{Kind: "ServiceAccount", Namespace: ci, Name: "deployer", Role: "creator"}))
	name := first.MustCreate(t, team.Draft("web"))
	require.True(t, first.Can(t, "create", "pods", name))

	require.NoError(t, harness.Admin().Kube.CoreV1().ServiceAccounts(ci).Delete(t.Context(), "deployer", remove))
	second := harness.AsServiceAccount(t, ci, "deployer")
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, "AccountDeleted", harness.Condition(getWorkspace(c, name).Status.Conditions, "ManagerRevoked").Reason)
		assert.NoError(c, errOf(second.Tenants().Get(t.Context(), team.Name, get)))
	})
	waitAccess(t, second, "list", name, false)
	assert.Empty(t, visibleWorkspaces(t, second))

	heir := harness.Person("heir")
	require.NoError(t, harness.Edit(t.Context(), team.Owner.Workspaces(), name, func(w *v1alpha1.Workspace) { w.Spec.Manager = new(heir.Member("").Subject()) }))
	waitAccess(t, heir, "create", name, true)
}

func TestWorkspaceExpiresUnderItsDeletionPolicy(t *testing.T) {
	t.Parallel()
	team, deadline := harness.NewTeam(t), soon()
	names := map[v1alpha1.DeletionPolicy]string{}
	for _, policy := range []v1alpha1.DeletionPolicy{"Delete", "Retain", "Refuse"} {
		names[policy] = harness.Admin().MustCreate(t, team.Draft(strings.ToLower(string(policy)), func(spec *v1alpha1.WorkspaceSpec) {
			spec.Expires, spec.DeletionPolicy = deadline, policy
		}))
	}
	assert.Equal(t, "ExpiresSoon", harness.Condition(getWorkspace(t, names["Delete"]).Status.Conditions, "Expiring").Reason)
	assert.Equal(t, deadline.UTC().Format(time.RFC3339), getNamespace(t, names["Delete"]).Annotations[v1alpha1.ExpiresAnnotation])

	waitWorkspaceGone(t, names["Delete"])
	waitWorkspaceGone(t, names["Retain"])
	assert.Contains(t, eventReasons(t, names["Delete"]), "ExpiresSoon")
	assert.True(t, apierrors.IsNotFound(errOf(harness.Admin().Kube.CoreV1().Namespaces().Get(t.Context(), names["Delete"], get))))
	assert.Nil(t, getNamespace(t, names["Retain"]).DeletionTimestamp)
	assert.Nil(t, getWorkspace(t, names["Refuse"]).DeletionTimestamp)
}

func TestExpiryThatTheNamespaceDoesNotConfirmDeletesNothing(t *testing.T) {
	team, deadline := harness.NewTeam(t), soon()
	name := team.Workspace(t, "web", func(spec *v1alpha1.WorkspaceSpec) { spec.Expires = deadline })
	// As if the expiry had been lifted after the store's backup was taken.
	require.NoError(t, harness.Server().Stop())
	harness.Admin().MustKubectl(t, "", "annotate", "namespace", name, v1alpha1.ExpiresAnnotation+"-")
	harness.Eventually(t, func(c *assert.CollectT) { assert.True(c, time.Now().After(deadline.Time)) })
	require.NoError(t, harness.Server().Start(t.Context()))

	harness.Eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, "NotConfirmed", harness.Condition(getWorkspace(c, name).Status.Conditions, "Expiring").Reason)
	})
	assert.NotContains(t, getNamespace(t, name).Annotations, v1alpha1.ExpiresAnnotation)
	assert.Nil(t, getWorkspace(t, name).DeletionTimestamp)
}
