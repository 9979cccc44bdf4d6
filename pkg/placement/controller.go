// Package placement keeps workspaces on member clusters, with the host's renderer and applier.
//
// Each MemberCluster has its own goroutines, caches and queue on the leader, so that none can delay another.
// A row in a Workspace's status is written before anything is put on a cluster, and removed only when nothing is left.
package placement

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/catalog"
	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/render"
	"github.com/tenantry/tenantry/pkg/status"
	"github.com/tenantry/tenantry/pkg/store"
	"github.com/tenantry/tenantry/pkg/worker"
)

const (
	rowWorkers    = 4
	holdDelay     = time.Second
	statusTimeout = 10 * time.Second
	placedKey     = "placed"
)

// Controller reconciles MemberClusters and the workspaces on them.
type Controller struct {
	Catalog  *catalog.Catalog
	Renderer *render.Renderer
	// Input gathers what a workspace is rendered from.
	Input func(ctx context.Context, workspace *v1alpha1.Workspace) (render.Input, error)
	// Secrets are those of the server's namespace.
	Secrets  typedcorev1.SecretInterface
	Ledger   Ledger
	Recorder record.EventRecorder

	// Clusters is set by Connect.
	Clusters *store.Table[*v1alpha1.MemberCluster]
	// Rows keeps what a workspace's status says of clusters that cannot speak for themselves. It calls no cluster.
	Rows worker.Loop

	placed          store.Index[*v1alpha1.Workspace]
	clustersChanged chan struct{}
	// sessions holds the *session of each cluster that answers, by name.
	sessions sync.Map
	// rowLocks order the changes to one workspace's rows, since the ledger is told of all rows at once.
	// No member is called while one is held.
	rowLocks worker.Locks
	// identifying keeps two MemberClusters from claiming one cluster at the same time.
	identifying sync.Mutex
}

// Connect adds MemberClusters to the store, and subscribes the controller to everything that its work depends on.
func (c *Controller) Connect() (err error) {
	if c.Clusters, err = store.NewTable(c.Catalog.DB, "memberclusters",
		func() *v1alpha1.MemberCluster { return &v1alpha1.MemberCluster{} }, func() runtime.Object { return &v1alpha1.MemberClusterList{} }); err != nil {
		return err
	}
	c.clustersChanged = make(chan struct{}, 1)
	c.placed = c.Catalog.Workspaces.AddIndex(func(workspace *v1alpha1.Workspace) []string {
		if isPlaced(workspace) {
			return []string{placedKey}
		}
		return nil
	})
	c.Rows.Name, c.Rows.Workers, c.Rows.Reconcile = "placement", rowWorkers, c.reconcileRows
	c.Rows.All = func(ctx context.Context) ([]string, error) { return c.workspaceNames(ctx, isPlaced) }
	c.Catalog.OnInputChange(func(name string) { c.queue(c.Catalog.Workspaces.Get(name), 0) })
	c.Catalog.Workspaces.OnChange(func(old, current *v1alpha1.Workspace) {
		if old != nil && current != nil && len(current.Status.Clusters) > len(old.Status.Clusters) {
			c.queue(current, 0)
		} else {
			c.queue(current, worker.EchoDelay)
		}
	})
	c.Clusters.OnChange(func(old, current *v1alpha1.MemberCluster) {
		different := old == nil || current == nil || old.UID != current.UID || !old.DeletionTimestamp.Equal(current.DeletionTimestamp)
		if different || old.Generation != current.Generation {
			worker.Signal(c.clustersChanged)
		}
		if different || !maps.Equal(old.Labels, current.Labels) || readyReason(old) != readyReason(current) {
			for _, workspace := range c.placed(placedKey) {
				if workspace.Spec.Placement != nil && workspace.Spec.Placement.ClusterSelector != nil || rowOf(workspace, cmp.Or(current, old).Name) != nil {
					c.queue(workspace, 0)
				}
			}
		}
	})
	return nil
}

func (c *Controller) queue(workspace *v1alpha1.Workspace, delay time.Duration) {
	if workspace == nil {
		return
	}
	if isPlaced(workspace) {
		c.Rows.AddAfter(workspace.Name, delay)
	}
	for _, row := range workspace.Status.Clusters {
		if s, found := c.sessions.Load(row.Name); found {
			s.(*session).loop.AddAfter(workspace.Name, delay)
		}
	}
	// A Workspace that takes the place of a lost one has no rows for what that one left on the members.
	if workspace.Status.PredecessorUID != "" {
		for _, s := range c.sessions.Range {
			s.(*session).loop.AddAfter(workspace.Name, delay)
		}
	}
}

func (c *Controller) workspaceNames(ctx context.Context, wanted func(*v1alpha1.Workspace) bool) ([]string, error) {
	names, err := c.Catalog.Workspaces.Names(ctx)
	return slices.DeleteFunc(names, func(name string) bool {
		workspace := c.Catalog.Workspaces.Get(name)
		return workspace == nil || !wanted(workspace)
	}), err
}

// Run keeps one member at work for each MemberCluster, until the context ends.
func (c *Controller) Run(ctx context.Context) error {
	if _, err := c.Clusters.Names(ctx); err != nil {
		return err
	}
	members := map[types.UID]*member{}
	var running sync.WaitGroup
	defer running.Wait()
	for {
		for uid, m := range members {
			if m.current() == nil {
				m.stop()
				delete(members, uid)
			}
		}
		for _, cluster := range c.Clusters.List() {
			if m := members[cluster.UID]; m != nil {
				worker.Signal(m.wake)
				continue
			}
			memberCtx, stop := context.WithCancel(ctx)
			m := &member{Controller: c, name: cluster.Name, uid: cluster.UID, stop: stop, wake: make(chan struct{}, 1)}
			members[m.uid] = m
			running.Go(func() { m.run(memberCtx) })
		}
		select {
		case <-c.clustersChanged:
		case <-ctx.Done():
			return nil
		}
	}
}

// Cleanup holds a deleted workspace while a registered cluster may still have its namespace. It does not block.
func (c *Controller) Cleanup(_ context.Context, workspace *v1alpha1.Workspace) error {
	var err error
	for _, row := range workspace.Status.Clusters {
		cluster := c.Clusters.Get(row.Name)
		switch {
		case cluster == nil:
		case status.IsReady(cluster):
			err = errors.Join(err, status.Problemf(provision.ReasonTerminating, "waiting for cluster %q to let go of the namespace; see status.clusters", row.Name))
		default:
			err = errors.Join(err, status.Problemf(provision.ReasonTerminating,
				"waiting for cluster %q, which is not ready; a platform admin can give up on it with: kubectl delete membercluster %s", row.Name, row.Name))
		}
	}
	return err
}
