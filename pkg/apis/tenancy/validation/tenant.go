package validation

import (
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// Tenant checks a tenant.
func Tenant(tenant *v1alpha1.Tenant) field.ErrorList {
	spec := &tenant.Spec
	errs := apivalidation.ValidateObjectMeta(&tenant.ObjectMeta, false, apivalidation.NameIsDNSLabel, metadataPath)
	errs = append(errs, Text(specPath.Child("displayName"), spec.DisplayName, MaxTextBytes)...)
	errs = append(errs, members(spec.Members, func(path *field.Path, member v1alpha1.Member) *field.Error {
		if member.Role == v1alpha1.RoleOwner && member.Expires != nil {
			return field.Forbidden(path.Child("expires"), "an owner cannot expire")
		}
		return nil
	})...)
	if spec.MaxWorkspaces != nil {
		errs = append(errs, apivalidation.ValidateNonnegativeField(int64(*spec.MaxWorkspaces), specPath.Child("maxWorkspaces"))...)
	}
	if spec.Cordon != nil {
		errs = append(errs, Text(specPath.Child("cordon", "reason"), spec.Cordon.Reason, MaxTextBytes)...)
	}
	if spec.Templates != nil {
		if count := len(spec.Templates.Required); count > MaxTemplates {
			errs = append(errs, field.TooMany(specPath.Child("templates", "required"), count, MaxTemplates))
		}
		errs = append(errs, Names(specPath.Child("templates", "required"), spec.Templates.Required, validation.IsDNS1123Label)...)
		errs = append(errs, Names(specPath.Child("templates", "allowed"), spec.Templates.Allowed, validation.IsDNS1123Label)...)
	}
	errs = append(errs, contents(&spec.Contents, SampleValues(nil))...)
	return append(errs, policy(specPath.Child("policy"), &spec.Policy)...)
}
