package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/status"
	"github.com/tenantry/tenantry/pkg/worker"
)

// The reasons of a row, beside those of the renderer and the applier.
const (
	reasonReady           = "Ready"
	reasonPending         = "Pending"
	reasonKept            = "Kept"
	reasonAbandoned       = "Abandoned"
	reasonClusterNotFound = "ClusterNotFound"
)

func isPlaced(workspace *v1alpha1.Workspace) bool {
	return workspace.Spec.Placement != nil || len(workspace.Status.Clusters) > 0 ||
		meta.FindStatusCondition(workspace.Status.Conditions, v1alpha1.ConditionPlaced) != nil
}

func rowOf(workspace *v1alpha1.Workspace, cluster string) *v1alpha1.ClusterStatus {
	if i := slices.IndexFunc(workspace.Status.Clusters, func(row v1alpha1.ClusterStatus) bool { return row.Name == cluster }); i >= 0 {
		return &workspace.Status.Clusters[i]
	}
	return nil
}

func ensureRow(workspace *v1alpha1.Workspace, cluster string) *v1alpha1.ClusterStatus {
	if rows := &workspace.Status.Clusters; rowOf(workspace, cluster) == nil {
		*rows = append(*rows, v1alpha1.ClusterStatus{Name: cluster, Reason: reasonPending, Message: "waiting for the cluster to set up the namespace"})
		slices.SortFunc(*rows, func(a, b v1alpha1.ClusterStatus) int { return cmp.Compare(a.Name, b.Name) })
	}
	return rowOf(workspace, cluster)
}

func removeRows(workspace *v1alpha1.Workspace, remove func(v1alpha1.ClusterStatus) bool) {
	workspace.Status.Clusters = slices.DeleteFunc(workspace.Status.Clusters, remove)
}

func readyReason(cluster *v1alpha1.MemberCluster) string {
	if ready := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		return ready.Reason
	}
	return ReasonConnecting
}

func (c *Controller) reconcileRows(ctx context.Context, name string) (time.Duration, error) {
	if c.Catalog.Recovery.Hold(ctx) != nil {
		return holdDelay, nil
	}
	workspace := c.Catalog.Workspaces.Get(name)
	if workspace == nil {
		return 0, nil
	}
	if _, err := c.update(ctx, workspace, evenIntoDebt, func(*v1alpha1.Workspace) {}); err != nil {
		return 0, worker.IgnoreGone(err)
	}
	return 0, worker.IgnoreGone(c.withRows(ctx, workspace, func(latest *v1alpha1.Workspace) error {
		// A crash may have left the ledger with a charge that never reached the rows.
		return c.Ledger.Place(ctx, latest, latest.Status.Clusters)
	}))
}

func (c *Controller) withRows(ctx context.Context, workspace *v1alpha1.Workspace, do func(latest *v1alpha1.Workspace) error) error {
	unlock, err := c.rowLocks.Lock(ctx, workspace.Name)
	if err != nil {
		return err
	}
	defer unlock()
	latest := c.Catalog.Workspaces.Get(workspace.Name)
	if latest == nil || latest.UID != workspace.UID {
		return apierrors.NewNotFound(c.Catalog.Workspaces.Resource, workspace.Name)
	}
	return do(latest)
}

// update changes a workspace's rows, and brings the ledger and the rest of the status into line.
// It returns the workspace as it is stored, with an error too.
func (c *Controller) update(ctx context.Context, workspace *v1alpha1.Workspace, rule chargeRule, change func(*v1alpha1.Workspace)) (*v1alpha1.Workspace, error) {
	// A pass that ran out of time must still be able to say so.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statusTimeout)
	defer cancel()
	changeAll := func(latest *v1alpha1.Workspace) {
		change(latest)
		c.settle(latest)
	}
	err := c.withRows(ctx, workspace, func(latest *v1alpha1.Workspace) (err error) {
		workspace = latest
		changed := latest.DeepCopy()
		changeAll(changed)
		if err = c.charge(ctx, latest, changed, rule); err == nil {
			workspace, err = status.Update(ctx, c.Catalog.Workspaces, c.Recorder, latest, changeAll)
		}
		return err
	})
	return workspace, err
}

