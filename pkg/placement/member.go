package placement

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/status"
	"github.com/tenantry/tenantry/pkg/worker"
)

const (
	// ReasonConnecting is on a MemberCluster that has not been tried yet.
	ReasonConnecting  = "Connecting"
	reasonUnreachable = "Unreachable"

	probePeriod  = 2 * time.Second
	probeTimeout = 5 * time.Second
	// giveUpAfter lets a deleted MemberCluster outlast a restart of its API server.
	giveUpAfter     = 20 * time.Second
	withdrawTimeout = time.Minute
)

// member follows one MemberCluster, and has a session while the cluster answers.
type member struct {
	*Controller
	name string
	uid  types.UID
	stop context.CancelFunc
	wake chan struct{}

	// proven is the last connection that led to the cluster.
	proven  *connection
	session *session
	// missed is true after one probe without an answer, which is too little to rewrite every workspace's row for.
	missed bool
}

func (m *member) current() *v1alpha1.MemberCluster {
	if cluster := m.Clusters.Get(m.name); cluster != nil && cluster.UID == m.uid {
		return cluster
	}
	return nil
}

func (m *member) run(ctx context.Context) {
	defer m.disconnect()
	for cluster := m.current(); cluster != nil && ctx.Err() == nil; cluster = m.current() {
		step := m.follow
		if cluster.DeletionTimestamp != nil {
			step = m.finalize
		}
		if err := worker.IgnoreGone(step(ctx, cluster)); err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "Reconcile failed; retrying", "controller", "memberclusters", "name", m.name)
		}
		select {
		case <-m.wake:
		case <-time.After(probePeriod):
		case <-ctx.Done():
		}
	}
}

func (m *member) follow(ctx context.Context, cluster *v1alpha1.MemberCluster) error {
	conn, err := m.connect(ctx, cluster)
	var found contact
	if err == nil {
		found, err = m.greet(ctx, cluster, conn)
	}
	firstMiss := !m.missed && m.session != nil && m.session.connection == conn && status.Reason(err) == reasonUnreachable
	if m.missed = firstMiss; firstMiss || ctx.Err() != nil {
		return nil
	}
	if err != nil || m.session != nil && m.session.connection != conn {
		m.disconnect()
	}
	if err != nil {
		return m.report(ctx, cluster, err, nil)
	}
	if err := m.report(ctx, cluster, nil, func(latest *v1alpha1.MemberClusterStatus) {
		latest.Version = found.version
		if m.session != nil && m.session.synced() {
			latest.Orphans = m.session.orphans()
		}
	}); err != nil || m.session != nil {
		return err
	}
	if m.session, err = m.newSession(conn, found.user); err != nil {
		return err
	}
	m.sessions.Store(m.name, m.session)
	m.session.start(ctx)
	return nil
}

// connect reads the Secret each time, which is how a rotation takes effect.
func (m *member) connect(ctx context.Context, cluster *v1alpha1.MemberCluster) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	kubeconfig, err := ReadKubeconfig(ctx, m.Secrets, cluster.Spec.KubeconfigSecretRef)
	switch refused := slices.Contains([]string{ReasonSecretNotFound, ReasonInvalidKubeconfig}, status.Reason(err)); {
	case err != nil && (refused || m.proven == nil):
		return nil, err
	case err != nil, m.proven != nil && m.proven.kubeconfig == kubeconfig.content:
		return m.proven, nil
	default:
		return newConnection(kubeconfig)
	}
}

// contact is what a cluster said about itself.
type contact struct {
	version string
	// user is known only for a connection that has no session yet.
	user string
}

// greet returns nil if a connection leads to this MemberCluster's own cluster.
func (m *member) greet(ctx context.Context, cluster *v1alpha1.MemberCluster, conn *connection) (found contact, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	fresh := m.session == nil || m.session.connection != conn
	var id types.UID
	if id, found.version, err = conn.probe(ctx); err == nil && fresh {
		found.user, err = conn.admit(ctx)
	}
	if err == nil {
		err = m.claim(ctx, cluster, id)
	}
	if err == nil {
		m.proven = conn
	} else if fresh {
		conn.dialer.CloseAll()
	}
	return found, err
}

