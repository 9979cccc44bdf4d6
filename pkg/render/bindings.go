package render

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
)

// BindingName is the name of the RoleBinding for a role.
func BindingName(role v1alpha1.Role) string { return validation.ReservedNamePrefix + string(role) }

// IsMemberBinding reports whether a RoleBinding has a name that BindingName gives.
func IsMemberBinding(name string) bool { return strings.HasPrefix(name, validation.ReservedNamePrefix) }

// addBindings adds one RoleBinding for each role that someone holds and that exists in this workspace.
func addBindings(in Input, templateRoles sets.Set[v1alpha1.Role], plan *Plan) {
	holders := map[v1alpha1.Role][]rbacv1.Subject{}
	for _, member := range slices.Concat(access.TenantGrants(in.Tenant), access.WorkspaceGrants(in.Workspace, access.Barred(in.Tenant))) {
		role := member.Role
		if role == v1alpha1.RoleOwner || role == access.RoleManager {
			role = v1alpha1.RoleAdmin
		}
		subject := rbacv1.Subject{Kind: string(member.Kind), Namespace: member.Namespace, Name: member.Name}
		if member.Kind != v1alpha1.ServiceAccountKind {
			subject.APIGroup = rbacv1.GroupName
		} else if in.Cluster != "" && member.Namespace != in.Workspace.Name {
			// On a member cluster, the namespace of that name may be anyone's.
			continue
		}
		holders[role] = append(holders[role], subject)
	}
	delete(holders, v1alpha1.RoleCreator)

	for _, role := range slices.Sorted(maps.Keys(holders)) {
		roleRef := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: string(role)}
		if !role.BuiltIn() {
			if !templateRoles.Has(role) {
				continue
			}
			roleRef.Kind = roleKind.Kind
		}
		subjects := holders[role]
		slices.SortFunc(subjects, func(a, b rbacv1.Subject) int {
			return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
		plan.Add("the members", Manifest(RoleBindingKind, &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: BindingName(role)}, RoleRef: roleRef, Subjects: slices.Compact(subjects),
		}))
	}
}
