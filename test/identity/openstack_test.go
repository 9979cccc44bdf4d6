package identity

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/projects"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/roles"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/users"
	"github.com/gophercloud/gophercloud/v2/pagination"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/internal/localkeystone"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

// openStack is a real Keystone, which Tenantry reaches through forward and the tests reach directly.
type openStack struct {
	*localkeystone.Server
	started func() error
	admin   *gophercloud.ServiceClient

	// reviews counts the tokens that Tenantry asked about, and writes its changes.
	reviews, writes atomic.Int64
	// down makes every call fail with this status, unless it is 0.
	down atomic.Int32
	// answered, while set, runs after Keystone has answered and before Tenantry learns of it.
	answered atomic.Pointer[func(*http.Request)]
}

// startOpenStack returns at once, so that Keystone and the cluster start side by side.
func startOpenStack(dir string) *openStack {
	o := &openStack{}
	o.started = sync.OnceValue(func() (err error) {
		if o.Server, err = localkeystone.Start(context.Background(), dir); err != nil {
			return err
		}
		token, err := o.AdminToken(context.Background())
		o.admin = o.Client(token)
		return err
	})
	go func() { _ = o.started() }()
	return o
}

func (o *openStack) close() {
	if o.started() == nil {
		o.Close()
	}
}

func (o *openStack) forward(w http.ResponseWriter, request *http.Request) {
	switch aboutTokens := request.URL.Path == "/v3/auth/tokens"; {
	case aboutTokens && request.Method == http.MethodGet:
		o.reviews.Add(1)
	case !aboutTokens && request.Method != http.MethodGet && request.Method != http.MethodHead:
		o.writes.Add(1)
	}
	if code := o.down.Load(); code != 0 || o.started() != nil {
		w.WriteHeader(max(int(code), http.StatusNotFound))
		return
	}
	target, _ := url.Parse(o.URL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(response *http.Response) error {
		if answered := o.answered.Load(); answered != nil && response.StatusCode < http.StatusMultipleChoices {
			(*answered)(request)
		}
		return nil
	}
	proxy.ServeHTTP(w, request)
}

// useKeystone is connect for a test that needs Keystone.
func useKeystone(t *testing.T) {
	t.Helper()
	connect(t)
	err := cloud.started()
	if errors.Is(err, localkeystone.ErrNotInstalled) {
		harness.SkipForMissing(t, "Keystone: run .ci/setup.d/keystone.sh")
	}
	require.NoError(t, err)
	setCredentials(t, cloud.AdminPassword)
}

func setCredentials(t *testing.T, password string) {
	setSecret(t, "tenantry-keystone", map[string][]byte{"OS_USERNAME": []byte("admin"), "OS_PASSWORD": []byte(password)})
}

func setSecret(t *testing.T, name string, data map[string][]byte) {
	t.Helper()
	secret := applycorev1.Secret(name, localcluster.ServerNamespace).WithData(data)
	_, err := harness.Admin().Kube.CoreV1().Secrets(localcluster.ServerNamespace).Apply(t.Context(), secret, metav1.ApplyOptions{FieldManager: "test"})
	require.NoError(t, err)
}

// person is a Keystone user's name and password. The Secret has the same name.
type person struct{ name, password string }

func newPerson(t *testing.T) *person {
	p := &person{name: harness.Name("user")}
	p.changeSecret(t)
	return p
}

func (p *person) changeSecret(t *testing.T) {
	p.password = rand.Text() + " é\"\\"
	setSecret(t, p.name, map[string][]byte{"password": []byte("\ufeff" + p.password + "\r\n")})
}

func (p *person) as(role v1alpha1.Role) v1alpha1.KeystoneUser {
	return v1alpha1.KeystoneUser{Name: p.name, Role: role, PasswordSecretRef: v1alpha1.SecretKeyReference{Name: p.name, Key: "password"}}
}

func (p *person) username() string { return "keystone:Default:" + p.name }

// token waits until the person gets a token that signs in. Keystone revokes by whole seconds, so a new one may not.
func (p *person) token(t *testing.T, projectID string) (token string) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		var err error
		token, err = cloud.Token(t.Context(), p.name, p.password, &gophercloud.AuthScope{ProjectID: projectID})
		require.NoError(c, err)
		signedIn(c, token)
	})
	return token
}

