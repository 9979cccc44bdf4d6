package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// BindingsFinalizer keeps a MemberCluster until Tenantry's bindings are removed from it, or it is given up as dead.
const BindingsFinalizer = GroupName + "/bindings"

// +genclient
// +genclient:nonNamespaced
// +genclient:skipVerbs=deleteCollection
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// MemberCluster is another cluster on which workspaces can be placed.
type MemberCluster struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard object metadata. The name is a DNS label.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the desired state.
	// +optional
	Spec MemberClusterSpec `json:"spec,omitempty"`

	// status is the state that Tenantry last observed.
	// +optional
	Status MemberClusterStatus `json:"status,omitempty"`
}

// CommonStatus returns the part of status that every kind has.
func (in *MemberCluster) CommonStatus() *CommonStatus { return &in.Status.CommonStatus }

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// MemberClusterList is a list of MemberCluster objects.
type MemberClusterList struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the objects in the list.
	Items []MemberCluster `json:"items"`
}

// MemberClusterSpec defines a member cluster.
type MemberClusterSpec struct {
	// kubeconfigSecretRef holds a self-contained kubeconfig for the cluster: one with no exec, no auth provider
	// and no file paths. A change to the Secret takes effect within seconds.
	// +required
	KubeconfigSecretRef SecretKeyReference `json:"kubeconfigSecretRef"`
}

// MemberClusterStatus is the observed state of a member cluster.
type MemberClusterStatus struct {
	CommonStatus `json:",inline"`

	// version is the cluster's Kubernetes version.
	// +optional
	Version string `json:"version,omitempty"`

	// clusterID is the UID of the cluster's kube-system namespace. Once it is set, a kubeconfig that leads to
	// another cluster is not used.
	// +optional
	ClusterID types.UID `json:"clusterID,omitempty"`

	// orphans names the first 100 namespaces there that Tenantry made for a Workspace which no longer exists.
	// They are left alone.
	// +optional
	// +listType=set
	Orphans []string `json:"orphans,omitempty"`
}
