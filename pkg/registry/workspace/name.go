package workspace

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/warning"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/catalog"
	"github.com/tenantry/tenantry/pkg/provision"
)

var namePath = field.NewPath("metadata", "name")

func (r *Registry) checkName(ctx context.Context, w *write) error {
	name, spec := w.New.Name, &w.New.Spec
	if !w.Creating() || len(validation.IsDNS1123Label(name)) > 0 {
		return nil
	}
	if spec.Tenant == "" {
		return r.inheritTenant(ctx, w)
	}
	// A new tenant with a longer prefix would change the answer.
	for _, prefix := range catalog.Prefixes(name) {
		w.Txn.Observe(catalog.TenantLock(prefix))
	}
	tenant, owner := r.Catalog.Tenants.Get(spec.Tenant), r.Catalog.TenantByPrefix(name)
	var problem string
	switch {
	case tenant == nil:
		return nil
	case owner == spec.Tenant || owner == "" && tenant.Spec.AllowAnyWorkspaceName:
		if r.Catalog.Workspaces.Get(name) == nil && r.trustedElsewhere(w, tenant) {
			problem = "the ServiceAccounts of a namespace of this name already hold rights elsewhere; choose another name, or ask a platform admin"
		}
	case owner != "" && (tenant.Spec.AllowAnyWorkspaceName || strings.HasPrefix(name, spec.Tenant+"-")):
		problem = "is under the prefix of another tenant" + r.suggest(spec.Tenant, name)
	default:
		problem = "needs your tenant's prefix" + r.suggest(spec.Tenant, name)
	}
	if problem != "" && !byAdmin(ctx, w) {
		w.Errors = append(w.Errors, field.Invalid(namePath, name, problem))
	}
	return nil
}

func (r *Registry) suggest(tenant, name string) string {
	rest := strings.TrimPrefix(name, tenant+"-")
	for _, candidate := range []string{tenant + "-" + rest, tenant + "-ws-" + rest} {
		candidate = strings.TrimRight(candidate[:min(len(candidate), validation.DNS1123LabelMaxLength)], "-")
		if r.Catalog.TenantByPrefix(candidate) == tenant {
			return fmt.Sprintf("; try %q", candidate)
		}
	}
	return ""
}

// inheritTenant lets a platform admin take back an orphan before its tenant exists again.
func (r *Registry) inheritTenant(ctx context.Context, w *write) error {
	if namespace := r.Host.Namespace(w.New.Name); namespace != nil && provision.OwnerOf(namespace) != "" {
		w.New.Spec.Tenant = namespace.Labels[v1alpha1.TenantLabel]
	}
	if w.New.Spec.Tenant == "" {
		w.Errors = append(w.Errors, field.Required(specPath.Child("tenant"), fmt.Sprintf("no tenant's name is a prefix of %q", w.New.Name)))
		return nil
	}
	return w.Txn.Lock(ctx, catalog.TenantLock(w.New.Spec.Tenant))
}

// trustedElsewhere reports whether whoever runs the new namespace would inherit rights that were meant for another.
// An owner gains nothing by rights in its own tenant.
func (r *Registry) trustedElsewhere(w *write, tenant *v1alpha1.Tenant) bool {
	name := w.New.Name
	owner := w.Caller.In(tenant).Roles.Has(v1alpha1.RoleOwner)
	elsewhere := func(tenantName string) bool { return !owner || tenantName != tenant.Name }
	for _, other := range r.Catalog.TenantsTrusting(name) {
		if elsewhere(other.Name) {
			return true
		}
	}
	for _, other := range r.Catalog.WorkspacesTrusting(name) {
		if elsewhere(other.Spec.Tenant) {
			return true
		}
	}
	for _, namespace := range r.Bindings.Trusting(name) {
		if other := r.Catalog.Workspaces.Get(namespace); other == nil || elsewhere(other.Spec.Tenant) {
			return true
		}
	}
	return false
}

func orphanOf(tenant string, namespace *corev1.Namespace) bool {
	return provision.OwnerOf(namespace) != "" && (tenant == "" || namespace.Labels[v1alpha1.TenantLabel] == tenant)
}

// foreignNamespace reports whether a new workspace could get its namespace only by adopting it.
func (r *Registry) foreignNamespace(workspace *v1alpha1.Workspace) bool {
	namespace := r.Host.Namespace(workspace.Name)
	return namespace != nil && namespace.DeletionTimestamp == nil && !orphanOf(workspace.Spec.Tenant, namespace)
}

// checkNamespace spares people a workspace that could never be theirs. The applier is what protects the namespace.
func (r *Registry) checkNamespace(ctx context.Context, w *write) error {
	name := w.New.Name
	namespace := r.Host.Namespace(name)
	if !w.Creating() || w.New.Spec.Adopt || namespace == nil || namespace.DeletionTimestamp != nil || r.Catalog.Workspaces.Get(name) != nil {
		return nil
	}
	switch {
	case !byAdmin(ctx, w):
		return w.Conflict(fmt.Sprintf("namespace %q already exists; choose another name, or ask a platform admin to adopt it", name))
	case orphanOf(w.New.Spec.Tenant, namespace):
		w.New.Status.PredecessorUID = provision.OwnerOf(namespace)
	default:
		warning.AddWarning(ctx, "", fmt.Sprintf("namespace %q already exists and is left alone; set spec.adopt to take it over", name))
	}
	return nil
}
