package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// +genclient
// +genclient:nonNamespaced
// +genclient:skipVerbs=deleteCollection
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Workspace is a namespace of a tenant, guarded and usable when the create returns.
type Workspace struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard object metadata. The name is also the namespace's name.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the desired state.
	// +optional
	Spec WorkspaceSpec `json:"spec,omitempty"`

	// status is the state that Tenantry last observed.
	// +optional
	Status WorkspaceStatus `json:"status,omitempty"`
}

// CommonStatus returns the part of status that every kind has.
func (in *Workspace) CommonStatus() *CommonStatus { return &in.Status.CommonStatus }

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// WorkspaceList is a list of Workspace objects.
type WorkspaceList struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the objects in the list.
	Items []Workspace `json:"items"`
}

// DeletionPolicy says what deleting a Workspace does.
// +enum
type DeletionPolicy string

const (
	// DeletionDelete deletes the namespace with everything in it.
	DeletionDelete DeletionPolicy = "Delete"
	// DeletionRetain keeps the namespace and its isolation, and removes Tenantry's bindings, quota and claim.
	DeletionRetain DeletionPolicy = "Retain"
	// DeletionRefuse rejects the delete.
	DeletionRefuse DeletionPolicy = "Refuse"
)

// WorkspaceSpec defines a workspace. The tenant's owners and the workspace's manager may change it, except where a field says otherwise.
type WorkspaceSpec struct {
	// tenant is the Tenant that the workspace belongs to. It cannot be changed.
	// The default is the longest tenant name that prefixes the workspace's name.
	// +optional
	Tenant string `json:"tenant,omitempty"`

	// manager may change and delete the workspace, and is admin in it. The default is the caller,
	// when that is a creator and not an owner. An update that omits it keeps it.
	// +optional
	Manager *Subject `json:"manager,omitempty"`

	// members hold a role in this workspace only. There may be at most 2000.
	// +optional
	// +listType=map
	// +listMapKey=kind
	// +listMapKey=namespace
	// +listMapKey=name
	// +listMapKey=role
	Members []Member `json:"members,omitempty"`

	// templates are chosen from those that the tenant allows. The tenant's required ones apply as well.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Templates []TemplateReference `json:"templates,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// namespaceMetadata holds labels and annotations for the namespace, with keys from the tenant's
	// policy.allowedNamespaceMetadata.
	// +optional
	NamespaceMetadata *NamespaceMetadata `json:"namespaceMetadata,omitempty"`

	// quotas cap the workspace within its tenant's totals, or reserve a part of them. Only an owner changes them.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Quotas []WorkspaceQuota `json:"quotas,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// expires is when the workspace is deleted, under its deletionPolicy. A time in the past is refused.
	// +optional
	Expires *metav1.Time `json:"expires,omitempty"`

	// deletionPolicy says what deleting the workspace does. The default is Delete, or Retain for a namespace
	// that existed before. An update that omits it keeps it. Only an owner lifts Refuse, and only a platform
	// admin sets or lifts Retain.
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`

	// adopt takes over an existing namespace of this name. Only a platform admin changes it.
	// +optional
	Adopt bool `json:"adopt,omitempty"`

	// placement also puts the workspace on member clusters. Only an owner changes it.
	// +optional
	Placement *Placement `json:"placement,omitempty"`
}

// TemplateReference chooses a WorkspaceTemplate.
type TemplateReference struct {
	// name is the template's name.
	// +required
	Name string `json:"name"`

	// parameters are values for the template's parameters, by name.
	// +optional
	Parameters map[string]string `json:"parameters,omitempty"`
}

// WorkspaceStatus is the observed state of a workspace.
type WorkspaceStatus struct {
	CommonStatus `json:",inline"`

	// observedSources identifies the generations of the tenant, templates and workspace that this status describes.
	// +optional
	ObservedSources string `json:"observedSources,omitempty"`

	// namespaceUID is the UID of the workspace's namespace.
	// +optional
	NamespaceUID types.UID `json:"namespaceUID,omitempty"`

	// predecessorUID is the UID of a lost Workspace whose namespace this one takes back.
	// It is set when a platform admin creates a Workspace for an orphaned namespace of the same tenant.
	// +optional
	PredecessorUID types.UID `json:"predecessorUID,omitempty"`

	// managerUID identifies the account that was made manager. A later account of the same name has another UID,
	// and holds no rights.
	// +optional
	ManagerUID types.UID `json:"managerUID,omitempty"`

	// handMadeBindings is the number of RoleBindings in the namespace that Tenantry did not make.
	// Removing a member does not change them.
	// +optional
	HandMadeBindings int32 `json:"handMadeBindings,omitempty"`

	// expiredThrough is the latest expiry among the members that has passed.
	// Members that expire at or before it hold no role.
	// +optional
	ExpiredThrough *metav1.Time `json:"expiredThrough,omitempty"`

	// quotas show what the workspace uses of each of its tenant's quotas.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Quotas []QuotaStatus `json:"quotas,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// clusters has a row for each member cluster that holds or should hold the workspace.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Clusters []ClusterStatus `json:"clusters,omitempty" patchStrategy:"merge" patchMergeKey:"name"`
}
