package validation

import (
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// MemberCluster checks a member cluster.
func MemberCluster(cluster *v1alpha1.MemberCluster) field.ErrorList {
	errs := apivalidation.ValidateObjectMeta(&cluster.ObjectMeta, false, apivalidation.NameIsDNSLabel, metadataPath)
	path, ref := specPath.Child("kubeconfigSecretRef"), cluster.Spec.KubeconfigSecretRef
	errs = append(errs, Invalid(path.Child("name"), ref.Name, validation.IsDNS1123Subdomain(ref.Name))...)
	return append(errs, Invalid(path.Child("key"), ref.Key, validation.IsConfigMapKey(ref.Key))...)
}

// AllowedClusters checks the clusters that a tenant may use.
func AllowedClusters(tenant *v1alpha1.Tenant) field.ErrorList {
	return Names(specPath.Child("allowedClusters"), tenant.Spec.AllowedClusters, validation.IsDNS1123Label)
}
