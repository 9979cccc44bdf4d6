// Package access decides who may see and change tenants and workspaces.
package access

import (
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// Caller is an authenticated user, as the subjects that can name it.
type Caller struct {
	// Self is the caller's own identity: a ServiceAccount or a User.
	Self     v1alpha1.Subject
	Subjects sets.Set[v1alpha1.Subject]
}

// NewCaller matches subjects as RBAC does.
func NewCaller(info user.Info) Caller {
	asUser := v1alpha1.Subject{Kind: v1alpha1.UserKind, Name: info.GetName()}
	caller := Caller{Self: Canonical(asUser), Subjects: make(sets.Set[v1alpha1.Subject], len(info.GetGroups())+2)}
	caller.Subjects.Insert(asUser, caller.Self)
	for _, group := range info.GetGroups() {
		caller.Subjects.Insert(v1alpha1.Subject{Kind: v1alpha1.GroupKind, Name: group})
	}
	return caller
}

// Canonical turns a User that is a ServiceAccount's user name into that ServiceAccount.
func Canonical(subject v1alpha1.Subject) v1alpha1.Subject {
	if subject.Kind == v1alpha1.UserKind && strings.HasPrefix(subject.Name, serviceaccount.ServiceAccountUsernamePrefix) {
		if namespace, name, err := serviceaccount.SplitUsername(subject.Name); err == nil {
			return v1alpha1.Subject{Kind: v1alpha1.ServiceAccountKind, Namespace: namespace, Name: name}
		}
	}
	return subject
}

// FromRBAC reads a subject of a binding in the given namespace, which is empty for a ClusterRoleBinding.
func FromRBAC(subject rbacv1.Subject, namespace string) v1alpha1.Subject {
	if subject.Kind == rbacv1.ServiceAccountKind && subject.Namespace == "" {
		subject.Namespace = namespace
	}
	return Canonical(v1alpha1.Subject{Kind: v1alpha1.SubjectKind(subject.Kind), Namespace: subject.Namespace, Name: subject.Name})
}

// HomeNamespace is the namespace whose admins can act as the subject, or "" if there is none.
func HomeNamespace(subject v1alpha1.Subject) string {
	if namespace, found := strings.CutPrefix(subject.Name, serviceaccount.ServiceAccountGroupPrefix); found && subject.Kind == v1alpha1.GroupKind {
		return namespace
	}
	return Canonical(subject).Namespace
}
