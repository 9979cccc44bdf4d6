package faults

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func TestReplicasOnAnExternalEtcd(t *testing.T) {
	reviveAfter(t)
	team := harness.NewTeam(t)
	name := team.Workspace(t, "moved")
	before, err := team.Owner.Workspaces().Get(t.Context(), name, get)
	require.NoError(t, err)
	requireServed := func(t *testing.T) {
		harness.Eventually(t, func(c *assert.CollectT) {
			after, err := team.Owner.Workspaces().Get(t.Context(), name, get)
			require.NoError(c, err)
			assert.Equal(c, before.UID, after.UID)
		})
	}
	snapshot := save(t, embedded())
	require.NoError(t, harness.Server().Stop())

	etcd, err := localcluster.StartEtcdCluster(t.Context(), t.TempDir(), 3)
	require.NoError(t, err)
	defer etcd.Close()
	restore(t, snapshot, etcd.Flags())
	replicas, err := harness.Plane().StartReplicas(t.Context(), 2, etcd.Flags()...)
	require.NoError(t, err)
	defer replicas.Close()
	step := func(name string, test func(*testing.T)) {
		if !t.Run(name, test) {
			t.Fatal(localcluster.LogTail(replicas.Servers[0].LogPath(), 40), "\n", localcluster.LogTail(replicas.Servers[1].LogPath(), 40))
		}
	}

	step("a move with a current snapshot needs no confirmation", requireServed)

	step("the leader and an etcd member are killed", func(t *testing.T) {
		leader := leaderOf(t, replicas)
		work := startChurn(t, endless)
		work.await(t, 10)
		leader.Kill()
		killed := time.Now()
		work.await(t, 10)
		require.NoError(t, etcd.KillLeader(t.Context()))
		work.await(t, 10)
		work.stop(t)
		requireController(t, name)
		t.Logf("the controller resumed after %s", time.Since(killed))
		assert.Less(t, time.Since(killed), 20*time.Second)
		work.verify(t)
		assert.Zero(t, work.forbidden.Load())
		require.NoError(t, leader.Start(t.Context()))
	})

	step("etcd is unreachable while running and at start", func(t *testing.T) {
		running, restarted := replicas.Servers[0], replicas.Servers[1]
		borrower := harness.NewTeam(t, func(spec *v1alpha1.TenantSpec) {
			spec.Quotas = []v1alpha1.TenantQuota{{Name: "compute", Hard: v1alpha1.Amounts{"requests.cpu": resource.MustParse("4")}}}
		})
		namespace, large := borrower.Workspace(t, "web"), harness.Pod("large")
		large.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("4")}
		borrow := func() error {
			_, err := borrower.Owner.Kube.CoreV1().Pods(namespace).Create(t.Context(), large, create)
			return err
		}

		etcd.Kill()
		// This is the server's own refusal, not kube-apiserver's after the webhook's timeout.
		harness.Eventually(t, func(c *assert.CollectT) { assert.ErrorContains(c, borrow(), "cannot lend now") })
		waitExplained(t, running)
		requireQuickStop(t, restarted.Stop)
		log := logFromNow(t, restarted)
		require.NoError(t, restarted.Launch())
		require.NoError(t, restarted.WaitDiscovered(t.Context()))
		require.True(t, running.Running())
		running.Kill()
		require.NoError(t, restarted.WaitDiscovered(t.Context()))

		bystander := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: harness.Name("bystander")}}
		_, err := harness.Admin().Kube.CoreV1().Namespaces().Create(t.Context(), bystander, create)
		require.NoError(t, err)
		require.NoError(t, harness.Admin().Kube.CoreV1().Namespaces().Delete(t.Context(), bystander.Name, remove))
		waitExplained(t, restarted)
		waitNamespaceGone(t, bystander.Name)
		harness.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, log(), "Cannot follow etcd") })
		assert.True(t, team.Owner.Can(t, "create", "pods", name))

		require.NoError(t, etcd.Start(t.Context()))
		requireServed(t)
		team.Workspace(t, "afterwards")
		harness.Eventually(t, func(c *assert.CollectT) { assert.NoError(c, borrow()) })
	})

	require.NoError(t, replicas.Servers[1].Stop())
	replicas.Close()
	restore(t, save(t, etcd.Flags()), embedded())
	require.NoError(t, harness.Server().Start(t.Context()))
	step("the move back needs no confirmation either", requireServed)
}

func leaderOf(t *testing.T, replicas *localcluster.Replicas) (leader *localcluster.Tenantry) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		lease, err := harness.Admin().Kube.CoordinationV1().Leases(localcluster.ServerNamespace).Get(t.Context(), "tenantry", get)
		require.NoError(c, err)
		require.NotEmpty(c, *lease.Spec.HolderIdentity)
		for _, server := range replicas.Servers {
			if metrics, _ := server.Get(t.Context(), "/metrics"); strings.Contains(metrics, `leader_election_master_status{name="tenantry"} 1`) {
				leader = server
			}
		}
		require.NotNil(c, leader)
	})
	return leader
}

// waitExplained requires that a server without its etcd stays ready, and tells callers and its health check why it cannot serve.
func waitExplained(t *testing.T, server *localcluster.Tenantry) {
	t.Helper()
	ctx := t.Context()
	direct, err := server.Direct(ctx, harness.Admin().Config)
	require.NoError(t, err)
	_, err = harness.For(t, localcluster.AdminUser, direct).Tenants().List(ctx, list)
	require.True(t, apierrors.IsServiceUnavailable(err), "%v", err)
	require.ErrorContains(t, err, "etcd is not available")
	health, _ := server.Get(ctx, "/healthz/etcd")
	require.Contains(t, health, "etcd does not answer")
	_, err = server.Get(ctx, "/readyz")
	require.NoError(t, err)
}
