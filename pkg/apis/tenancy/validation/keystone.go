package validation

import (
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

const maxKeystoneNameBytes = 255

var keystoneIDPattern = regexp.MustCompile(`^[\w-]{0,64}$`)

// Keystone checks a tenant's spec.keystone.
func Keystone(tenant *v1alpha1.Tenant) field.ErrorList {
	spec, path := tenant.Spec.Keystone, specPath.Child("keystone")
	if spec == nil {
		return nil
	}
	errs := keystoneName(path.Child("domain"), spec.Domain)
	if recorded := tenant.Status.Keystone; recorded != nil && recorded.Domain != spec.Domain {
		errs = append(errs, field.Forbidden(path.Child("domain"), fmt.Sprintf("it must stay %q while the tenant has a project or users there", recorded.Domain)))
	}
	if !keystoneIDPattern.MatchString(spec.ProjectID) {
		errs = append(errs, field.Invalid(path.Child("projectID"), field.OmitValueType{}, `must be the project's ID: up to 64 letters, digits, "-" and "_"`))
	}
	// Whether Keystone tells cases apart depends on its database.
	key := func(user v1alpha1.KeystoneUser) string { return strings.ToLower(user.Name) }
	return append(errs, Each(path.Child("users"), spec.Users, MaxListItems, key, keystoneUser)...)
}

func keystoneUser(path *field.Path, user v1alpha1.KeystoneUser) field.ErrorList {
	errs := keystoneName(path.Child("name"), user.Name)
	secret, secretPath := user.PasswordSecretRef, path.Child("passwordSecretRef")
	errs = append(errs, Invalid(secretPath.Child("name"), secret.Name, validation.IsDNS1123Subdomain(secret.Name))...)
	errs = append(errs, Invalid(secretPath.Child("key"), secret.Key, validation.IsConfigMapKey(secret.Key))...)
	if user.Role == "" {
		errs = append(errs, field.Required(path.Child("role"), "for example owner, edit or view"))
	}
	return errs
}

func keystoneName(path *field.Path, name string) field.ErrorList {
	errs := Text(path, name, maxKeystoneNameBytes)
	switch {
	case name == "":
		errs = append(errs, field.Required(path, ""))
	case len(errs) == 0 && strings.TrimSpace(name) != name:
		errs = append(errs, field.Invalid(path, name, "must not start or end with a space"))
	}
	return errs
}