// createByHand makes the person a member of a project without Tenantry, and returns the user's ID.
func (p *person) createByHand(t *testing.T, projectID string) string {
	t.Helper()
	user, err := users.Create(t.Context(), cloud.admin, users.CreateOpts{Name: p.name, Password: p.password, DomainID: "default"}).Extract()
	require.NoError(t, err)
	require.NoError(t, roles.Assign(t.Context(), cloud.admin, memberRole(t), roles.AssignOpts{UserID: user.ID, ProjectID: projectID}).Err)
	return user.ID
}

func createProject(t *testing.T, name string) *projects.Project {
	t.Helper()
	project, err := projects.Create(t.Context(), cloud.admin, projects.CreateOpts{Name: name, DomainID: "default"}).Extract()
	require.NoError(t, err)
	return project
}

func listed[T any](t require.TestingT, pager pagination.Pager, extract func(pagination.Page) ([]T, error)) []T {
	pages, err := pager.AllPages(context.Background())
	require.NoError(t, err)
	items, err := extract(pages)
	require.NoError(t, err)
	return items
}

func usersNamed(t require.TestingT, name string) []users.User {
	return listed(t, users.List(cloud.admin, users.ListOpts{Name: name}), users.ExtractUsers)
}

func projectsNamed(t require.TestingT, name string) []projects.Project {
	return listed(t, projects.List(cloud.admin, projects.ListOpts{Name: name}), projects.ExtractProjects)
}

func memberRole(t *testing.T) string {
	return listed(t, roles.List(cloud.admin, roles.ListOpts{Name: "member"}), roles.ExtractRoles)[0].ID
}

func withKeystone(projectID string, users ...v1alpha1.KeystoneUser) func(*v1alpha1.TenantSpec) {
	return func(spec *v1alpha1.TenantSpec) {
		spec.Keystone = &v1alpha1.Keystone{ProjectID: projectID, Users: users}
	}
}

// keystoneTeam is deleted when the test ends, or its checks for drift would keep Keystone busy.
func keystoneTeam(t *testing.T, users ...v1alpha1.KeystoneUser) *harness.Team {
	t.Helper()
	team := harness.NewTeam(t, withKeystone("", users...))
	t.Cleanup(func() { deleteTenant(t, team.Name) })
	return team
}

// deleteTenant returns once the tenant is gone. It may be used in a test's clean-up.
func deleteTenant(t *testing.T, name string) {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	workspaces, err := harness.Admin().Workspaces().List(ctx, metav1.ListOptions{FieldSelector: "spec.tenant=" + name})
	require.NoError(t, err)
	for _, workspace := range workspaces.Items {
		require.NoError(t, harness.Admin().Workspaces().Delete(ctx, workspace.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	}
	if err := harness.Admin().Tenants().Delete(ctx, name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		require.NoError(t, err)
	}
	harness.Eventually(t, func(c *assert.CollectT) {
		tenant, err := harness.Admin().Tenants().Get(ctx, name, metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err), "%v: %v", err, tenant.Status.Conditions)
	})
}

// waitForKeystone returns the tenant once its current spec has a KeystoneReady condition with the reason.
func waitForKeystone(t *testing.T, name, reason string) (tenant *v1alpha1.Tenant) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		var err error
		tenant, err = harness.Admin().Tenants().Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		condition := harness.Condition(tenant.Status.Conditions, v1alpha1.ConditionKeystoneReady)
		assert.Equal(c, reason, condition.Reason, condition.Message)
		assert.Equal(c, tenant.Generation, condition.ObservedGeneration)
	})
	return tenant
}

func projectOf(t *testing.T, tenant string) string {
	t.Helper()
	return waitForKeystone(t, tenant, "Ready").Status.Keystone.ProjectID
}
