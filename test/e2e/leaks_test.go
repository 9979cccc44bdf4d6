package e2e

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func TestHiddenObjectsAnswerLikeMissingOnes(t *testing.T) {
	t.Parallel()
	team, stranger := harness.NewTeam(t), harness.NewTeam(t).Owner
	workspace, nobody := team.Workspace(t, "web"), harness.Name("t")
	wrongUID := types.UID("wrong")
	for _, target := range []struct{ resource, kind, hidden, missing string }{
		{"tenants", "Tenant", team.Name, nobody}, {"workspaces", "Workspace", workspace, nobody + "-web"},
	} {
		objects := client(stranger, target.resource)
		object := func(name, spec string) *unstructured.Unstructured {
			obj := &unstructured.Unstructured{}
			require.NoError(t, yaml.Unmarshal([]byte(manifest(target.kind, name, spec)), obj))
			return obj
		}
		for probe, try := range map[string]func(name string) error{
			"get":    func(name string) error { return errOf(objects.Get(t.Context(), name, get)) },
			"create": func(name string) error { return errOf(objects.Create(t.Context(), object(name, "{}"), create)) },
			"invalid create": func(name string) error {
				return errOf(objects.Create(t.Context(), object(name, "{members: [{}]}"), create))
			},
			"apply": func(name string) error { return writePaths["apply"](t.Context(), objects, object(name, "{}"), "", nil) },
			"stale update": func(name string) error {
				obj := object(name, "{}")
				obj.SetResourceVersion("1")
				obj.SetUID(wrongUID)
				return errOf(objects.Update(t.Context(), obj, metav1.UpdateOptions{}))
			},
			"JSON patch test": func(name string) error {
				return errOf(objects.Patch(t.Context(), name, types.JSONPatchType, []byte(`[{"op":"test","path":"/spec/tenant","value":"guess"}]`), metav1.PatchOptions{}))
			},
			"delete with a precondition": func(name string) error {
				return objects.Delete(t.Context(), name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &wrongUID}})
			},
		} {
			hidden, missing := try(target.hidden), try(target.missing)
			require.Error(t, hidden, probe)
			assert.EqualError(t, missing, strings.ReplaceAll(hidden.Error(), target.hidden, target.missing), probe)
		}
	}
	assert.Contains(t, stranger.MustKubectl(t, "", "get", "ws", "--field-selector", "spec.tenant="+team.Name), "No resources found")
}

func TestPagesCountOnlyWhatTheCallerSees(t *testing.T) {
	t.Parallel()
	guest, team := harness.Person("guest"), harness.NewTeam(t)
	invite := func(spec *v1alpha1.WorkspaceSpec) { spec.Members = []v1alpha1.Member{guest.Member("view")} }
	var invited []string
	for i := range 4 {
		invited = append(invited, team.Workspace(t, strconv.Itoa(i), invite))
		team.Workspace(t, strconv.Itoa(i)+"-secret")
	}

	first, err := guest.Workspaces().List(t.Context(), metav1.ListOptions{Limit: 2})
	require.NoError(t, err)
	assert.Equal(t, new(int64(2)), first.RemainingItemCount)
	token, err := base64.RawURLEncoding.DecodeString(first.Continue)
	require.NoError(t, err)
	assert.NotContains(t, string(token), "secret")

	// A later page shows the first one's moment, less what the caller has lost since.
	team.Workspace(t, "5", invite)
	require.NoError(t, harness.Edit(t.Context(), team.Owner.Workspaces(), invited[2], func(w *v1alpha1.Workspace) { w.Spec.Members = nil }))
	require.NoError(t, harness.Edit(t.Context(), team.Owner.Workspaces(), invited[3], func(w *v1alpha1.Workspace) { w.Labels = map[string]string{"late": "yes"} }))
	second, err := guest.Workspaces().List(t.Context(), metav1.ListOptions{Limit: 2, Continue: first.Continue})
	require.NoError(t, err)
	require.Len(t, second.Items, 1)
	assert.Equal(t, invited[3], second.Items[0].Name)
	assert.Empty(t, second.Items[0].Labels)
	assert.Empty(t, second.Continue, "hidden workspaces follow")

	borrowed, err := harness.Person("stranger").Workspaces().List(t.Context(), metav1.ListOptions{Continue: first.Continue})
	require.NoError(t, err)
	assert.Empty(t, borrowed.Items)
}

