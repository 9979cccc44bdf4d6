package validation

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/parameters"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// ReservedNamePrefix starts the name of each object that Tenantry makes of its own accord.
const ReservedNamePrefix = "tenantry-"

const sample = "sample"

// SampleValues returns values with which contents can be tried out: the defaults, or else a plain word.
func SampleValues(declared []v1alpha1.Parameter) parameters.Values {
	values := parameters.BuiltIn(sample, sample+"-workspace")
	for _, parameter := range declared {
		values[parameter.Name] = sample
		if parameter.Default != nil {
			values[parameter.Name] = *parameter.Default
		}
	}
	return values
}

func contents(contents *v1alpha1.Contents, values parameters.Values) field.ErrorList {
	errs := NamespaceMetadata(specPath.Child("namespaceMetadata"), values.Metadata(contents.NamespaceMetadata))
	errs = append(errs, Names(specPath.Child("secrets"), contents.Secrets, validation.IsDNS1123Subdomain)...)
	path := specPath.Child("resources")
	if len(contents.Resources) > MaxResources {
		return append(errs, field.TooMany(path, len(contents.Resources), MaxResources))
	}
	seen := sets.New[string]()
	for i, raw := range contents.Resources {
		manifest, manifestErrs := Manifest(path.Index(i), raw)
		errs = append(errs, manifestErrs...)
		if len(manifestErrs) > 0 {
			continue
		}
		key := manifest.GroupVersionKind().GroupKind().String() + "/" + manifest.GetName()
		if seen.Has(key) {
			errs = append(errs, field.Duplicate(path.Index(i), key))
		}
		seen.Insert(key)
	}
	return errs
}

// Manifest parses and checks one item of resources.
func Manifest(path *field.Path, raw runtime.RawExtension) (*unstructured.Unstructured, field.ErrorList) {
	manifest, err := parameters.Values(nil).Manifest(raw)
	if err != nil {
		return nil, field.ErrorList{field.Invalid(path, field.OmitValueType{}, "must be a Kubernetes object")}
	}
	var errs field.ErrorList
	for _, name := range []string{"apiVersion", "kind"} {
		if value, _ := manifest.Object[name].(string); value == "" {
			errs = append(errs, field.Required(path.Child(name), ""))
		}
	}
	if manifest.GetAPIVersion() == "v1" && manifest.GetKind() == "Secret" {
		errs = append(errs, field.Forbidden(path, "a Secret here could be read by everyone who sees this object; create it in Tenantry's namespace and name it in spec.secrets"))
	}

	path = path.Child("metadata")
	switch name := manifest.GetName(); {
	case name == "":
		errs = append(errs, field.Required(path.Child("name"), ""))
	case strings.HasPrefix(name, ReservedNamePrefix):
		errs = append(errs, field.Invalid(path.Child("name"), name, fmt.Sprintf("names that start with %q are Tenantry's own", ReservedNamePrefix)))
	}
	if namespace := manifest.GetNamespace(); namespace != "" && namespace != "${workspace}" {
		errs = append(errs, field.Invalid(path.Child("namespace"), namespace, "must be left out: the object goes into each workspace's own namespace"))
	}
	if len(manifest.GetOwnerReferences()) > 0 {
		errs = append(errs, field.Forbidden(path.Child("ownerReferences"), "the garbage collector would delete the object"))
	}
	if keys := (&v1alpha1.NamespaceMetadata{Labels: manifest.GetLabels(), Annotations: manifest.GetAnnotations()}).Keys(); slices.ContainsFunc(keys, ownKey) {
		errs = append(errs, field.Forbidden(path, "labels and annotations under "+v1alpha1.GroupName+" are set by Tenantry"))
	}
	return manifest, errs
}

// NamespaceMetadata checks labels and annotations for a namespace, after any substitution.
func NamespaceMetadata(path *field.Path, metadata *v1alpha1.NamespaceMetadata) field.ErrorList {
	if metadata == nil {
		return nil
	}
	if count := len(metadata.Labels) + len(metadata.Annotations); count > MaxListItems {
		return field.ErrorList{field.TooMany(path, count, MaxListItems)}
	}
	errs := metav1validation.ValidateLabels(metadata.Labels, path.Child("labels"))
	errs = append(errs, apivalidation.ValidateAnnotations(metadata.Annotations, path.Child("annotations"))...)
	for _, key := range metadata.Keys() {
		errs = append(errs, Invalid(path, key, reservedKey(key))...)
	}
	return errs
}

func namespaceKey(key string) []string {
	return append(validation.IsQualifiedName(key), reservedKey(key)...)
}

func ownKey(key string) bool {
	domain, _, qualified := strings.Cut(key, "/")
	return qualified && strings.HasSuffix("."+domain, "."+v1alpha1.GroupName)
}

func reservedKey(key string) []string {
	switch {
	case ownKey(key), key == corev1.LabelMetadataName:
		return []string{"this key is set by Tenantry or Kubernetes"}
	case strings.HasPrefix(key, "pod-security.kubernetes.io/enforce"):
		return []string{"use the tenant's spec.policy.podSecurity"}
	case key == "scheduler.alpha.kubernetes.io/node-selector":
		return []string{"use the tenant's spec.policy.nodeSelector"}
	}
	return nil
}
