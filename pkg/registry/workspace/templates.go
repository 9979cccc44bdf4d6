package workspace

import (
	"context"
	"fmt"
	"slices"

	apiequality "k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/parameters"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/registry/contents"
)

// stored returns the spec before the write, which is empty on a create. What it already says is not checked again,
// so that a tenant's tightened rules never block an unrelated change such as a revocation.
func stored(w *write) *v1alpha1.Workspace {
	if w.Creating() {
		return &v1alpha1.Workspace{}
	}
	return w.Old
}

func (r *Registry) checkTemplates(ctx context.Context, w *write) error {
	old := stored(w)
	if err := contents.StartUsing(ctx, w.Txn, w.New.ChosenTemplates(), old.ChosenTemplates()); err != nil {
		return err
	}
	tenant := r.Catalog.Tenants.Get(w.New.Spec.Tenant)
	if tenant == nil {
		return nil
	}
	inUse := slices.Concat(tenant.RequiredTemplates(), w.New.ChosenTemplates())
	w.Errors = append(w.Errors, contents.CheckRoles(r.Catalog, inUse, w.New.Spec.Members, old.Spec.Members)...)

	var allowed []string
	if tenant.Spec.Templates != nil {
		allowed = tenant.Spec.Templates.Allowed
	}
	for i, reference := range w.New.Spec.Templates {
		path := specPath.Child("templates").Index(i)
		template := r.Catalog.Templates.Get(reference.Name)
		switch {
		case slices.ContainsFunc(old.Spec.Templates, func(was v1alpha1.TemplateReference) bool { return apiequality.Semantic.DeepEqual(was, reference) }):
		case !slices.Contains(tenant.UsableTemplates(), reference.Name):
			w.Errors = append(w.Errors, field.Invalid(path.Child("name"), reference.Name, fmt.Sprintf("tenant %q allows only the templates %q", tenant.Name, allowed)))
		case !slices.Contains(allowed, reference.Name) && len(reference.Parameters) > 0:
			w.Errors = append(w.Errors, field.Forbidden(path.Child("parameters"), fmt.Sprintf("tenant %q requires this template with its defaults", tenant.Name)))
		case template != nil:
			path = path.Child("parameters")
			values, errs := parameters.BuiltIn(tenant.Name, w.New.Name).With(path, template.Spec.Parameters, reference.Parameters)
			if len(errs) == 0 && len(w.Errors) == 0 {
				errs = r.Contents.CheckValues(ctx, path, template, values, reference.Parameters)
			}
			w.Errors = append(w.Errors, errs...)
		}
	}
	return nil
}

func (r *Registry) checkNamespaceMetadata(_ context.Context, w *write) error {
	tenant := r.Catalog.Tenants.Get(w.New.Spec.Tenant)
	metadata := w.New.Spec.NamespaceMetadata
	if tenant == nil || apiequality.Semantic.DeepEqual(metadata, stored(w).Spec.NamespaceMetadata) {
		return nil
	}
	allowed := tenant.Spec.Policy.AllowedNamespaceMetadata
	for _, key := range metadata.Keys() {
		if !slices.Contains(allowed, key) {
			w.Errors = append(w.Errors, field.Invalid(specPath.Child("namespaceMetadata"), key,
				fmt.Sprintf("tenant %q allows only the keys %q (spec.policy.allowedNamespaceMetadata)", tenant.Name, allowed)))
		}
	}
	return nil
}
