package validation

import (
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/identity/aws/iam"
)

// IdentityMapping checks a mapping.
func IdentityMapping(mapping *v1alpha1.IdentityMapping) field.ErrorList {
	errs := apivalidation.ValidateObjectMeta(&mapping.ObjectMeta, false, apivalidation.NameIsDNSSubdomain, metadataPath)
	if err := awsPrincipal(specPath.Child("aws"), mapping.Spec.AWS); err != nil {
		errs = append(errs, err)
	}
	errs = append(errs, mappedName(specPath.Child("username"), mapping.Spec.Username)...)
	return append(errs, Each(specPath.Child("groups"), mapping.Spec.Groups, MaxListItems, func(name string) string { return name }, mappedName)...)
}

func awsPrincipal(path *field.Path, principal v1alpha1.AWSPrincipal) *field.Error {
	switch _, err := iam.Mapped(principal); {
	case principal.ARN == "" && principal.SSO == nil:
		return field.Required(path, "set arn or sso")
	case principal.ARN != "" && principal.SSO != nil:
		return field.Forbidden(path, "set arn or sso, not both")
	case len(principal.ARN) > iam.MaxARNBytes:
		return field.TooLong(path.Child("arn"), "", iam.MaxARNBytes)
	case err == nil:
		return nil
	case principal.SSO != nil:
		return field.Invalid(path.Child("sso"), field.OmitValueType{}, err.Error())
	default:
		return field.Invalid(path.Child("arn"), principal.ARN, err.Error())
	}
}

func mappedName(path *field.Path, name string) field.ErrorList {
	if name == "" {
		return field.ErrorList{field.Required(path, "")}
	}
	errs := Text(path, name, MaxSubjectBytes)
	sample := iam.Session{AccountID: "x", AccessKeyID: "x", Name: "x"}
	if len(errs) == 0 && !iam.Fixed(sample.Expand(name)) {
		errs = append(errs, field.Invalid(path, name, "the only placeholders are {{AccountID}}, {{AccessKeyID}}, {{SessionName}} and {{SessionNameRaw}}"))
	}
	return errs
}