func (c *Controller) settle(workspace *v1alpha1.Workspace) {
	chosen := c.chosen(workspace)
	for _, name := range chosen {
		ensureRow(workspace, name)
	}
	for i := range workspace.Status.Clusters {
		row := &workspace.Status.Clusters[i]
		speakFor(c.Clusters.Get(row.Name), row, slices.Contains(chosen, row.Name))
	}
	removeRows(workspace, func(row v1alpha1.ClusterStatus) bool {
		return row.Reason == reasonClusterNotFound && !slices.Contains(chosen, row.Name) && c.Clusters.Get(row.Name) == nil
	})
	c.summarize(workspace, chosen)
}

// speakFor fills in the row of a cluster that is gone or does not answer.
func speakFor(cluster *v1alpha1.MemberCluster, row *v1alpha1.ClusterStatus, chosen bool) {
	switch {
	case cluster == nil:
		row.Quotas = nil
		switch {
		case row.NamespaceUID == "":
			row.Reason, row.Message = reasonClusterNotFound, "no MemberCluster of this name is registered"
		case row.Reason == reasonKept:
			row.Message = "the MemberCluster was deleted; the namespace and its data are kept without Tenantry's bindings, and will outlast the workspace"
		default:
			row.Reason, row.Message = reasonAbandoned, "the MemberCluster was given up; the namespace, its data and its bindings may still be there"
		}
	case status.IsReady(cluster), row.Reason == reasonKept && !chosen:
	case readyReason(cluster) == ReasonConnecting:
	default:
		// The MemberCluster's own message names addresses and Secrets, which are not the tenant's to see.
		row.Reason, row.Message = readyReason(cluster), "the MemberCluster is not ready; nothing changes there, access included, until it is"
	}
}

// summarize sets the Placed condition.
func (c *Controller) summarize(workspace *v1alpha1.Workspace, chosen []string) {
	problem := c.unmet(workspace, chosen)
	behind := false
	for _, row := range workspace.Status.Clusters {
		wanted := slices.Contains(chosen, row.Name)
		switch gone := c.Clusters.Get(row.Name) == nil; {
		case wanted && gone:
			problem = errors.Join(problem, status.Problemf(reasonClusterNotFound, "cluster %q is not registered", row.Name))
		case gone, !wanted && row.Reason == reasonKept:
		case wanted && row.Reason == reasonReady:
			behind = behind || row.ObservedGeneration < workspace.Generation
		case row.Reason == reasonReady, row.Reason == reasonKept:
			problem = errors.Join(problem, status.Problemf(reasonPending, "cluster %q: waiting for the cluster to follow the placement", row.Name))
		default:
			problem = errors.Join(problem, status.Problemf(row.Reason, "cluster %q: %s", row.Name, row.Message))
		}
	}
	switch conditions := &workspace.Status.Conditions; {
	case problem == nil && workspace.Spec.Placement == nil:
		meta.RemoveStatusCondition(conditions, v1alpha1.ConditionPlaced)
	case problem == nil && behind:
		// The condition's older generation says so, which spares a write for each edit.
	default:
		placed := status.Ready(problem, "placed on "+cmp.Or(status.Names(chosen), "no member cluster"))
		placed.Type, placed.ObservedGeneration = v1alpha1.ConditionPlaced, workspace.Generation
		meta.SetStatusCondition(conditions, placed)
	}
}

// unmet says why the placement asks for more than was chosen.
func (c *Controller) unmet(workspace *v1alpha1.Workspace, chosen []string) error {
	placement := workspace.Spec.Placement
	if placement == nil || workspace.DeletionTimestamp != nil {
		return nil
	}
	if missing := slices.DeleteFunc(slices.Clone(placement.Clusters), func(name string) bool { return slices.Contains(chosen, name) }); len(missing) > 0 {
		return status.Problemf("ClusterNotAllowed", "not among the allowedClusters of tenant %q, or being deleted: %s", workspace.Spec.Tenant, status.Names(missing))
	}
	if placement.ClusterSelector != nil && len(chosen) == 0 {
		return status.Problemf("NoClusterMatches", "the clusterSelector matches none of the allowedClusters of tenant %q", workspace.Spec.Tenant)
	}
	return nil
}

// ClustersCell shows a workspace's rows in kubectl's table.
func ClustersCell(_ access.Caller, workspace *v1alpha1.Workspace) string {
	cells := make([]string, len(workspace.Status.Clusters))
	for i, row := range workspace.Status.Clusters {
		cells[i] = fmt.Sprintf("%s=%s", row.Name, row.Reason)
	}
	return strings.Join(cells, ",")
}
