package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// ConditionPlaced is on a Workspace with a placement. It speaks of the member clusters, as Ready does of the host.
const ConditionPlaced = "Placed"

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
	// A resource that the tenant limits and this list does not name is limited to zero there.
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
	Hard Amounts `json:"hard"`
}

// Override is a JSON patch for one object on one cluster.
type Override struct {
	// cluster is the name of a MemberCluster.
	// +required
	Cluster string `json:"cluster"`

	// kind is the kind of an object that the tenant or a template puts into the workspace.
	// Add the API group, as in "Certificate.cert-manager.io", where two kinds share a name.
	// +required
	Kind string `json:"kind"`

	// name is the object's name.
	// +required
	Name string `json:"name"`

	// patch is a JSON patch, as in RFC 6902. It cannot change the object's apiVersion, kind, name or namespace.
	// +required
	// +listType=atomic
	Patch []PatchOperation `json:"patch"`
}

// PatchOp is what a step of a JSON patch does.
// +enum
type PatchOp string

const (
	// PatchAdd sets a field, or inserts into a list.
	PatchAdd PatchOp = "add"
	// PatchRemove removes a value.
	PatchRemove PatchOp = "remove"
	// PatchReplace replaces a value.
	PatchReplace PatchOp = "replace"
	// PatchMove moves a value.
	PatchMove PatchOp = "move"
	// PatchCopy copies a value.
	PatchCopy PatchOp = "copy"
	// PatchTest fails the patch unless a value is as given.
	PatchTest PatchOp = "test"
)

// PatchOperation is one step of a JSON patch.
type PatchOperation struct {
	// op is what the step does.
	// +required
	Op PatchOp `json:"op"`

	// path is a JSON pointer, such as "/data/region".
	// +required
	Path string `json:"path"`

	// from is the JSON pointer that move and copy read.
	// +optional
	From string `json:"from,omitempty"`

	// value is any JSON value, for add, replace and test.
	// +optional
	Value *runtime.RawExtension `json:"value,omitempty"`
}

// ClusterStatus is the state of a workspace on one member cluster.
type ClusterStatus struct {
	// name is the name of the MemberCluster.
	// +required
	Name string `json:"name"`

	// reason is Ready when the namespace there is guarded and usable, Kept when the cluster has left the placement
	// and lost Tenantry's bindings, and otherwise says what is in the way.
	// +optional
	Reason string `json:"reason,omitempty"`

	// message explains the reason.
	// +optional
	Message string `json:"message,omitempty"`

	// observedGeneration is the generation of the spec that the cluster was last compared with.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// namespaceUID is the UID of the workspace's namespace on the cluster.
	// +optional
	NamespaceUID types.UID `json:"namespaceUID,omitempty"`

	// quotas are what the cluster is charged with in the tenant's totals.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Quotas []PlacementQuota `json:"quotas,omitempty" patchStrategy:"merge" patchMergeKey:"name"`
}
