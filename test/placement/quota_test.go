package placement

import (
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

// fill creates exactly as many pods as there is room for.
func fill(t *testing.T, who *harness.Identity, namespace string, room int) {
	t.Helper()
	for range room {
		harness.Eventually(t, func(c *assert.CollectT) { assert.NoError(c, createPod(t, who, namespace)) })
	}
	assert.ErrorContains(t, createPod(t, who, namespace), "quota")
}

// podLimits adds up the limits that are in force for a tenant on a member.
func (m *member) podLimits(t *testing.T, tenant string) (sum int64) {
	quotas, err := m.admin.Kube.CoreV1().ResourceQuotas("").List(t.Context(), metav1.ListOptions{LabelSelector: v1alpha1.TenantLabel + "=" + tenant})
	require.NoError(t, err)
	for _, quota := range quotas.Items {
		sum += quota.Status.Hard.Pods().Value()
	}
	return sum
}

func totalHoldsOverAllClusters(t *testing.T) {
	team := harness.NewTeam(t, bothAllowed, total(pods(7)))
	_, err := team.Owner.Workspaces().Create(t.Context(), team.Draft("web", on(edge1.name, edge2.name), limited(pods(4))), create)
	assert.True(t, apierrors.IsInvalid(err), err)
	assert.ErrorContains(t, err, "spec.placement.quotas")

	name := placed(t, team, "web", on(edge1.name, edge2.name), limited(pods(3)))
	fill(t, edge1.as(t, team.Owner), name, 3)
	require.NoError(t, createPod(t, edge2.as(t, team.Owner), name))
	fill(t, team.Owner, name, 1)

	// The pod on the cluster that leaves stays charged, and the rest of its limit comes back.
	require.NoError(t, edit(t, team.Owner, name, on(edge1.name)))
	waitRow(t, name, edge2.name, "Kept")
	fill(t, team.Owner, name, 2)
	assert.ErrorContains(t, createPod(t, edge2.admin, name), "exceeded quota")

	require.NoError(t, edge2.admin.Kube.CoreV1().Pods(name).DeleteCollection(t.Context(), remove, metav1.ListOptions{}))
	fill(t, team.Owner, name, 1)
}

func racingPlacementsStayWithinTheTotal(t *testing.T) {
	team := harness.NewTeam(t, bothAllowed, total(pods(6)))
	var racing sync.WaitGroup
	for i := range 6 {
		racing.Go(func() {
			_, err := team.Owner.Workspaces().Create(t.Context(), team.Draft(strconv.Itoa(i), on(edge2.name), limited(pods(2))), create)
			assert.True(t, err == nil || apierrors.IsInvalid(err), err)
		})
	}
	racing.Wait()
	harness.Eventually(t, func(c *assert.CollectT) {
		workspaces, err := team.Owner.Workspaces().List(t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		reasons := map[string]int{}
		for i := range workspaces.Items {
			reasons[rowOf(&workspaces.Items[i], edge2.name).Reason]++
		}
		assert.Equal(c, 3, reasons["Ready"], reasons)
		assert.Equal(c, len(workspaces.Items)-3, reasons["QuotaExceeded"], reasons)
	})
	assert.EqualValues(t, 6, edge2.podLimits(t, team.Name))

	team.Change(t, total(pods(3)))
	harness.Eventually(t, func(c *assert.CollectT) { assert.EqualValues(c, 3, edge2.podLimits(t, team.Name)) })
}

func unnamedResourcesAreZeroOnMembers(t *testing.T) {
	hard := pods(5)
	hard[corev1.ResourceRequestsCPU] = resource.MustParse("4")
	team := harness.NewTeam(t, bothAllowed, total(hard))
	name := placed(t, team, "web", on(edge1.name), limited(pods(2)))
	owner := edge1.as(t, team.Owner)
	assert.ErrorContains(t, createPod(t, owner, name), "requests.cpu")

	assert.ErrorContains(t, edit(t, team.Owner, name, limited(v1alpha1.Amounts{"cpus": resource.MustParse("1")})), `supported values: "pods", "requests.cpu"`)
	assert.ErrorContains(t, edit(t, team.Owner, name, limited(pods(-1))), "greater than or equal to 0")
	require.NoError(t, edit(t, team.Owner, name, limited(hard)))
	waitPlaced(t, name, "Ready")
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.NoError(c, createPod(t, owner, name), "a pod without requests gets defaults")
	})
}
