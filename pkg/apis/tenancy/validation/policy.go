package validation

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

func policy(path *field.Path, policy *v1alpha1.Policy) field.ErrorList {
	errs := OneOf(path.Child("podSecurity"), policy.PodSecurity,
		v1alpha1.PodSecurityRestricted, v1alpha1.PodSecurityBaseline, v1alpha1.PodSecurityPrivileged)
	errs = append(errs, OneOf(path.Child("networkIsolation"), policy.NetworkIsolation,
		v1alpha1.IsolateTenant, v1alpha1.IsolateWorkspace, v1alpha1.IsolateNone)...)
	return append(errs, Names(path.Child("allowedNamespaceMetadata"), policy.AllowedNamespaceMetadata, namespaceKey)...)
}
