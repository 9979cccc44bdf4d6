package plugin

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func contextNamespace(t *testing.T, who *harness.Identity) string {
	t.Helper()
	config, err := clientcmd.LoadFromFile(who.Kubeconfig)
	require.NoError(t, err)
	return config.Contexts[config.CurrentContext].Namespace
}

func TestCreateTenant(t *testing.T) {
	t.Parallel()
	name, owner := harness.Name("t"), harness.Person("owner")
	args := []string{"create", "tenant", name, "--owner", owner.Name, "--owner-group", "cn=leads,dc=example", "--quota", "pods=5,requests.cpu=2", "--max-workspaces", "3"}
	fails(t, owner, "forbidden", args...)
	assertLine(t, succeeds(t, harness.Admin(), append(args, "--dry-run=server")...).stdout, "tenant %q created (server dry run)", name)

	tenant := decoded[v1alpha1.Tenant](t, succeeds(t, harness.Admin(), append(args, "-o", "json")...))
	assert.Equal(t, "Tenant", tenant.Kind)
	assert.Equal(t, []v1alpha1.Member{owner.Member(v1alpha1.RoleOwner), {Kind: v1alpha1.GroupKind, Name: "cn=leads,dc=example", Role: v1alpha1.RoleOwner}}, tenant.Spec.Members)
	assert.Equal(t, "2", new(tenant.Spec.Quotas[0].Hard.List()).Name("requests.cpu", "").String())
	assert.EqualValues(t, 3, *tenant.Spec.MaxWorkspaces)
	assert.NoError(t, errOf(owner.Tenants().Get(t.Context(), name, get)))
}

func TestAClientDryRunNeedsNoClusterAndPrintsWhatApplies(t *testing.T) {
	t.Parallel()
	name, admin := harness.Name("t"), harness.Admin()
	offline := []string{"--dry-run=client", "-o", "yaml", "--kubeconfig", "/dev/null"}
	tenant := succeeds(t, admin, append([]string{"create", "tenant", name, "--owner", "alice"}, offline...)...).stdout
	workspace := succeeds(t, admin, append([]string{"create", "workspace", name + "-web", "--expires", "3d"}, offline...)...).stdout
	assert.NotContains(t, tenant+workspace, "status")
	assert.True(t, apierrors.IsNotFound(errOf(admin.Tenants().Get(t.Context(), name, get))))

	admin.MustKubectl(t, tenant+"---\n"+workspace, "create", "-f", "-")
	assert.WithinDuration(t, time.Now().Add(72*time.Hour), getWorkspace(t, name+"-web").Spec.Expires.Time, time.Hour)
}

func TestCreateWorkspaceAndUse(t *testing.T) {
	t.Parallel()
	viewer := harness.Person("viewer")
	team := harness.NewTeam(t, harness.With(viewer.Member(v1alpha1.RoleView)))
	web, db := team.Name+"-web", team.Workspace(t, "db")
	fails(t, viewer, "forbidden", "create", "workspace", web, "--use")
	assert.Empty(t, contextNamespace(t, viewer))

	assertLine(t, succeeds(t, team.Owner, "create", "workspace", web, "--use").stdout, "workspace %q created", web)
	assert.Equal(t, web, contextNamespace(t, team.Owner))
	addPod(t, team.Owner, web, harness.Pod("first"))

	fails(t, team.Owner, "not found", "use", "kube-system")
	assert.Equal(t, web, contextNamespace(t, team.Owner))
	assert.Equal(t, db, decoded[v1alpha1.Workspace](t, succeeds(t, team.Owner, "use", db, "-o", "json")).Name)
	assert.Equal(t, db, contextNamespace(t, team.Owner))

	// With two tenants, the context says which one is meant.
	harness.NewTeam(t, harness.With(team.Owner.Member(v1alpha1.RoleView), viewer.Member(v1alpha1.RoleView)))
	assertLine(t, succeeds(t, team.Owner, "get", "pods").stdout, "%s first ...", web)
	fails(t, viewer, "name a tenant", "get", "pods")
}

func TestCreateWorkspaceShowsWhatItWaitsFor(t *testing.T) {
	t.Parallel()
	name := harness.Name("wst")
	team := harness.NewTeam(t, func(spec *v1alpha1.TenantSpec) {
		spec.Templates = &v1alpha1.TenantTemplates{Required: []string{name}, Allowed: []string{name + "x"}}
	})
	r := fails(t, team.Owner, "gave up after 2s", "create", "workspace", team.Name+"-early", "--timeout", "2s")
	assertLine(t, r.stderr, `Waiting for workspace "%s-early": ...%s...`, team.Name, name)

	for _, template := range []*v1alpha1.WorkspaceTemplate{
		{ObjectMeta: named(name)},
		{ObjectMeta: named(name + "x"), Spec: v1alpha1.WorkspaceTemplateSpec{Parameters: []v1alpha1.Parameter{{Name: "size"}}}},
	} {
		require.NoError(t, errOf(harness.Admin().Tenantry.TenancyV1alpha1().WorkspaceTemplates().Create(t.Context(), template, create)))
	}
	succeeds(t, team.Owner, "create", "workspace", team.Name+"-late", "--template", name+"x", "--set", name+"x.size=big")
	assert.Equal(t, map[string]string{"size": "big"}, getWorkspace(t, team.Name+"-late").Spec.Templates[0].Parameters)
}

func TestMistakesAreExplained(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"create tenant":                           "use: kubectl tenantry create tenant NAME",
		"create tenet a":                          `unknown command "tenet"`,
		"create tenant A_b --dry-run=client":      "metadata.name",
		"create tenant a --quota pods":            "such as pods=50",
		"create workspace a --expires soon":       "neither a span",
		"create workspace a --set size=big":       "TEMPLATE.PARAMETER=VALUE",
		"create workspace a --tenant mistyped":    `"mistyped" not found`,
		"member add a --role view":                "name a user",
		"member remove a --serviceaccount deploy": "NAMESPACE:NAME",
		"tree -o xml":                             "must be one of json, yaml",
	} {
		fails(t, harness.Admin(), want, strings.Fields(line)...)
	}
}
