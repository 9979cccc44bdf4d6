package faults

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenantry/tenantry/test/harness"
)

// endless is more workspaces than a test gets to.
const endless = math.MaxInt32

func TestRepeatedKillsLoseNothing(t *testing.T) {
	reviveAfter(t)
	server, random := harness.Server(), rand.New(rand.NewPCG(1, 2))
	work := startChurn(t, 200)
	var kills int
	for ; !work.exhausted(); kills++ {
		work.await(t, 1+random.IntN(120))
		server.Kill()
		require.NoError(t, server.Start(t.Context()))
	}
	t.Logf("%d kills in %d writes", kills, work.acknowledged.Load())
	work.verify(t)
	work.awaitDeletions(t)
	assert.Greater(t, kills, 3)
	assert.Zero(t, work.forbidden.Load())
	// Later tests start faster without these workspaces.
	loseStore(t)
}

func TestServerOutlivesARestartOfKubeAPIServer(t *testing.T) {
	reviveAfter(t)
	server, log := harness.Server(), logFromNow(t, harness.Server())
	work := startChurn(t, endless)
	work.await(t, 10)
	harness.Plane().StopAPIServer()
	// The outage lasts until the server has lost its lease, which ends most controllers' processes.
	harness.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, log(), "Failed to renew lease") })
	require.NoError(t, harness.Plane().Start(t.Context()))
	work.await(t, 10)
	work.verify(t)
	require.True(t, server.Running())
	requireController(t, work.kept[0])
}

func TestSIGTERMEndsTheServerDespiteOpenWatches(t *testing.T) {
	reviveAfter(t)
	team := harness.NewTeam(t)
	name := team.Workspace(t, "web")
	for range 10 {
		for _, who := range []*harness.Identity{harness.Admin(), team.Owner} {
			watch, err := who.Workspaces().Watch(t.Context(), list)
			require.NoError(t, err)
			defer watch.Stop()
			require.NotNil(t, (<-watch.ResultChan()).Object)
		}
	}
	requireQuickStop(t, harness.Server().Stop)
	require.NoError(t, harness.Server().Start(t.Context()))
	_, err := team.Owner.Workspaces().Get(t.Context(), name, get)
	require.NoError(t, err)
}

func requireQuickStop(t *testing.T, stop func() error) {
	t.Helper()
	began := time.Now()
	require.NoError(t, stop())
	t.Logf("stopped in %s", time.Since(began))
	require.Less(t, time.Since(began), 5*time.Second)
}

// requireController removes a guard and waits for its return, which no request brings about.
func requireController(t *testing.T, namespace string) {
	t.Helper()
	policies := harness.Admin().Kube.NetworkingV1().NetworkPolicies(namespace)
	require.NoError(t, policies.Delete(t.Context(), "tenantry-isolation", remove))
	harness.Eventually(t, func(c *assert.CollectT) {
		_, err := policies.Get(t.Context(), "tenantry-isolation", get)
		assert.NoError(c, err)
	})
}
