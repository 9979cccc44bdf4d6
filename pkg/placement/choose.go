package placement

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// choose returns the clusters that should hold a workspace. One that is named need not be registered yet.
func choose(tenant *v1alpha1.Tenant, placement *v1alpha1.Placement, find func(name string) *v1alpha1.MemberCluster) []string {
	if tenant == nil || placement == nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(placement.ClusterSelector)
	return slices.DeleteFunc(slices.Clone(tenant.Spec.AllowedClusters), func(name string) bool {
		switch cluster := find(name); {
		case cluster != nil && cluster.DeletionTimestamp != nil:
			return true
		case len(placement.Clusters) > 0:
			return !slices.Contains(placement.Clusters, name)
		default:
			return cluster == nil || err != nil || !selector.Matches(labels.Set(cluster.Labels))
		}
	})
}

func (c *Controller) chosen(workspace *v1alpha1.Workspace) []string {
	if workspace.DeletionTimestamp != nil {
		return nil
	}
	return choose(c.Catalog.Tenants.Get(workspace.Spec.Tenant), workspace.Spec.Placement, c.Clusters.Get)
}
