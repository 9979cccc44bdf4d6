package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SubjectKind is the kind of identity that a subject names.
// +enum
type SubjectKind string

const (
	// UserKind is a user, by the name that the cluster's authenticator gives.
	UserKind SubjectKind = "User"
	// GroupKind is everyone in a group.
	GroupKind SubjectKind = "Group"
	// ServiceAccountKind is a ServiceAccount, by namespace and name.
	ServiceAccountKind SubjectKind = "ServiceAccount"
)

// Role is a built-in role or the name of a role that a WorkspaceTemplate defines.
type Role string

// The built-in roles. Owner and creator exist on tenants only.
const (
	RoleOwner   Role = "owner"
	RoleCreator Role = "creator"
	RoleAdmin   Role = "admin"
	RoleEdit    Role = "edit"
	RoleView    Role = "view"
)

// BuiltIn reports whether the role exists without a template.
func (r Role) BuiltIn() bool {
	return r == RoleOwner || r == RoleCreator || r == RoleAdmin || r == RoleEdit || r == RoleView
}

// Subject names a user, a group or a ServiceAccount.
// +structType=atomic
type Subject struct {
	// kind is User, Group or ServiceAccount.
	// +required
	Kind SubjectKind `json:"kind"`

	// namespace is a ServiceAccount's namespace. It must be empty for the other kinds.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// name is the name of the user, group or ServiceAccount, at most 1024 bytes.
	// +required
	Name string `json:"name"`
}

// String names the subject for people. Different subjects never give the same text.
func (s Subject) String() string {
	if s.Kind == ServiceAccountKind {
		return string(s.Kind) + ":" + s.Namespace + "/" + s.Name
	}
	return string(s.Kind) + ":" + s.Name
}

// Member gives a subject a role.
type Member struct {
	// kind is User, Group or ServiceAccount.
	// +required
	Kind SubjectKind `json:"kind"`

	// namespace is a ServiceAccount's namespace. It must be empty for the other kinds.
	// +optional
	// +default=""
	Namespace string `json:"namespace,omitempty"`

	// name is the name of the user, group or ServiceAccount, at most 1024 bytes.
	// Only a platform admin may add a name that starts with "system:".
	// +required
	Name string `json:"name"`

	// role is admin, edit, view or a role that one of the templates in use defines.
	// On a Tenant it may also be owner or creator.
	// +required
	Role Role `json:"role"`

	// expires is when the role ends. The entry stays in the list. An owner cannot expire.
	// +optional
	Expires *metav1.Time `json:"expires,omitempty"`
}

// Subject is who the member is, without the role.
func (m Member) Subject() Subject {
	return Subject{Kind: m.Kind, Namespace: m.Namespace, Name: m.Name}
}

// As gives the subject a role.
func (s Subject) As(role Role) Member {
	return Member{Kind: s.Kind, Namespace: s.Namespace, Name: s.Name, Role: role}
}
