// +k8s:deepcopy-gen=package
// +k8s:defaulter-gen=TypeMeta
// +k8s:openapi-gen=true
// +k8s:openapi-model-package=dev.tenantry.tenancy.v1alpha1
// +groupName=tenancy.tenantry.dev

// Package v1alpha1 holds the types of the tenancy.tenantry.dev API group.
package v1alpha1
