package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +genclient
// +genclient:nonNamespaced
// +genclient:skipVerbs=deleteCollection
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Tenant is a team: who belongs to it, what its workspaces contain, and what they may use.
type Tenant struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard object metadata. The name is a DNS label, and the prefix of the tenant's workspaces.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the desired state.
	// +optional
	Spec TenantSpec `json:"spec,omitempty"`

	// status is the state that Tenantry last observed.
	// +optional
	Status TenantStatus `json:"status,omitempty"`
}

// CommonStatus returns the part of status that every kind has.
func (in *Tenant) CommonStatus() *CommonStatus { return &in.Status.CommonStatus }

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// TenantList is a list of Tenant objects.
type TenantList struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the objects in the list.
	Items []Tenant `json:"items"`
}

// TenantSpec defines a tenant. Its owners may change members and displayName; the rest is for platform admins.
type TenantSpec struct {
	// displayName is a name for people to read, at most 256 bytes.
	// +optional
	DisplayName string `json:"displayName,omitempty"`

	// members hold a role in the tenant and in each of its workspaces. There may be at most 2000.
	// A subject that leaves the list is also removed from the tenant's workspaces.
	// +optional
	// +listType=map
	// +listMapKey=kind
	// +listMapKey=namespace
	// +listMapKey=name
	// +listMapKey=role
	Members []Member `json:"members,omitempty"`

	// maxWorkspaces limits the number of workspaces, terminating ones included.
	// +optional
	// +default=100
	MaxWorkspaces *int32 `json:"maxWorkspaces,omitempty"`

	// defaultWorkspace creates, once, a workspace that is named like the tenant.
	// +optional
	DefaultWorkspace bool `json:"defaultWorkspace,omitempty"`

	// allowAnyWorkspaceName lets members choose names without the tenant's prefix.
	// Names under another tenant's prefix are still refused.
	// +optional
	AllowAnyWorkspaceName bool `json:"allowAnyWorkspaceName,omitempty"`

	// cordon, when present, freezes the tenant: no new workspaces, and no writes by its people in its namespaces.
	// +optional
	Cordon *Cordon `json:"cordon,omitempty"`

	// quotas are totals over all of the tenant's workspaces.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Quotas []TenantQuota `json:"quotas,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	Contents `json:",inline"`

	// templates says which WorkspaceTemplates the tenant's workspaces must and may use.
	// +optional
	Templates *TenantTemplates `json:"templates,omitempty"`

	// policy holds the guardrails of the tenant's namespaces. The defaults are safe.
	// +optional
	Policy Policy `json:"policy,omitzero"`

	// allowedClusters names the MemberClusters on which the tenant's workspaces may be placed. The default is none.
	// +optional
	// +listType=set
	AllowedClusters []string `json:"allowedClusters,omitempty"`

	// keystone ties the tenant to an OpenStack project and its users.
	// +optional
	Keystone *Keystone `json:"keystone,omitempty"`
}

// Cordon freezes a tenant.
type Cordon struct {
	// reason is quoted in each refusal, at most 256 bytes.
	// +optional
	Reason string `json:"reason,omitempty"`
}

// TenantTemplates lists a tenant's templates by name.
type TenantTemplates struct {
	// required templates apply to every workspace, with the defaults of their parameters.
	// +optional
	// +listType=set
	Required []string `json:"required,omitempty"`

	// allowed templates may be chosen by a workspace, with parameters of its own. The default is none.
	// +optional
	// +listType=set
	Allowed []string `json:"allowed,omitempty"`
}

// TenantStatus is the observed state of a tenant.
type TenantStatus struct {
	CommonStatus `json:",inline"`

	// workspaces is the number of workspaces, terminating ones included.
	// +optional
	Workspaces int32 `json:"workspaces"`

	// readyWorkspaces is the number of workspaces that are Ready.
	// +optional
	ReadyWorkspaces int32 `json:"readyWorkspaces"`

	// updatedWorkspaces is the number of workspaces that the current spec and templates have reached.
	// +optional
	UpdatedWorkspaces int32 `json:"updatedWorkspaces"`

	// defaultWorkspaceCreated is true once the default workspace was made. It is not made again.
	// +optional
	DefaultWorkspaceCreated bool `json:"defaultWorkspaceCreated,omitempty"`

	// expiredThrough is the latest expiry among the members that has passed.
	// Members that expire at or before it hold no role.
	// +optional
	ExpiredThrough *metav1.Time `json:"expiredThrough,omitempty"`

	// offboarding lists subjects that left the tenant and are still being removed from its workspaces.
	// They already hold no role there.
	// +optional
	// +listType=atomic
	Offboarding []Subject `json:"offboarding,omitempty"`

	// quotas show each total, and how much of it is used.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Quotas []QuotaStatus `json:"quotas,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// keystone shows the tenant's project and users.
	// +optional
	Keystone *KeystoneStatus `json:"keystone,omitempty"`
}
