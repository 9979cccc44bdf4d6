package quota

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/test/harness"
)

func TestSharesHoldWhileTheServerIsAway(t *testing.T) {
	server := harness.Server()
	harness.RestoreAfter(t)
	plain := harness.Name("plain")
	harness.Admin().MustKubectl(t, "", "create", "namespace", plain)
	harness.Admin().MustKubectl(t, "", "create", "quota", "-n", plain, "plain", "--hard=pods=100")
	harness.Eventually(t, func(c *assert.CollectT) { assert.NoError(c, createPod(t.Context(), harness.Admin(), plain)) })

	for _, outage := range []struct {
		name       string
		begin, end func() error
	}{
		{"hung", server.Pause, func() error { return errors.Join(server.Resume(), server.WaitReady(t.Context())) }},
		{"stopped", server.Stop, func() error { return server.Start(t.Context()) }},
	} {
		t.Run(outage.name, func(t *testing.T) {
			team := harness.NewTeam(t, total("pods=16"))
			names := workspaces(t, team, 6)
			waitForHeadroom(t, names...)
			require.NoError(t, outage.begin())

			shares := share(t, names...)
			assert.LessOrEqual(t, shares, 16)
			for _, name := range names {
				fill(t, team, name, share(t, name))
			}
			// There are more borrowers than kube-apiserver has workers. None may be left to wait out the webhook's timeout.
			assert.Equal(t, 1, race(len(names)+1, func(i int) error {
				if i == len(names) {
					return createPod(t.Context(), harness.Admin(), plain)
				}
				err := createPod(t.Context(), team.Owner, names[i])
				assert.Regexp(t, "(EOF|connection refused)$", err)
				return err
			}))
			assert.Len(t, pods(t, names...), shares)

			require.NoError(t, outage.end())
			eventuallyAdmitted(t, team, names[0])
			fill(t, team, names[0], 15-shares)
			assertFull(t, team, names[1])
		})
	}
}

func TestTwoReplicasFillTheTotalExactly(t *testing.T) {
	harness.RestoreAfter(t)
	require.NoError(t, harness.Server().Stop())
	// The server would take its store for an old backup afterwards.
	require.NoError(t, os.RemoveAll(harness.Server().DataDir()))
	store, err := localcluster.StartEtcd(t.Context(), t.TempDir(), true)
	require.NoError(t, err)
	defer store.Stop()
	replicas, err := harness.Plane().StartReplicas(t.Context(), 2, "--etcd-servers="+store.URL)
	require.NoError(t, err)
	defer replicas.Close()

	racePods(t, 4)
	raceCPU(t)
	for _, server := range replicas.Servers {
		assert.Positive(t, server.WebhookCalls())
	}
}
