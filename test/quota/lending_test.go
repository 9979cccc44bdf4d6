package quota

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/etcd"
	"github.com/tenantry/tenantry/pkg/quota"
	"github.com/tenantry/tenantry/test/harness"
)

func TestOneWorkspaceCanTakeTheWholeTotal(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, total("pods=12"))
	names := workspaces(t, team, 4)
	waitForHeadroom(t, names...)

	fill(t, team, names[0], 12)
	assert.ErrorContains(t, createPod(t.Context(), team.Owner, names[1]),
		fmt.Sprintf(`tenant %q quota "compute" is full: pods 12 of 12 used, 1 requested`, team.Name))

	empty(t, names[0])
	fill(t, team, names[1], 12)
	assertFull(t, team, names[0])
}

func TestOneLargePodCanTakeTheWholeTotal(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, total("requests.cpu=8,requests.memory=16Gi"))
	names := workspaces(t, team, 4)
	harness.Eventually(t, func(c *assert.CollectT) {
		for _, name := range names {
			assert.NotEmpty(c, quota.ShareOf(nativeQuota(c, name)))
		}
	})
	require.NoError(t, createPod(t.Context(), team.Owner, names[0], requesting("cpu=8,memory=16Gi")))
	assertFull(t, team, names[1], requesting("cpu=1m,memory=0"))
}

func TestHardCapsAWorkspace(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, total("pods=5"))
	capped, other := team.Workspace(t, "capped", part("pods=2", "")), team.Workspace(t, "other")
	fill(t, team, capped, 2)
	assert.ErrorContains(t, createPod(t.Context(), team.Owner, capped), "limited: pods=2")
	fill(t, team, other, 3)
}

func TestReservationIsNeverLent(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, total("pods=6"))
	reserver, other := team.Workspace(t, "prod", part("", "pods=4")), team.Workspace(t, "dev")
	fill(t, team, other, 2)
	assert.ErrorContains(t, createPod(t.Context(), team.Owner, other), "4 more reserved for other workspaces")

	_, err := team.Owner.Workspaces().Create(t.Context(), team.Draft("greedy", part("", "pods=1")), metav1.CreateOptions{})
	assert.ErrorContains(t, err, "pods 0 of 6 left, 1 requested")

	fill(t, team, reserver, 3)
	require.NoError(t, harness.Edit(t.Context(), team.Owner.Workspaces(), reserver, func(w *v1alpha1.Workspace) { part("", "pods=1")(&w.Spec) }))
	fill(t, team, other, 1)
	assertFull(t, team, other)
	assertFull(t, team, reserver)
}

func TestRacingReservationsStayWithinTheTotal(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, total("pods=10"))
	assert.Equal(t, 3, race(12, func(i int) error {
		_, err := team.Owner.Workspaces().Create(t.Context(), team.Draft(strconv.Itoa(i), part("", "pods=3")), metav1.CreateOptions{})
		return err
	}))
}

func TestLoweredTotalLeavesADebtThatMustBePaidFirst(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, total("pods=20"))
	names := workspaces(t, team, 3)
	fill(t, team, names[0], 3)
	fill(t, team, names[1], 3)
	waitForHeadroom(t, names...)

	team.Change(t, total("pods=4"))
	for _, name := range names {
		assertFull(t, team, name)
	}
	empty(t, names[0])
	fill(t, team, names[2], 1)
	assertFull(t, team, names[0])
}

func TestDroppedResourceIsNoLongerLimited(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, total("pods=1,secrets=5"))
	name := team.Workspace(t, "web")
	waitForHeadroom(t, name)
	fill(t, team, name, 1)
	assert.Empty(t, nativeQuota(t, name).ManagedFields, "they slow down each charge")

	team.Change(t, total("secrets=5"))
	eventuallyAdmitted(t, team, name)
	assert.NotContains(t, nativeQuota(t, name).Spec.Hard, corev1.ResourcePods)
}

func TestDeletedWorkspaceIsChargedUntilItsNamespaceIsGone(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, total("secrets=1"))
	doomed, heir := team.Workspace(t, "doomed"), team.Workspace(t, "heir")
	const held = `{apiVersion: v1, kind: Secret, metadata: {name: held, finalizers: [example.com/hold]}}`
	require.NoError(t, createManifest(t, team, doomed, held))
	require.NoError(t, team.Owner.Workspaces().Delete(t.Context(), doomed, metav1.DeleteOptions{}))
	harness.Eventually(t, func(c *assert.CollectT) {
		_, err := harness.Admin().Kube.CoreV1().ResourceQuotas(doomed).Get(t.Context(), quota.ObjectName, metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err), "%v", err)
	})
	assert.ErrorContains(t, createManifest(t, team, heir, held), "is full")

	require.NoError(t, harness.Edit(t.Context(), team.Owner.Kube.CoreV1().Secrets(doomed), "held", func(secret *corev1.Secret) { secret.Finalizers = nil }))
	harness.Eventually(t, func(c *assert.CollectT) { assert.NoError(c, createManifest(t, team, heir, held)) })
}

func TestAdoptedNamespaceIsChargedForWhatItHolds(t *testing.T) {
	t.Parallel()
	admin, team := harness.Admin(), harness.NewTeam(t, total("pods=4"))
	sibling, adopted := team.Workspace(t, "sibling"), team.Draft("old", func(spec *v1alpha1.WorkspaceSpec) { spec.Adopt = true })
	waitForHeadroom(t, sibling)
	admin.MustKubectl(t, "", "create", "namespace", adopted.Name)
	for range 4 {
		harness.Eventually(t, func(c *assert.CollectT) { assert.NoError(c, createPod(t.Context(), admin, adopted.Name)) })
	}

	admin.MustCreate(t, adopted)
	assertFull(t, team, sibling)
	assert.Error(t, createPod(t.Context(), team.Owner, adopted.Name))
	empty(t, adopted.Name)
	fill(t, team, sibling, 4)
}

func TestEmptiedLedgerSpendsNothingTwice(t *testing.T) {
	team := harness.NewTeam(t, total("pods=8"))
	names := workspaces(t, team, 3)
	fill(t, team, names[0], 3)
	waitForHeadroom(t, names...)

	store, closeStore, err := etcd.Attach(t.Context(), &etcd.Options{DataDir: harness.Server().DataDir()})
	require.NoError(t, err)
	defer closeStore()
	dropped, err := store.Delete(t.Context(), "/tenantry/ledger/", clientv3.WithPrefix())
	require.NoError(t, err)
	require.Positive(t, dropped.Deleted)

	race(30, func(i int) error { return createPod(t.Context(), team.Owner, names[i%3]) })
	assert.Len(t, pods(t, names...), 8)
}
