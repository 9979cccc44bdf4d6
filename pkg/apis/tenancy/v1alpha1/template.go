package v1alpha1

import (
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +genclient
// +genclient:nonNamespaced
// +genclient:skipVerbs=deleteCollection
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// WorkspaceTemplate is a reusable set of contents and roles for workspaces.
type WorkspaceTemplate struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard object metadata. The name is a DNS label.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the desired state.
	// +optional
	Spec WorkspaceTemplateSpec `json:"spec,omitempty"`

	// status is the state that Tenantry last observed.
	// +optional
	Status WorkspaceTemplateStatus `json:"status,omitempty"`
}

// CommonStatus returns the part of status that every kind has.
func (in *WorkspaceTemplate) CommonStatus() *CommonStatus { return &in.Status.CommonStatus }

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// WorkspaceTemplateList is a list of WorkspaceTemplate objects.
type WorkspaceTemplateList struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the objects in the list.
	Items []WorkspaceTemplate `json:"items"`
}

// WorkspaceTemplateSpec defines a template.
type WorkspaceTemplateSpec struct {
	// parameters are values that a workspace may set. Each is used as ${name} in the template's strings.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Parameters []Parameter `json:"parameters,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	Contents `json:",inline"`

	// roles become Roles in each workspace, and roles that members can hold.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Roles []TemplateRole `json:"roles,omitempty" patchStrategy:"merge" patchMergeKey:"name"`
}

// Parameter declares a value that a workspace may set.
type Parameter struct {
	// name is made of letters, digits and underscores. "tenant" and "workspace" are taken.
	// +required
	Name string `json:"name"`

	// default is used when a workspace sets no value. Without it, each workspace must set one.
	// +optional
	Default *string `json:"default,omitempty"`

	// pattern is a regular expression (RE2) that the whole value must match. The default admits a DNS label.
	// +optional
	// +default="[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
	Pattern string `json:"pattern,omitempty"`
}

// TemplateRole defines a role.
type TemplateRole struct {
	// name is the name of the Role, and what members put in their role field. It is a DNS label.
	// +required
	Name Role `json:"name"`

	// rules are what the role may do in the workspace.
	// +optional
	// +listType=atomic
	Rules []rbacv1.PolicyRule `json:"rules,omitempty"`
}

// WorkspaceTemplateStatus is the observed state of a template.
type WorkspaceTemplateStatus struct {
	CommonStatus `json:",inline"`

	// workspaces is the number of workspaces that use the template.
	// +optional
	Workspaces int32 `json:"workspaces"`

	// updatedWorkspaces is the number of those that the current spec has reached.
	// +optional
	UpdatedWorkspaces int32 `json:"updatedWorkspaces"`
}
