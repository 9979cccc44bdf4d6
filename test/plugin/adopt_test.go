package plugin

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func TestAdoptShowsTheImpactFirst(t *testing.T) {
	t.Parallel()
	admin := harness.Admin()
	team := harness.NewTeam(t, withPodQuota("2"), func(spec *v1alpha1.TenantSpec) {
		spec.Policy.AllowedRegistries = &[]string{"registry.example.com"}
		// No pod has this selector, but it is filled in for their replacements.
		spec.Policy.NodeSelector = map[string]string{"pool": "a"}
	})
	legacy := plainNamespace(t, named(harness.Name("legacy")))
	onHost, foreign := harness.Pod("on-host"), harness.Pod("foreign")
	onHost.Spec.HostPID, foreign.Spec.Containers[0].Image = true, "other.example.com/app:1"
	addPod(t, admin, legacy, onHost)
	addPod(t, admin, legacy, foreign)
	addPod(t, admin, legacy, harness.Pod("fine"))
	addClaim(t, legacy, "data")
	bind(t, admin, legacy, "old-team", rbacv1.Subject{Kind: rbacv1.GroupKind, Name: "veterans"})
	admin.MustKubectl(t, "", "-n", legacy, "create", "service", "nodeport", "open", "--tcp=80")
	admin.MustKubectl(t, "", "-n", legacy, "create", "cronjob", "nightly", "--image=registry.example.com/app:1", "--schedule=@yearly")
	admin.MustKubectl(t, "", "-n", legacy, "create", "ingress", "site", "--rule=old.example.com/=open:80")

	args := []string{"adopt", legacy, "--tenant", team.Name}
	fails(t, team.Owner, "adopt is for platform admins", append(args, "--yes")...)
	impact := succeeds(t, admin, append(args, "--dry-run")...).stdout
	for _, line := range []string{
		"access info gained by: User:" + team.Owner.Name + " (owner)",
		`bindings warning RoleBinding "old-team" stays, and gives edit to: Group:veterans`,
		`guardrails warning Pod/foreign: image "other.example.com/app:1" ...`,
		"guardrails warning Service/open: ...NodePort...",
		`guardrails warning Ingress/site: host "old.example.com" is not allowed; ...`,
		"guardrails info 4 of 7 objects passed ...",
		"pod security warning on-host: host namespaces",
		"quota warning compute: pods would be 3 of 2, with 3 from this namespace; ...",
		"volumes info ... data (3Gi)",
	} {
		assertLine(t, impact, "%s", line)
	}
	assert.NotContains(t, impact, "unchecked")
	fails(t, admin, "give --yes", args...)
	assert.True(t, apierrors.IsNotFound(errOf(admin.Workspaces().Get(t.Context(), legacy, get))))
	assert.Len(t, getNamespace(t, legacy).Labels, 1)

	type effect struct{ Severity, Topic string }
	assert.Contains(t, decoded[[]effect](t, succeeds(t, admin, append(args, "--yes", "-o", "json")...)), effect{"warning", "quota"})
	assert.Equal(t, v1alpha1.DeletionRetain, getWorkspace(t, legacy).Spec.DeletionPolicy)
	kept, err := team.Owner.Kube.CoreV1().Pods(legacy).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Len(t, kept.Items, 3)
	assert.Contains(t, succeeds(t, admin, append(args, "--yes")...).stdout, "already")
}

func TestAdoptStopsAtWhatTheServerWouldRefuse(t *testing.T) {
	t.Parallel()
	admin := harness.Admin()
	team, other := harness.NewTeam(t, func(spec *v1alpha1.TenantSpec) { spec.MaxWorkspaces = new(int32(1)) }), harness.NewTeam(t)
	fails(t, admin, "nothing was changed", "adopt", "kube-public", "--tenant", team.Name, "--yes")
	fails(t, admin, "kubectl tenantry move", "adopt", other.Workspace(t, "web"), "--tenant", team.Name, "--yes")

	// A Workspace that waits for its namespace holds the tenant's only place already.
	waiting, late := plainNamespace(t, named(team.Name+"-waiting")), plainNamespace(t, named(team.Name+"-late"))
	require.NoError(t, errOf(admin.Workspaces().Create(t.Context(), team.Draft("waiting"), create)))
	fails(t, admin, "has 1 of 1 workspaces", "adopt", late, "--tenant", team.Name, "--yes")
	succeeds(t, admin, "adopt", waiting, "--tenant", team.Name, "--yes")
	waitAccess(t, team.Owner, "list", waiting, true)
}
