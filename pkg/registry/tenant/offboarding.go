package tenant

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/warning"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/status"
)

// warnOfHandMadeBindings says where a removed member still has access that is not Tenantry's to take.
func (r *Registry) warnOfHandMadeBindings(ctx context.Context, w *write, stored *v1alpha1.Tenant) *v1alpha1.Tenant {
	gone := departed(w)
	if len(gone) == 0 {
		return stored
	}
	wanted := sets.New(gone...)
	found := map[v1alpha1.Subject][]string{}
	for _, workspace := range r.Catalog.WorkspacesOfTenant(stored.Name) {
		for _, binding := range r.Host.HandMadeBindings(workspace.Name) {
			for _, named := range binding.Subjects {
				if subject := access.FromRBAC(named, binding.Namespace); wanted.Has(subject) && workspace.Status.NamespaceUID != "" {
					found[subject] = append(found[subject], fmt.Sprintf("%q", binding.Namespace+"/"+binding.Name))
				}
			}
		}
	}
	for _, subject := range gone {
		if bindings := found[subject]; len(bindings) > 0 {
			warning.AddWarning(ctx, "", fmt.Sprintf("%q still has access through RoleBindings that were made by hand: %s", subject, status.Names(bindings)))
		}
	}
	return stored
}
