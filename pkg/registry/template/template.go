// Package template holds what is particular to serving WorkspaceTemplates.
package template

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/catalog"
	"github.com/tenantry/tenantry/pkg/registry"
	"github.com/tenantry/tenantry/pkg/registry/contents"
	"github.com/tenantry/tenantry/pkg/status"
)

type write = registry.Write[*v1alpha1.WorkspaceTemplate]

// Registry is what serving WorkspaceTemplates depends on.
type Registry struct {
	Catalog  *catalog.Catalog
	Contents *contents.Checker
}

// Kind describes WorkspaceTemplates.
func (r *Registry) Kind() *registry.Kind[*v1alpha1.WorkspaceTemplate] {
	return &registry.Kind[*v1alpha1.WorkspaceTemplate]{
		Table: r.Catalog.Templates, Name: "WorkspaceTemplate", ShortNames: []string{"wst"},
		Columns: []registry.Column[*v1alpha1.WorkspaceTemplate]{
			{Name: "Parameters", Description: "What a workspace may set.", Cell: func(_ access.Caller, template *v1alpha1.WorkspaceTemplate) string {
				var names []string
				for _, parameter := range template.Spec.Parameters {
					names = append(names, parameter.Name)
				}
				return strings.Join(names, ",")
			}},
			{Name: "Updated", Description: "Workspaces that the current spec has reached, of all that use it.", Cell: func(_ access.Caller, template *v1alpha1.WorkspaceTemplate) string {
				return fmt.Sprintf("%d/%d", template.Status.UpdatedWorkspaces, template.Status.Workspaces)
			}},
		},
		Prepare: func(_ context.Context, w *write) error {
			contents.Normalize(&w.New.Spec.Contents)
			return nil
		},
		Validate: func(template, _ *v1alpha1.WorkspaceTemplate) field.ErrorList {
			return validation.WorkspaceTemplate(template)
		},
		Checks:       []registry.Check[*v1alpha1.WorkspaceTemplate]{r.checkContents},
		DeleteChecks: []registry.Check[*v1alpha1.WorkspaceTemplate]{r.checkUnused},
	}
}

func (r *Registry) checkContents(ctx context.Context, w *write) (err error) {
	var old contents.Source
	if !w.Creating() {
		old = w.Old.Spec
	}
	w.Errors, err = r.Contents.Check(ctx, w.New.Spec, old, w.Errors)
	return err
}

func (r *Registry) checkUnused(ctx context.Context, w *write) error {
	if err := w.Txn.Lock(ctx, catalog.TemplateLock(w.Old.Name)); err != nil {
		return err
	}
	var users []string
	for _, tenant := range r.Catalog.TenantsRequiring(w.Old.Name) {
		if tenant.DeletionTimestamp == nil {
			users = append(users, "tenant "+tenant.Name)
		}
	}
	for _, workspace := range r.Catalog.WorkspacesChoosing(w.Old.Name) {
		if workspace.DeletionTimestamp == nil {
			users = append(users, "workspace "+workspace.Name)
		}
	}
	if len(users) > 0 {
		return w.Conflict("it is in use by " + status.Names(users))
	}
	return nil
}
