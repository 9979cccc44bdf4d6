package quota

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/test/harness"
)

// miscounter returns a function that writes what the quota controller does when it has missed every pod.
func miscounter(t *testing.T, namespace string) func(require.TestingT) error {
	config, err := harness.Plane().ServiceAccountConfig(t.Context(), metav1.NamespaceSystem, "resourcequota-controller")
	require.NoError(t, err)
	quotas := harness.For(t, "resourcequota-controller", config).Kube.CoreV1().ResourceQuotas(namespace)
	return func(c require.TestingT) error {
		counted := nativeQuota(c, namespace)
		counted.Status.Used = amounts("pods=0")
		_, err := quotas.UpdateStatus(t.Context(), counted, metav1.UpdateOptions{})
		return err
	}
}

func TestRecountDuringACreateIsSentBack(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, total("pods=1000"))
	name := team.Workspace(t, "web")
	miscount := miscounter(t, name)
	// On a busy machine a count can come too late to be in doubt, so each try has its own create.
	harness.Eventually(t, func(c *assert.CollectT) {
		require.NoError(c, createPod(t.Context(), team.Owner, name))
		err := miscount(c)
		assert.True(c, apierrors.IsConflict(err), "%v", err)
		assert.ErrorContains(c, err, "count again")
	})
	empty(t, name)
}

func TestMiscountDuringAnOutageIsRepaired(t *testing.T) {
	harness.RestoreAfter(t)
	team := harness.NewTeam(t, total("pods=4"))
	names := workspaces(t, team, 2)
	fill(t, team, names[0], 3)
	harness.Eventually(t, func(c *assert.CollectT) {
		workspace, err := team.Owner.Workspaces().Get(t.Context(), names[0], metav1.GetOptions{})
		require.NoError(c, err)
		require.NotEmpty(c, workspace.Status.Quotas)
		assert.EqualValues(c, 3, new(workspace.Status.Quotas[0].Used.List()).Pods().Value())
	})

	require.NoError(t, harness.Server().Stop())
	require.NoError(t, miscounter(t, names[0])(t))
	require.NoError(t, harness.Server().Start(t.Context()))
	harness.Eventually(t, func(c *assert.CollectT) {
		quota := nativeQuota(c, names[0])
		assert.EqualValues(c, 3, quota.Status.Used.Pods().Value())
		assert.Len(c, quota.Status.Hard, 1)
	})
	fill(t, team, names[1], 1)
	assertFull(t, team, names[1])
}

func TestChurnWithCrashesLeavesNothingChargedOrSpentTwice(t *testing.T) {
	harness.RestoreAfter(t)
	team := harness.NewTeam(t, total("pods=8"))
	names := workspaces(t, team, 4)
	var admitted atomic.Int64
	var done atomic.Bool
	var clients sync.WaitGroup
	stop := func() {
		done.Store(true)
		clients.Wait()
	}
	defer stop()
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, seed))
		clients.Go(func() {
			for !done.Load() {
				// A create may be refused, and a delete may find nothing.
				if name := names[random.IntN(len(names))]; random.IntN(3) == 0 {
					_ = team.Owner.Kube.CoreV1().Pods(name).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{})
				} else if createPod(t.Context(), team.Owner, name) == nil {
					admitted.Add(1)
				}
			}
		})
	}
	for range 2 {
		enough := admitted.Load() + 20
		harness.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, admitted.Load(), enough) })
		harness.Server().Kill()
		require.NoError(t, harness.Server().Start(t.Context()))
	}
	stop()

	// How far Kubernetes' own miscounts pass the total meanwhile is a matter of chance, which the benchmarks measure.
	empty(t, names...)
	fill(t, team, names[0], 8)
	assertFull(t, team, names[1])
}
