package validation

import (
	"fmt"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/parameters"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// WorkspaceTemplate checks a template.
func WorkspaceTemplate(template *v1alpha1.WorkspaceTemplate) field.ErrorList {
	spec := &template.Spec
	errs := apivalidation.ValidateObjectMeta(&template.ObjectMeta, false, apivalidation.NameIsDNSLabel, metadataPath)
	errs = append(errs, Each(specPath.Child("parameters"), spec.Parameters, MaxListItems,
		func(parameter v1alpha1.Parameter) string { return parameter.Name }, parameter)...)
	errs = append(errs, Each(specPath.Child("roles"), spec.Roles, MaxListItems,
		func(role v1alpha1.TemplateRole) v1alpha1.Role { return role.Name }, templateRole)...)
	return append(errs, contents(&spec.Contents, SampleValues(spec.Parameters))...)
}

func parameter(path *field.Path, parameter v1alpha1.Parameter) field.ErrorList {
	errs := Invalid(path.Child("name"), parameter.Name, validation.IsCIdentifier(parameter.Name))
	if _, taken := parameters.BuiltIn("", "")[parameter.Name]; taken {
		errs = append(errs, field.Invalid(path.Child("name"), parameter.Name, "is built in"))
	}
	if len(parameter.Pattern) > MaxValueBytes {
		return append(errs, field.TooLong(path.Child("pattern"), "", MaxValueBytes))
	}
	if _, err := parameters.Compile(parameter.Pattern); err != nil {
		return append(errs, field.Invalid(path.Child("pattern"), parameter.Pattern, err.Error()))
	}
	if parameter.Default != nil && !parameters.Matches(parameter.Pattern, *parameter.Default) {
		errs = append(errs, field.Invalid(path.Child("default"), *parameter.Default, fmt.Sprintf("must match the pattern %q", parameter.Pattern)))
	}
	return errs
}

func templateRole(path *field.Path, role v1alpha1.TemplateRole) field.ErrorList {
	name := string(role.Name)
	errs := Invalid(path.Child("name"), name, validation.IsDNS1123Label(name))
	if role.Name.BuiltIn() || name == "manager" || strings.HasPrefix(name, ReservedNamePrefix) {
		errs = append(errs, field.Invalid(path.Child("name"), name, "is the name of a built-in role"))
	}
	if len(role.Rules) > MaxListItems {
		errs = append(errs, field.TooMany(path.Child("rules"), len(role.Rules), MaxListItems))
	}
	return errs
}
