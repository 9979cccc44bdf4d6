package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Placement chooses member clusters for a workspace.
type Placement struct {
	// clusters names MemberClusters from the tenant's allowedClusters. It wins over clusterSelector.
	// +optional
	// +listType=set
	Clusters []string `json:"clusters,omitempty"`

	// clusterSelector chooses among the tenant's allowedClusters by their labels.
	// +optional
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`

	// quotas are fixed limits on each member cluster, debited from the tenant's totals.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Quotas []PlacementQuota `json:"quotas,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// overrides patch objects on one cluster. Only a platform admin changes them.
	// +optional
	// +listType=atomic
	Overrides []Override `json:"overrides,omitempty"`
}

// PlacementQuota is a fixed limit on each member cluster.
type PlacementQuota struct {
	// name is the name of one of the tenant's quotas.
	// +required
	Name string `json:"name"`

	// hard is the limit of each resource.
	// +required
	Hard corev1.ResourceList `json:"hard"`
}

// Override is a JSON patch for one object on one cluster.
type Override struct {
	// cluster is the name of a MemberCluster.
	// +required
	Cluster string `json:"cluster"`
}

// ClusterStatus is the state of a workspace on one member cluster.
type ClusterStatus struct {
	// name is the name of the MemberCluster.
	// +required
	Name string `json:"name"`

	// quotas are what the cluster is charged with in the tenant's totals.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Quotas []PlacementQuota `json:"quotas,omitempty" patchStrategy:"merge" patchMergeKey:"name"`
}
