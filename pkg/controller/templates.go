package controller

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/client-go/tools/record"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/catalog"
	"github.com/tenantry/tenantry/pkg/status"
	"github.com/tenantry/tenantry/pkg/worker"
)

// Templates keeps the status of WorkspaceTemplates.
type Templates struct {
	Catalog  *catalog.Catalog
	Recorder record.EventRecorder
	Loop     worker.Loop
}

// Connect subscribes the controller to everything that its work depends on.
func (c *Templates) Connect() {
	cat := c.Catalog
	c.Loop.Name, c.Loop.Workers, c.Loop.All, c.Loop.Reconcile = "workspacetemplates", 1, cat.Templates.Names, c.reconcile
	recount := func(names ...string) {
		for _, name := range names {
			if template := cat.Templates.Get(name); template != nil {
				c.Loop.AddAfter(name, batchDelay(template))
			}
		}
	}
	cat.Templates.OnChange(func(_, current *v1alpha1.WorkspaceTemplate) {
		if current != nil && current.Status.ObservedGeneration != current.Generation {
			c.Loop.Add(current.Name)
		}
	})
	cat.Tenants.OnChange(func(old, current *v1alpha1.Tenant) {
		if old != nil && current != nil && old.Generation != current.Generation {
			recount(old.RequiredTemplates()...)
		}
	})
	cat.Workspaces.OnChange(func(old, current *v1alpha1.Workspace) {
		recount(slices.Concat(cmp.Or(old, current).ChosenTemplates(), cmp.Or(current, old).ChosenTemplates())...)
		if tenant := cat.Tenants.Get(cmp.Or(current, old).Spec.Tenant); tenant != nil {
			recount(tenant.RequiredTemplates()...)
		}
	})
}

func (c *Templates) reconcile(ctx context.Context, name string) (time.Duration, error) {
	template := c.Catalog.Templates.Get(name)
	if template == nil {
		return 0, nil
	}
	progress := rolloutOf(template, c.Catalog.WorkspacesUsing(name))
	_, err := status.Update(ctx, c.Catalog.Templates, c.Recorder, template, func(latest *v1alpha1.WorkspaceTemplate) {
		latest.Status.Workspaces, latest.Status.UpdatedWorkspaces = progress.total, progress.updated
		status.Set(latest, template.Generation, progress.condition(nil))
	})
	return 0, worker.IgnoreGone(err)
}