func TestSubjectsOfOneNameAreDistinct(t *testing.T) {
	t.Parallel()
	name, ci, other := harness.Name("deployer"), plainNamespace(t, harness.Name("ci")).Name, plainNamespace(t, harness.Name("other")).Name
	subjects := map[v1alpha1.Subject]*harness.Identity{
		{Kind: "ServiceAccount", Namespace: ci, Name: name}:    harness.AsServiceAccount(t, ci, name),
		{Kind: "ServiceAccount", Namespace: other, Name: name}: harness.AsServiceAccount(t, other, name),
		{Kind: "User", Name: name}:                             harness.As(name),
		{Kind: "Group", Name: name}:                            harness.Person("dev", name),
	}
	theirs := map[v1alpha1.Subject]string{}
	for subject := range subjects {
		theirs[subject] = harness.NewTeam(t, harness.With(subject.As("edit"))).Workspace(t, "web")
	}
	for subject, who := range subjects {
		assert.Equal(t, []string{theirs[subject]}, visibleWorkspaces(t, who), subject)
		for holder, workspace := range theirs {
			assert.Equal(t, holder == subject, who.Can(t, "create", "pods", workspace))
		}
	}
}

// direct returns a configuration that goes straight to the server's port, past kube-apiserver.
func direct(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Host, config.CAData, config.CAFile, config.Insecure = "https://"+harness.Server().Address(), nil, "", true
	return config
}

func TestDirectCallsGetNoDataWithoutTheFrontProxy(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t)
	for name, attempt := range map[string]struct {
		config  *rest.Config
		claimed string
		sees    bool
	}{
		"no credentials":                  {rest.AnonymousClientConfig(team.Owner.Config), "", false},
		"headers alone":                   {rest.AnonymousClientConfig(team.Owner.Config), team.Owner.Name, false},
		"headers and another certificate": {harness.Person("stranger").Config, team.Owner.Name, false},
		"the owner's own certificate":     {team.Owner.Config, "", true},
	} {
		request := harness.For(t, name, direct(attempt.config)).Tenantry.TenancyV1alpha1().RESTClient().Get().Resource("tenants")
		if attempt.claimed != "" {
			request.SetHeader("X-Remote-User", attempt.claimed).SetHeader("X-Remote-Group", "system:masters")
		}
		body, _ := request.DoRaw(t.Context())
		assert.Equal(t, attempt.sees, strings.Contains(string(body), team.Name), "%s: %s", name, body)
	}
}

func TestUnansweredAccessReviewIsAnErrorNotAShortList(t *testing.T) {
	platformAdmin := holderOf(t, "tenantry:platform-admin")
	tenants := harness.For(t, platformAdmin.Name, direct(platformAdmin.Config)).Tenants()
	// The server remembers that the gate lets this user list. The bad option stops the request before it asks about more.
	pastTheGate := func() {
		require.True(t, apierrors.IsInvalid(errOf(tenants.List(t.Context(), metav1.ListOptions{ResourceVersionMatch: "Never"}))))
	}
	pastTheGate()

	harness.RestoreAfter(t)
	harness.Plane().StopAPIServer()
	pastTheGate()
	_, err := tenants.List(t.Context(), metav1.ListOptions{})
	require.ErrorContains(t, err, "could not review your access")
}

func TestPlatformRightsCanBeLimitedByName(t *testing.T) {
	t.Parallel()
	mine, other := harness.NewTeam(t), harness.NewTeam(t)
	role := harness.Name("one-tenant")
	harness.Admin().MustKubectl(t, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s},
  rules: [{apiGroups: [tenancy.tenantry.dev], resources: [tenants/all], resourceNames: [%s], verbs: [get, patch]}]}`, role, mine.Name), "create", "-f", "-")
	who := holderOf(t, role)
	raise := func(name string) error {
		return errOf(who.Tenants().Patch(t.Context(), name, types.MergePatchType, []byte(`{"spec":{"maxWorkspaces":7}}`), metav1.PatchOptions{}))
	}
	require.NoError(t, raise(mine.Name))
	assert.True(t, apierrors.IsNotFound(raise(other.Name)))
	assert.True(t, apierrors.IsForbidden(harness.Edit(t.Context(), who.Tenants(), mine.Name, func(tenant *v1alpha1.Tenant) { tenant.Spec.DisplayName = "x" })))
}
