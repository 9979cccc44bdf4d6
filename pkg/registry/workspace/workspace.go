// Package workspace holds what is particular to serving Workspaces.
package workspace

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apiequality "k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/wait"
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

type write = registry.Write[*v1alpha1.Workspace]

const cacheTimeout = 10 * time.Second

var specPath = field.NewPath("spec")

// Registry is what serving Workspaces depends on.
type Registry struct {
	Catalog   *catalog.Catalog
	Host      *provision.Cluster
	Bindings  *BindingIndex
	Contents  *contents.Checker
	Namespace string
}

// Kind describes Workspaces.
func (r *Registry) Kind() *registry.Kind[*v1alpha1.Workspace] {
	tenantOf := func(workspace *v1alpha1.Workspace) string { return workspace.Spec.Tenant }
	return &registry.Kind[*v1alpha1.Workspace]{
		Table: r.Catalog.Workspaces, Name: "Workspace", ShortNames: []string{"ws"},
		Columns: []registry.Column[*v1alpha1.Workspace]{
			{Name: "Tenant", Description: "The workspace's tenant.", Cell: func(_ access.Caller, workspace *v1alpha1.Workspace) string { return tenantOf(workspace) }},
			{Name: "Role", Description: "Your roles in the workspace.", Cell: func(caller access.Caller, workspace *v1alpha1.Workspace) string {
				return registry.RoleCell(scope{r.Catalog}.Standing(caller, workspace).RolesOn(workspace))
			}},
			{Name: "Manager", Description: "Who manages the workspace.", Cell: managerCell},
		},
		Fields:  map[string]registry.Field[*v1alpha1.Workspace]{"spec.tenant": {Value: tenantOf, Index: r.Catalog.WorkspacesOfTenant}},
		Scope:   scope{r.Catalog},
		Prepare: r.prepare,
		Validate: func(workspace, old *v1alpha1.Workspace) field.ErrorList {
			return validation.Workspace(workspace, old, r.Namespace)
		},
		Checks: []registry.Check[*v1alpha1.Workspace]{
			checkExpiry, r.checkTemplates, r.checkNamespaceMetadata, r.checkName, r.checkTenant, r.checkCordon, r.checkNamespace,
		},
		DeleteChecks: []registry.Check[*v1alpha1.Workspace]{checkDeletionPolicy},
	}
}

func managerCell(_ access.Caller, workspace *v1alpha1.Workspace) string {
	switch manager := workspace.Spec.Manager; {
	case manager == nil:
		return ""
	case manager.Kind == v1alpha1.UserKind:
		return manager.Name
	default:
		return manager.String()
	}
}

func (r *Registry) prepare(ctx context.Context, w *write) error {
	if w.Deleting() {
		return w.Txn.Lock(ctx, catalog.TenantLock(w.Old.Spec.Tenant))
	}
	workspace, spec := w.New, &w.New.Spec
	w.KeepFinalizer(v1alpha1.NamespaceFinalizer)
	workspace.Status.ExpiredThrough, _ = access.Expiries(spec.Members, workspace.Status.ExpiredThrough, time.Now())
	if w.Creating() {
		return r.prepareNew(ctx, w)
	}

	old := &w.Old.Spec
	spec.Tenant, spec.Manager, spec.DeletionPolicy = cmp.Or(spec.Tenant, old.Tenant), cmp.Or(spec.Manager, old.Manager), cmp.Or(spec.DeletionPolicy, old.DeletionPolicy)
	if !ptr.Equal(spec.Manager, old.Manager) {
		access.ForgetManager(workspace)
	}
	return w.Txn.Lock(ctx, catalog.TenantLock(old.Tenant))
}

