package quota

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func TestExampleShowsItsUsage(t *testing.T) {
	t.Parallel()
	team := &harness.Team{Name: "pay", Owner: harness.As("alice@example.com")}
	harness.Admin().MustKubectl(t, "", "apply", "-f", harness.Path("artifacts/examples/quota/tenant.yaml"))
	team.Owner.MustKubectl(t, "", "apply", "-f", harness.Path("artifacts/examples/quota/workspaces.yaml"))
	team.Owner.MustKubectl(t, "", "wait", "--for=condition=Ready", "workspace/pay-dev", "workspace/pay-prod")
	fill(t, team, "pay-dev", 3)
	fill(t, team, "pay-prod", 1)

	harness.Eventually(t, func(c *assert.CollectT) {
		tenant, err := team.Owner.Tenants().Get(t.Context(), "pay", metav1.GetOptions{})
		require.NoError(c, err)
		require.Len(c, tenant.Status.Quotas, 3)
		compute := tenant.Status.Quotas[0]
		assert.Equal(c, "compute: 400m of 4", fmt.Sprintf("%s: %s of %s", compute.Name, new(compute.Used["requests.cpu"]), new(compute.Hard["requests.cpu"])))
	})
	harness.Eventually(t, func(c *assert.CollectT) {
		tables, _ := team.Owner.Kubectl(t, "", "get", "tenants,workspaces")
		assert.Regexp(c, `(?s)/pay .*pods 4/6.*/pay-dev .*pods 3/5.*/pay-prod .*pods 1/6`, tables)
	})
}

func TestBadQuotasAreRefused(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, total("pods=5"))
	for hard, cause := range map[string]string{
		"pods=-1": "must not be negative", "pods=1500m": "whole number", "nvidia.com/gpu=1": "requests.example.com/gpu", "": "Required",
	} {
		err := harness.Edit(t.Context(), harness.Admin().Tenants(), team.Name, func(tenant *v1alpha1.Tenant) { total(hard)(&tenant.Spec) })
		assert.True(t, apierrors.IsInvalid(err), "%s: %v", hard, err)
		assert.ErrorContains(t, err, cause)
	}
	for cause, change := range map[string]func(*v1alpha1.WorkspaceSpec){
		"must be at most hard": part("pods=1", "pods=2"), `supported values: "pods"`: part("secrets=1", ""),
		"has no such quota": func(spec *v1alpha1.WorkspaceSpec) { spec.Quotas = []v1alpha1.WorkspaceQuota{{Name: "other"}} },
	} {
		_, err := team.Owner.Workspaces().Create(t.Context(), team.Draft("bad", change), metav1.CreateOptions{})
		assert.ErrorContains(t, err, cause)
	}
	for _, patch := range []types.PatchType{types.MergePatchType, types.StrategicMergePatchType, types.ApplyPatchType} {
		_, err := team.Owner.Workspaces().Patch(t.Context(), team.Workspace(t, harness.Name("w")), patch, []byte(`{"apiVersion":"tenancy.tenantry.dev/v1alpha1",
			"kind":"Workspace","spec":{"quotas":[{"name":"compute","hard":{"pods":"1e-999999999"}}]}}`), metav1.PatchOptions{FieldManager: "test"})
		assert.ErrorContains(t, err, "an exponent of at most two", patch)
	}
	team.Workspace(t, "good", part("pods=2", "pods=1"))
}

func TestAbsurdUsageIsCappedInStatus(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t)
	name := team.Workspace(t, "web")
	require.NoError(t, createPod(t.Context(), team.Owner, name, requesting("memory=1e200")))
	team.Change(t, total("requests.memory=1Gi"))
	harness.Eventually(t, func(c *assert.CollectT) {
		table, _ := team.Owner.Kubectl(t, "", "get", "tenant", team.Name)
		assert.Contains(c, table, "requests.memory 1E/1Gi")
	})
}
