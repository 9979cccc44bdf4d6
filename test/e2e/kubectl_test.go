package e2e

import (
	"bufio"
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func TestExamplesGiveTheOwnerANamespace(t *testing.T) {
	t.Parallel()
	alice := harness.As("alice@example.com")
	harness.Admin().MustKubectl(t, "", "apply", "-f", harness.Path("artifacts/examples/tenant.yaml"))
	alice.MustKubectl(t, "", "apply", "-f", harness.Path("artifacts/examples/workspace.yaml"))
	alice.MustKubectl(t, "", "-n", "acme-web", "create", "configmap", harness.Name("c"))

	assert.Regexp(t, `^NAME +ROLE +WORKSPACES +(QUOTA +)?READY +AGE\nacme +owner +1/20 +(\S+ +)?True +\w+\n$`, alice.MustKubectl(t, "", "get", "tn"))
	assert.Regexp(t, `^NAME +TENANT +ROLE +MANAGER +(QUOTA +)?READY +AGE\nacme-web +acme +owner +<none> +(\S+ +)?True +\w+\n$`, alice.MustKubectl(t, "", "get", "ws"))
	assert.Equal(t, "tenant.tenancy.tenantry.dev/acme\nworkspace.tenancy.tenantry.dev/acme-web\n", alice.MustKubectl(t, "", "get", "tenantry", "-o", "name"))
	assert.Contains(t, harness.Person("stranger").MustKubectl(t, "", "get", "tenantry"), "No resources found")
}

func TestKubectlWrites(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t)
	owner := team.Owner
	withMember := func(name, member string) string {
		return manifest("Workspace", name, "{members: [{kind: User, name: "+member+", role: view}]}")
	}
	members := func(name string) string {
		return owner.MustKubectl(t, "", "get", "ws", name, "-o", "jsonpath={.spec.members[*].name}")
	}

	for _, mode := range []string{"--server-side=false", "--server-side=true"} {
		name := team.Name + "-" + harness.Name("w")
		owner.MustKubectl(t, withMember(name, "a"), "apply", mode, "--dry-run=server", "-f", "-")
		assert.NotContains(t, visibleWorkspaces(t, owner), name)
		assert.True(t, apierrors.IsNotFound(errOf(harness.Admin().Kube.CoreV1().Namespaces().Get(t.Context(), name, get))))

		assert.Equal(t, "True", owner.MustKubectl(t, withMember(name, "a"), "apply", mode, "-f", "-", "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`))
		owner.MustKubectl(t, withMember(name, "a"), "diff", mode, "-f", "-")
		diff, err := owner.Kubectl(t, withMember(name, "b"), "diff", mode, "-f", "-")
		require.Error(t, err)
		assert.Contains(t, diff, "+    name: b")
		owner.MustKubectl(t, withMember(name, "b"), "apply", mode, "-f", "-")
		assert.Equal(t, "b", members(name))
		assert.EqualValues(t, 2, getWorkspace(t, name).Generation)
	}

	name := strings.TrimSpace(owner.MustKubectl(t, "{apiVersion: tenancy.tenantry.dev/v1alpha1, kind: Workspace, metadata: {generateName: "+team.Name+"-}}",
		"create", "-f", "-", "-o", "jsonpath={.metadata.name}"))
	owner.MustKubectl(t, "", "wait", "--for=condition=Ready", "ws/"+name, "tenant/"+team.Name)
	owner.MustKubectl(t, withMember(name, "replaced"), "replace", "-f", "-")
	assert.Equal(t, "replaced", members(name))
	for kind, patch := range map[string]string{
		"strategic": `{"spec":{"members":[{"kind":"User","name":"strategic","role":"view"}]}}`,
		"merge":     `{"spec":{"members":[{"kind":"User","name":"merge","role":"view"}]}}`,
		"json":      `[{"op":"replace","path":"/spec/members/0/name","value":"json"}]`,
	} {
		owner.MustKubectl(t, "", "patch", "ws", name, "--type", kind, "-p", patch)
		assert.Equal(t, kind, members(name))
	}
	edit := owner.Command(t.Context(), harness.Path("bin/kubectl"), "edit", "ws", name)
	edit.Env = append(edit.Env, "KUBE_EDITOR=sed -i s/view/edit/")
	output, err := edit.CombinedOutput()
	require.NoError(t, err, string(output))
	assert.Equal(t, v1alpha1.RoleEdit, getWorkspace(t, name).Spec.Members[0].Role)

	for _, verb := range [][]string{{"create"}, {"apply", "--server-side"}} {
		_, err = owner.Kubectl(t, manifest("Workspace", team.Name+"-typo", "{membres: []}"), append(verb, "-f", "-")...)
		require.ErrorContains(t, err, "membres")
	}
}

func TestTwoAppliersKeepEachOthersMembers(t *testing.T) {
	t.Parallel()
	admin, name := harness.Admin(), harness.Name("t")
	for _, manager := range []string{"first", "second"} {
		admin.MustKubectl(t, manifest("Tenant", name, "{members: [{kind: User, name: "+manager+", role: owner}, {kind: ServiceAccount, namespace: "+manager+", name: ci, role: edit}]}"),
			"apply", "--server-side", "--field-manager", manager, "-f", "-")
	}
	assert.Len(t, getTenant(t, name).Spec.Members, 4)
}

func TestKubectlReads(t *testing.T) {
	t.Parallel()
	first, second := harness.NewTeam(t), harness.NewTeam(t)
	second.Change(t, harness.With(first.Owner.Member("view")))
	owner := first.Owner
	a, b, c := first.Workspace(t, "a"), first.Workspace(t, "b"), second.Workspace(t, "c")
	owner.MustKubectl(t, "", "label", "ws", b, "tier=gold")
	names := func(args ...string) []string {
		return strings.Fields(owner.MustKubectl(t, "", append([]string{"get", "ws", "-o", "jsonpath={.items[*].metadata.name}"}, args...)...))
	}
	assert.ElementsMatch(t, []string{a, b, c}, names("--chunk-size=1"))
	assert.Equal(t, []string{b}, names("-l", "tier=gold"))
	assert.Equal(t, []string{c}, names("--field-selector", "spec.tenant="+second.Name))
	assert.Equal(t, []string{a, b}, names("--field-selector", "spec.tenant!="+second.Name))
	assert.NotContains(t, getNamespace(t, b).Labels, "tier")
	_, err := owner.Kubectl(t, "", "get", "ws", "--field-selector", "spec.adopt=true")
	require.ErrorContains(t, err, "not a known field selector")

	assert.Contains(t, owner.MustKubectl(t, "", "describe", "ws", a), "guarded and usable")
	for _, format := range []string{"plaintext", "plaintext-openapiv2"} {
		harness.Eventually(t, func(c *assert.CollectT) {
			explained, _ := owner.Kubectl(t, "", "explain", "workspace.spec.deletionPolicy", "--output", format)
			assert.Contains(c, explained, "what deleting the workspace does")
		})
	}

	ctx, stop := context.WithTimeout(t.Context(), harness.Timeout)
	defer stop()
	watch := owner.Command(ctx, harness.Path("bin/kubectl"), "get", "ws", "--watch", "--no-headers")
	pipe, err := watch.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, watch.Start())
	lines := bufio.NewScanner(pipe)
	require.True(t, lines.Scan())
	late := first.Workspace(t, "late")
	for !strings.HasPrefix(lines.Text(), late) || !strings.Contains(lines.Text(), "True") {
		require.True(t, lines.Scan(), "the watch ended")
	}
	stop()
	assert.Error(t, watch.Wait())
}

func TestClientThatPrefersProtobufGetsJSON(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t)
	config := rest.CopyConfig(team.Owner.Config)
	config.AcceptContentTypes = "application/vnd.kubernetes.protobuf,application/json"
	harness.For(t, team.Owner.Name, config).MustCreate(t, team.Draft("web"))
}