func (r *Registry) prepareNew(ctx context.Context, w *write) error {
	// Just after a start, an empty cache would pass any name.
	if err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, cacheTimeout, true, func(ctx context.Context) (bool, error) {
		return r.Bindings.Synced() && r.Host.WaitForCaches(ctx) == nil, nil
	}); err != nil {
		return apierrors.NewServiceUnavailable("Tenantry has not read the cluster's namespaces and bindings yet")
	}
	workspace, spec := w.New, &w.New.Spec
	spec.Tenant = cmp.Or(spec.Tenant, r.Catalog.TenantByPrefix(workspace.Name))
	if err := w.Txn.Lock(ctx, catalog.TenantLock(spec.Tenant)); err != nil {
		return err
	}
	if spec.DeletionPolicy == "" {
		spec.DeletionPolicy = v1alpha1.DeletionDelete
		if spec.Adopt || r.foreignNamespace(workspace) && byAdmin(ctx, w) {
			spec.DeletionPolicy = v1alpha1.DeletionRetain
		}
	}
	roles := w.Caller.In(r.Catalog.Tenants.Get(spec.Tenant)).Roles
	if spec.Manager == nil && roles.Has(v1alpha1.RoleCreator) && !roles.Has(v1alpha1.RoleOwner) {
		spec.Manager = ptr.To(w.Caller.Self)
	}
	status.Set(workspace, 0, status.Ready(status.Problemf("Provisioning", "waiting for the cluster to set up the namespace"), ""))
	return nil
}

// byAdmin is for exemptions, which a caller whom the cluster cannot vouch for goes without.
func byAdmin(ctx context.Context, w *write) bool {
	admin, _ := w.ByPlatformAdmin(ctx)
	return admin
}

func checkExpiry(_ context.Context, w *write) error {
	expires := w.New.Spec.Expires
	if expires != nil && !expires.After(time.Now()) && (w.Creating() || !expires.Equal(w.Old.Spec.Expires)) {
		w.Errors = append(w.Errors, field.Invalid(specPath.Child("expires"), expires.UTC().Format(time.RFC3339), "is in the past; to delete the workspace now, delete it"))
	}
	return nil
}

func (r *Registry) checkTenant(_ context.Context, w *write) error {
	name := w.New.Spec.Tenant
	tenant := r.Catalog.Tenants.Get(name)
	// Only a platform admin gets here without a tenant. The workspace then waits for it.
	if !w.Creating() || tenant == nil || r.Catalog.Workspaces.Get(w.New.Name) != nil {
		return nil
	}
	if tenant.DeletionTimestamp != nil {
		return w.Forbidden(fmt.Sprintf("tenant %q is being deleted", name))
	}
	if count, limit := len(r.Catalog.WorkspacesOfTenant(name)), int(ptr.Deref(tenant.Spec.MaxWorkspaces, 0)); count >= limit {
		return w.Forbidden(fmt.Sprintf("tenant %q has %d of %d workspaces; delete one, or ask a platform admin to raise spec.maxWorkspaces", name, count, limit))
	}
	return nil
}

// checkCordon lets through only changes to who has access, so that it can still be revoked.
func (r *Registry) checkCordon(ctx context.Context, w *write) error {
	tenant := r.Catalog.Tenants.Get(w.New.Spec.Tenant)
	if tenant == nil || tenant.Spec.Cordon == nil {
		return nil
	}
	if !w.Creating() {
		rest := w.New.Spec
		rest.Members, rest.Manager = w.Old.Spec.Members, w.Old.Spec.Manager
		if apiequality.Semantic.DeepEqual(rest, w.Old.Spec) {
			return nil
		}
	}
	if byAdmin(ctx, w) {
		return nil
	}
	return w.Forbidden(fmt.Sprintf("tenant %q is cordoned: %s", tenant.Name, cmp.Or(tenant.Spec.Cordon.Reason, "no reason was given")))
}

func checkDeletionPolicy(_ context.Context, w *write) error {
	switch {
	case w.Old.DeletionTimestamp != nil:
	case w.Old.Spec.DeletionPolicy == v1alpha1.DeletionRefuse:
		return w.Forbidden("its spec.deletionPolicy is Refuse; an owner of the tenant can change that to Delete")
	case w.Verb == access.Orphan || slices.Contains(w.Old.Finalizers, metav1.FinalizerOrphanDependents):
		// The garbage collector may remove its finalizer before the controller has seen it, so the spec records the choice.
		w.New.Spec.DeletionPolicy = v1alpha1.DeletionRetain
	}
	return nil
}
