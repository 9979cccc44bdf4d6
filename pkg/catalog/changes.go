package catalog

import (
	"cmp"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// OnInputChange adds a handler that is told the name of a workspace when its spec, or anything else it is rendered from,
// changes, and when it comes, goes or starts to be deleted.
// The handler must not block, and must be added before the store runs.
func (c *Catalog) OnInputChange(handler func(workspace string)) {
	c.inputHandlers = append(c.inputHandlers, handler)
}

// InputChanged calls those handlers.
func (c *Catalog) InputChanged(workspaces ...*v1alpha1.Workspace) {
	for _, workspace := range workspaces {
		for _, handler := range c.inputHandlers {
			handler(workspace.Name)
		}
	}
}

func (c *Catalog) watchInputs() {
	c.Workspaces.OnChange(func(old, current *v1alpha1.Workspace) {
		if old == nil || current == nil || old.UID != current.UID || old.Generation != current.Generation {
			c.InputChanged(cmp.Or(current, old))
		}
	})
	c.Tenants.OnChange(func(old, current *v1alpha1.Tenant) {
		if old == nil || current == nil || !access.SameGrants(old, current) {
			c.InputChanged(c.WorkspacesOfTenant(cmp.Or(current, old).Name)...)
		}
	})
	c.Templates.OnChange(func(old, current *v1alpha1.WorkspaceTemplate) {
		if old == nil || current == nil || old.UID != current.UID || old.Generation != current.Generation {
			c.InputChanged(c.WorkspacesUsing(cmp.Or(current, old).Name)...)
		}
	})
}

// TenantOf returns the name of a workspace's tenant, or "" if there is no such workspace.
func (c *Catalog) TenantOf(workspace string) string {
	if found := c.Workspaces.Get(workspace); found != nil {
		return found.Spec.Tenant
	}
	return ""
}
