package capsule

import (
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

const namespaceDeleter = "capsule-namespace-deleter"

func (t *translation) access() {
	spec := &t.from.Spec
	for i, owner := range spec.Owners {
		t.owner(index("spec.owners", i), owner)
	}
	for i, binding := range spec.AdditionalRoleBindings {
		t.binding(index("spec.additionalRoleBindings", i), binding)
	}
	for i, resolved := range t.status.Owners {
		declared := slices.ContainsFunc(spec.Owners, func(o owner) bool { return o.Kind == resolved.Kind && o.Name == resolved.Name })
		t.reportIf(!declared, Stricter, index("status.owners", i), fmt.Sprintf("%s %q is an owner only by promotion or configuration; add it to spec.members if it should stay", resolved.Kind, resolved.Name))
	}
	t.reportIf(spec.Permissions.MatchOwners.set, Stricter, "spec.permissions.matchOwners", "owners cannot be selected by label; add them to spec.members")
	t.reportIf(spec.Permissions.AllowOwnerPromotion, Note, "spec.permissions.allowOwnerPromotion", "labels promote nobody; an owner adds a ServiceAccount to spec.members instead")
}

func (t *translation) owner(field string, owner owner) {
	subject := rbacv1.Subject{Kind: string(owner.Kind), Name: owner.Name}
	if owner.Kind == v1alpha1.ServiceAccountKind {
		parts := strings.Split(owner.Name, ":")
		if len(parts) < 2 {
			t.fail(field+".name", "must have the form system:serviceaccount:NAMESPACE:NAME")
			return
		}
		subject.Namespace, subject.Name = parts[len(parts)-2], parts[len(parts)-1]
	}
	t.reportIf(owner.ProxySettings.set, Stricter, field+".proxySettings", "there is no proxy; grant access to cluster-scoped kinds with a ClusterRoleBinding")
	t.bindingMetadata(field, owner.bindingMetadata)

	roles := []string{"admin", namespaceDeleter}
	if owner.ClusterRoles != nil {
		roles = *owner.ClusterRoles
	}
	// A Tenantry owner is admin everywhere and deletes workspaces, so whoever lacked either right cannot be one.
	full := slices.Contains(roles, "cluster-admin") || slices.Contains(roles, "admin") && slices.Contains(roles, namespaceDeleter)
	if full {
		t.member(subject, v1alpha1.RoleOwner)
	} else {
		t.report(Stricter, field+".clusterRoles", "lacks admin or "+namespaceDeleter+", so it keeps its roles but is no owner, and creates no workspaces")
	}
	for _, role := range roles {
		if role != namespaceDeleter && (!full || role != "admin") {
			t.grant(role, []rbacv1.Subject{subject})
		}
	}
}

func (t *translation) binding(field string, binding binding) {
	if binding.ClusterRoleName == "" {
		t.fail(field+".clusterRoleName", "is required")
	}
	if strings.Contains(fmt.Sprint(binding.ClusterRoleName, binding.Subjects), "{{") {
		t.report(Stricter, field, "is left out, since templates are not translated; write it as a RoleBinding in spec.resources, with ${tenant} and ${workspace}")
		return
	}
	t.bindingMetadata(field, binding.bindingMetadata)
	t.grant(binding.ClusterRoleName, binding.Subjects)
}

func (t *translation) bindingMetadata(field string, metadata bindingMetadata) {
	const message = "are not put on Tenantry's RoleBindings"
	t.reportIf(metadata.Labels.set, Note, field+".labels", message)
	t.reportIf(metadata.Annotations.set, Note, field+".annotations", message)
}

// grant makes members where it can, and a RoleBinding for the rest.
func (t *translation) grant(clusterRole string, subjects []rbacv1.Subject) {
	role := v1alpha1.Role(clusterRole)
	builtIn := role == v1alpha1.RoleAdmin || role == v1alpha1.RoleEdit || role == v1alpha1.RoleView
	var rest []rbacv1.Subject
	for _, subject := range subjects {
		// With no namespace, a ServiceAccount is a different one in each workspace.
		if builtIn && (subject.Kind != rbacv1.ServiceAccountKind || subject.Namespace != "") {
			t.member(subject, role)
		} else {
			rest = append(rest, subject)
		}
	}
	if len(rest) == 0 {
		return
	}
	t.keep(&rbacv1.RoleBinding{RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: clusterRole}, Subjects: rest},
		rbacv1.SchemeGroupVersion.WithKind("RoleBinding"), fmt.Sprintf("imported-%d", len(t.to.Resources)))
}

func (t *translation) member(subject rbacv1.Subject, role v1alpha1.Role) {
	member := v1alpha1.Member{Kind: v1alpha1.SubjectKind(subject.Kind), Name: subject.Name, Role: role}
	if member.Kind == v1alpha1.ServiceAccountKind {
		member.Namespace = subject.Namespace
	}
	if !slices.Contains(t.to.Members, member) {
		t.to.Members = append(t.to.Members, member)
	}
}
