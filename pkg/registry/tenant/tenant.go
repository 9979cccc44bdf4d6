// Package tenant holds what is particular to serving Tenants.
package tenant

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/catalog"
	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/registry"
	"github.com/tenantry/tenantry/pkg/registry/contents"
	"github.com/tenantry/tenantry/pkg/status"
)

type write = registry.Write[*v1alpha1.Tenant]

// Registry is what serving Tenants depends on.
type Registry struct {
	Catalog   *catalog.Catalog
	Host      *provision.Cluster
	Contents  *contents.Checker
	Namespace string
}

// Kind describes Tenants.
func (r *Registry) Kind() *registry.Kind[*v1alpha1.Tenant] {
	return &registry.Kind[*v1alpha1.Tenant]{
		Table: r.Catalog.Tenants, Name: "Tenant", ShortNames: []string{"tn"},
		Columns: []registry.Column[*v1alpha1.Tenant]{
			{Name: "Role", Description: "Your roles in the tenant.", Cell: func(caller access.Caller, tenant *v1alpha1.Tenant) string {
				return registry.RoleCell(caller.In(tenant).Roles)
			}},
			{Name: "Workspaces", Description: "Workspaces, and their limit.", Cell: func(_ access.Caller, tenant *v1alpha1.Tenant) string {
				return fmt.Sprintf("%d/%d", len(r.Catalog.WorkspacesOfTenant(tenant.Name)), ptr.Deref(tenant.Spec.MaxWorkspaces, 0))
			}},
			{Name: "Display Name", Description: "The name for people.", Wide: true, Cell: func(_ access.Caller, tenant *v1alpha1.Tenant) string {
				return tenant.Spec.DisplayName
			}},
		},
		Scope:        scope{r.Catalog},
		Prepare:      r.prepare,
		Validate:     func(tenant, _ *v1alpha1.Tenant) field.ErrorList { return validation.Tenant(tenant) },
		Checks:       []registry.Check[*v1alpha1.Tenant]{r.checkPrefix, r.checkDefaultWorkspace, r.checkTemplates, r.checkContents},
		DeleteChecks: []registry.Check[*v1alpha1.Tenant]{r.checkEmpty},
		Committed:    []func(context.Context, *write, *v1alpha1.Tenant) *v1alpha1.Tenant{r.warnOfHandMadeBindings},
	}
}

func (r *Registry) prepare(ctx context.Context, w *write) error {
	tenant := w.New
	if !w.Deleting() {
		w.KeepFinalizer(v1alpha1.WorkspacesFinalizer)
		contents.Normalize(&tenant.Spec.Contents)
		tenant.Status.ExpiredThrough, _ = access.Expiries(tenant.Spec.Members, tenant.Status.ExpiredThrough, time.Now())
		// Stored in the same write as the removal, this outlives a crash.
		for _, subject := range departed(w) {
			if !slices.Contains(tenant.Status.Offboarding, subject) {
				tenant.Status.Offboarding = append(tenant.Status.Offboarding, subject)
			}
		}
	}
	return w.Txn.Lock(ctx, catalog.TenantLock(tenant.Name))
}

// departed returns the subjects that the write removes from the tenant altogether.
func departed(w *write) []v1alpha1.Subject {
	if w.Creating() {
		return nil
	}
	accounted := sets.New[v1alpha1.Subject]()
	for _, member := range w.New.AllMembers() {
		accounted.Insert(access.Canonical(member.Subject()))
	}
	var gone []v1alpha1.Subject
	for _, member := range w.Old.AllMembers() {
		if subject := access.Canonical(member.Subject()); !accounted.Has(subject) {
			accounted.Insert(subject)
			gone = append(gone, subject)
		}
	}
	return gone
}

func (r *Registry) checkPrefix(_ context.Context, w *write) error {
	name := w.New.Name
	if !w.Creating() || len(w.Errors) > 0 || r.Catalog.Tenants.Get(name) != nil {
		return nil
	}
	w.Txn.NoneCreated(r.Catalog.Workspaces.Resource.Resource, name)
	var covered []string
	for _, workspace := range r.Catalog.WorkspacesUnder(name) {
		for _, prefix := range catalog.Prefixes(workspace.Name) {
			if prefix == name && workspace.Spec.Tenant != name {
				covered = append(covered, fmt.Sprintf("%q of tenant %q", workspace.Name, workspace.Spec.Tenant))
			}
			if prefix == name || prefix == workspace.Spec.Tenant || r.Catalog.Tenants.Get(prefix) != nil {
				break
			}
		}
	}
	if len(covered) > 0 {
		w.Errors = append(w.Errors, field.Invalid(field.NewPath("metadata", "name"), name,
			"as a prefix it covers other tenants' workspaces, so choose another name: "+status.Names(covered)))
	}
	return nil
}

func (r *Registry) checkDefaultWorkspace(_ context.Context, w *write) error {
	if w.New.Spec.DefaultWorkspace && validation.ReservedNamespace(w.New.Name, r.Namespace) {
		w.Errors = append(w.Errors, field.Forbidden(field.NewPath("spec", "defaultWorkspace"), fmt.Sprintf("namespace %q cannot be a workspace", w.New.Name)))
	}
	return nil
}

func (r *Registry) checkTemplates(ctx context.Context, w *write) error {
	var old v1alpha1.Tenant
	if !w.Creating() {
		old = *w.Old
	}
	w.Errors = append(w.Errors, contents.CheckRoles(r.Catalog, w.New.UsableTemplates(), w.New.Spec.Members, old.Spec.Members,
		v1alpha1.RoleOwner, v1alpha1.RoleCreator)...)
	return contents.StartUsing(ctx, w.Txn, w.New.RequiredTemplates(), old.RequiredTemplates())
}

func (r *Registry) checkContents(ctx context.Context, w *write) (err error) {
	var old contents.Source
	if !w.Creating() {
		old.Contents = w.Old.Spec.Contents
	}
	w.Errors, err = r.Contents.Check(ctx, contents.Source{Contents: w.New.Spec.Contents}, old, w.Errors)
	return err
}

func (r *Registry) checkEmpty(_ context.Context, w *write) error {
	var live []string
	for _, workspace := range r.Catalog.WorkspacesOfTenant(w.Old.Name) {
		if workspace.DeletionTimestamp == nil {
			live = append(live, workspace.Name)
		}
	}
	if len(live) > 0 {
		return w.Conflict("it still has workspaces; delete them first: " + status.Names(live))
	}
	return nil
}