// claim ties the MemberCluster to one cluster for good. If it could move on, the bindings on the old one would stay.
func (m *member) claim(ctx context.Context, cluster *v1alpha1.MemberCluster, id types.UID) error {
	if known := cluster.Status.ClusterID; known == id {
		return nil
	} else if known != "" {
		return status.Problemf("ClusterChanged", "the kubeconfig now leads to another cluster; restore it, or delete this MemberCluster and register the new cluster")
	}
	m.identifying.Lock()
	defer m.identifying.Unlock()
	for _, other := range m.Clusters.List() {
		if other.Status.ClusterID == id && other.UID != m.uid {
			return status.Problemf("DuplicateCluster", "the kubeconfig leads to the same cluster as MemberCluster %q", other.Name)
		}
	}
	_, err := m.Clusters.Update(ctx, cluster, func(latest *v1alpha1.MemberCluster) { latest.Status.ClusterID = id })
	return err
}

func (m *member) report(ctx context.Context, cluster *v1alpha1.MemberCluster, problem error, change func(*v1alpha1.MemberClusterStatus)) error {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	_, err := status.Update(ctx, m.Clusters, m.Recorder, cluster, func(latest *v1alpha1.MemberCluster) {
		status.Set(latest, cluster.Generation, status.Ready(problem, "the cluster answers"))
		if change != nil {
			change(&latest.Status)
		}
	})
	return err
}

func (m *member) disconnect() {
	if m.session != nil {
		m.sessions.CompareAndDelete(m.name, m.session)
		m.session.stop()
		m.session = nil
	}
}

// finalize takes Tenantry's bindings off a deleted cluster that answers, and gives up on one that does not.
func (m *member) finalize(ctx context.Context, cluster *v1alpha1.MemberCluster) error {
	m.disconnect()
	if !slices.Contains(cluster.Finalizers, v1alpha1.BindingsFinalizer) || m.Catalog.Recovery.Hold(ctx) != nil {
		return nil
	}
	conn, err := m.connect(ctx, cluster)
	var found contact
	if err == nil {
		found, err = m.greet(ctx, cluster, conn)
	}
	// The Secret is often deleted together with the MemberCluster.
	if err != nil && m.proven != nil && m.proven != conn {
		conn = m.proven
		found, err = m.greet(ctx, cluster, conn)
	}
	switch {
	case ctx.Err() != nil:
		return nil
	case err == nil:
		if err := m.withdraw(ctx, conn, found.user); err != nil {
			return m.report(ctx, cluster, status.Problemf(provision.ReasonTerminating, "removing Tenantry's bindings: %v", err), nil)
		}
	case cluster.Status.ClusterID == "":
	case downFor(cluster) < giveUpAfter:
		return m.report(ctx, cluster, err, nil)
	default:
		m.Recorder.Eventf(cluster, corev1.EventTypeWarning, reasonAbandoned, "given up with Tenantry's bindings still in place: %v", err)
	}
	if latest := m.current(); latest != nil {
		return m.Clusters.RemoveFinalizer(ctx, latest, v1alpha1.BindingsFinalizer)
	}
	return nil
}

func (m *member) withdraw(ctx context.Context, conn *connection, user string) error {
	ctx, cancel := context.WithTimeout(ctx, withdrawTimeout)
	defer cancel()
	s, err := m.newSession(conn, user)
	if err != nil {
		return err
	}
	return s.with(ctx, s.withdraw)
}

func downFor(cluster *v1alpha1.MemberCluster) time.Duration {
	ready := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady)
	if ready == nil || status.IsReady(cluster) || ready.Reason == provision.ReasonTerminating {
		return 0
	}
	return time.Since(ready.LastTransitionTime.Time)
}
