package keystone

import (
	"context"
	"strings"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/registry"
	"github.com/tenantry/tenantry/pkg/registry/contents"
)

// Check is a registry.Check of spec.keystone. It does not ask Keystone, so tenants can be written while that is down.
func (c *Tenants) Check(_ context.Context, w *registry.Write[*v1alpha1.Tenant]) error {
	w.Errors = append(w.Errors, validation.Keystone(w.New)...)
	var before []v1alpha1.Member
	if !w.Creating() {
		before = rolesOf(w.Old)
	}
	for _, err := range contents.CheckRoles(c.Catalog, w.New.UsableTemplates(), rolesOf(w.New), before, v1alpha1.RoleOwner, v1alpha1.RoleCreator) {
		err.Field = strings.Replace(err.Field, "spec.members", "spec.keystone.users", 1)
		w.Errors = append(w.Errors, err)
	}
	return nil
}

func rolesOf(tenant *v1alpha1.Tenant) []v1alpha1.Member {
	var members []v1alpha1.Member
	for _, user := range tenant.KeystoneUsers() {
		members = append(members, v1alpha1.Member{Role: user.Role})
	}
	return members
}
