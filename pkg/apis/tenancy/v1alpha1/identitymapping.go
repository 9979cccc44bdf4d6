package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +genclient
// +genclient:nonNamespaced
// +genclient:skipVerbs=deleteCollection
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// IdentityMapping maps an AWS IAM principal to a user name and groups.
type IdentityMapping struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard object metadata. The name is a DNS subdomain.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the desired state.
	// +optional
	Spec IdentityMappingSpec `json:"spec,omitempty"`

	// status is the state that Tenantry last observed.
	// +optional
	Status IdentityMappingStatus `json:"status,omitempty"`
}

// CommonStatus returns the part of status that every kind has.
func (in *IdentityMapping) CommonStatus() *CommonStatus { return &in.Status.CommonStatus }

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// IdentityMappingList is a list of IdentityMapping objects.
type IdentityMappingList struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the objects in the list.
	Items []IdentityMapping `json:"items"`
}

// IdentityMappingSpec defines a mapping.
type IdentityMappingSpec struct {
	// aws is the IAM principal that is mapped. Only one mapping may name it.
	// +required
	AWS AWSPrincipal `json:"aws"`

	// username is the name that the principal gets in the cluster. It may contain {{AccountID}}, {{AccessKeyID}},
	// {{SessionNameRaw}} and {{SessionName}}, which is the session's name with "-" for each "@".
	// It may start with "system:" only if the server allows that exact name, and never with "keystone:".
	// +required
	Username string `json:"username"`

	// groups are the groups that the principal gets in the cluster, at most 100. The rules of username apply to each.
	// +optional
	// +listType=set
	Groups []string `json:"groups,omitempty"`
}

// AWSPrincipal names an IAM principal by exactly one of its fields.
type AWSPrincipal struct {
	// arn is the ARN of a user, a role, an account root or a federated user, in any letter case.
	// An assumed role stands for its role, and a role's path is ignored.
	// +optional
	ARN string `json:"arn,omitempty"`

	// sso is an IAM Identity Center permission set. A mapping of its role's exact ARN comes first.
	// +optional
	SSO *PermissionSet `json:"sso,omitempty"`
}

// PermissionSet is an IAM Identity Center permission set in one account.
type PermissionSet struct {
	// account is the twelve-digit account ID.
	// +required
	Account string `json:"account"`

	// permissionSet is its name, without the generated suffix.
	// +required
	PermissionSet string `json:"permissionSet"`

	// partition is the AWS partition.
	// +optional
	// +default="aws"
	Partition string `json:"partition,omitempty"`
}

// IdentityMappingStatus is the observed state of a mapping.
type IdentityMappingStatus struct {
	CommonStatus `json:",inline"`

	// canonicalARN is the form in which callers are matched. It can be used as a field selector.
	// For a permission set, "*" stands for the generated suffix.
	// +optional
	CanonicalARN string `json:"canonicalARN,omitempty"`
}
