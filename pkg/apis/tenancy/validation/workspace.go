package validation

import (
	"maps"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// ReservedNamespace reports whether a namespace belongs to the cluster or the server, and so can never be a workspace.
func ReservedNamespace(name, serverNamespace string) bool {
	return name == metav1.NamespaceDefault || name == serverNamespace || strings.HasPrefix(name, "kube-")
}

// Workspace checks a workspace. old is nil on a create.
func Workspace(workspace, old *v1alpha1.Workspace, serverNamespace string) field.ErrorList {
	spec := &workspace.Spec
	errs := apivalidation.ValidateObjectMeta(&workspace.ObjectMeta, false, apivalidation.ValidateNamespaceName, metadataPath)
	if old != nil {
		errs = append(errs, apivalidation.ValidateImmutableField(spec.Tenant, old.Spec.Tenant, specPath.Child("tenant"))...)
	} else if ReservedNamespace(workspace.Name, serverNamespace) {
		errs = append(errs, field.Invalid(metadataPath.Child("name"), workspace.Name, "the namespaces default, kube-* and Tenantry's own cannot be workspaces"))
	}
	if spec.Tenant != "" {
		errs = append(errs, Invalid(specPath.Child("tenant"), spec.Tenant, validation.IsDNS1123Label(spec.Tenant))...)
	}
	if spec.Manager != nil {
		errs = append(errs, subject(specPath.Child("manager"), *spec.Manager)...)
	}
	errs = append(errs, members(spec.Members, func(path *field.Path, member v1alpha1.Member) *field.Error {
		if member.Role == v1alpha1.RoleOwner || member.Role == v1alpha1.RoleCreator {
			return field.Invalid(path.Child("role"), member.Role, "is a role in a tenant; use admin, edit, view or a template's role")
		}
		return nil
	})...)
	errs = append(errs, Each(specPath.Child("templates"), spec.Templates, MaxTemplates,
		func(reference v1alpha1.TemplateReference) string { return reference.Name }, templateReference)...)
	errs = append(errs, NamespaceMetadata(specPath.Child("namespaceMetadata"), spec.NamespaceMetadata)...)
	return append(errs, OneOf(specPath.Child("deletionPolicy"), spec.DeletionPolicy,
		v1alpha1.DeletionDelete, v1alpha1.DeletionRetain, v1alpha1.DeletionRefuse)...)
}

func templateReference(path *field.Path, reference v1alpha1.TemplateReference) field.ErrorList {
	errs := Invalid(path.Child("name"), reference.Name, validation.IsDNS1123Label(reference.Name))
	if len(reference.Parameters) > MaxListItems {
		return append(errs, field.TooMany(path.Child("parameters"), len(reference.Parameters), MaxListItems))
	}
	for _, name := range slices.Sorted(maps.Keys(reference.Parameters)) {
		if len(reference.Parameters[name]) > MaxValueBytes {
			errs = append(errs, field.TooLong(path.Child("parameters").Key(name), "", MaxValueBytes))
		}
	}
	return errs
}
