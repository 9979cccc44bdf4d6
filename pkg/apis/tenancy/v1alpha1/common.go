package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// CommonStatus is the part of status that every kind has.
type CommonStatus struct {
	// observedGeneration is the generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// conditions describe the object's state. Ready is True when the spec is in force.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// Contents is what a Tenant or a WorkspaceTemplate puts into each of its workspaces.
// In its strings, ${tenant}, ${workspace} and a template's parameters are replaced by their values.
type Contents struct {
	// namespaceMetadata holds labels and annotations for each workspace's namespace.
	// +optional
	NamespaceMetadata *NamespaceMetadata `json:"namespaceMetadata,omitempty"`

	// resources are namespaced manifests that are kept in each workspace, at most 200.
	// One that leaves the list is deleted, unless it is a PersistentVolumeClaim.
	// +optional
	// +listType=atomic
	Resources []runtime.RawExtension `json:"resources,omitempty"`

	// secrets names Secrets in the server's namespace that are copied into each workspace.
	// Each must have the label tenancy.tenantry.dev/shared=true.
	// +optional
	// +listType=set
	Secrets []string `json:"secrets,omitempty"`
}

// NamespaceMetadata holds labels and annotations for a namespace.
type NamespaceMetadata struct {
	// labels are set on the namespace.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	// annotations are set on the namespace.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
}

// SecretKeyReference names a key of a Secret in the server's namespace.
type SecretKeyReference struct {
	// name is the name of the Secret.
	// +required
	Name string `json:"name"`

	// key is the key in the Secret's data.
	// +required
	Key string `json:"key"`
}
