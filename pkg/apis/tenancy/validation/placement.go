package validation

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// PlacementPath is where a workspace has its placement.
var PlacementPath = specPath.Child("placement")

// identityPointers lead to what says which object an override is for, and where it goes.
var identityPointers = []string{"", "/apiVersion", "/kind", "/metadata", "/metadata/name", "/metadata/namespace"}

// Placement checks a workspace's placement.
func Placement(placement *v1alpha1.Placement) field.ErrorList {
	path := PlacementPath
	errs := Names(path.Child("clusters"), placement.Clusters, validation.IsDNS1123Label)
	if selector := placement.ClusterSelector; selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) > MaxListItems {
		errs = append(errs, field.TooMany(path.Child("clusterSelector"), len(selector.MatchLabels)+len(selector.MatchExpressions), MaxListItems))
	} else {
		errs = append(errs, metav1validation.ValidateLabelSelector(selector, metav1validation.LabelSelectorValidationOptions{}, path.Child("clusterSelector"))...)
	}
	errs = append(errs, Each(path.Child("quotas"), placement.Quotas, MaxListItems,
		func(quota v1alpha1.PlacementQuota) string { return quota.Name }, placementQuota)...)
	return append(errs, Each(path.Child("overrides"), placement.Overrides, MaxListItems, func(override v1alpha1.Override) string {
		return fmt.Sprintf("%s/%s on %s", override.Kind, override.Name, override.Cluster)
	}, placementOverride)...)
}

func placementQuota(path *field.Path, quota v1alpha1.PlacementQuota) field.ErrorList {
	errs := Invalid(path.Child("name"), quota.Name, validation.IsDNS1123Label(quota.Name))
	path = path.Child("hard")
	if len(quota.Hard) > MaxListItems {
		return append(errs, field.TooMany(path, len(quota.Hard), MaxListItems))
	}
	for _, name := range slices.Sorted(maps.Keys(quota.Hard)) {
		if amount := quota.Hard[name]; amount.Sign() < 0 {
			errs = append(errs, field.Invalid(path.Key(string(name)), amount.String(), apivalidation.IsNegativeErrorMsg))
		}
	}
	return errs
}

func placementOverride(path *field.Path, override v1alpha1.Override) field.ErrorList {
	errs := Invalid(path.Child("cluster"), override.Cluster, validation.IsDNS1123Label(override.Cluster))
	switch override.Kind {
	case "":
		errs = append(errs, field.Required(path.Child("kind"), "the kind of an object that the tenant or a template defines"))
	case "Secret":
		errs = append(errs, field.Forbidden(path.Child("kind"), "a patch for a Secret could be read by everyone who sees this workspace"))
	}
	switch {
	case override.Name == "":
		errs = append(errs, field.Required(path.Child("name"), ""))
	case strings.HasPrefix(override.Name, ReservedNamePrefix):
		errs = append(errs, field.Invalid(path.Child("name"), override.Name, "Tenantry's own guards and bindings cannot be overridden"))
	}
	path = path.Child("patch")
	switch count := len(override.Patch); {
	case count == 0:
		return append(errs, field.Required(path, ""))
	case count > MaxListItems:
		return append(errs, field.TooMany(path, count, MaxListItems))
	}
	for i, operation := range override.Patch {
		errs = append(errs, patchOperation(path.Index(i), operation)...)
	}
	return errs
}

func patchOperation(path *field.Path, operation v1alpha1.PatchOperation) field.ErrorList {
	errs := OneOf(path.Child("op"), operation.Op,
		v1alpha1.PatchAdd, v1alpha1.PatchRemove, v1alpha1.PatchReplace, v1alpha1.PatchMove, v1alpha1.PatchCopy, v1alpha1.PatchTest)
	errs = append(errs, jsonPointer(path.Child("path"), operation.Path, operation.Op != v1alpha1.PatchTest)...)
	switch operation.Op {
	case v1alpha1.PatchMove, v1alpha1.PatchCopy:
		errs = append(errs, jsonPointer(path.Child("from"), operation.From, operation.Op == v1alpha1.PatchMove)...)
	case v1alpha1.PatchAdd, v1alpha1.PatchReplace, v1alpha1.PatchTest:
		if operation.Value == nil {
			errs = append(errs, field.Required(path.Child("value"), ""))
		}
	default:
	}
	return errs
}

func jsonPointer(path *field.Path, pointer string, changes bool) field.ErrorList {
	switch {
	case changes && slices.Contains(identityPointers, pointer):
		return field.ErrorList{field.Invalid(path, pointer, "an override cannot change an object's apiVersion, kind, name or namespace")}
	case !strings.HasPrefix(pointer, "/"):
		return field.ErrorList{field.Invalid(path, pointer, `must be a JSON pointer, such as "/data/region"`)}
	}
	return nil
}
