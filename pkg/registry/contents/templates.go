package contents

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/catalog"
	"github.com/tenantry/tenantry/pkg/store"
)

// StartUsing orders a write with the deletion of each template that it starts to use.
func StartUsing(ctx context.Context, txn *store.Txn, templates, before []string) error {
	for _, name := range templates[:min(len(templates), validation.MaxTemplates)] {
		if !slices.Contains(before, name) {
			if err := txn.Lock(ctx, catalog.TemplateLock(name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// CheckRoles refuses a role that is new to the members and that none of the templates defines.
// While one of them is missing, as when a GitOps tool applies it later, any role passes.
func CheckRoles(c *catalog.Catalog, templates []string, members, before []v1alpha1.Member, also ...v1alpha1.Role) field.ErrorList {
	if len(members) > validation.MaxMembers {
		return nil
	}
	known := slices.Concat(also, []v1alpha1.Role{v1alpha1.RoleAdmin, v1alpha1.RoleEdit, v1alpha1.RoleView})
	for _, name := range templates {
		template := c.Templates.Get(name)
		if template == nil {
			return nil
		}
		for _, role := range template.Spec.Roles {
			known = append(known, role.Name)
		}
	}
	var errs field.ErrorList
	for i, member := range members {
		sameRole := func(other v1alpha1.Member) bool { return other.Role == member.Role }
		if member.Role != "" && !member.Role.BuiltIn() && !slices.Contains(known, member.Role) && !slices.ContainsFunc(before, sameRole) {
			errs = append(errs, field.NotSupported(field.NewPath("spec", "members").Index(i).Child("role"), member.Role, known))
		}
	}
	return errs
}
