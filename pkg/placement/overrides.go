package placement

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/render"
	"github.com/tenantry/tenantry/pkg/status"
)

// applyOverrides patches a member's plan. An object whose patch no longer fits is left on the cluster as it is:
// without the patch it would get another cluster's values.
func applyOverrides(plan *render.Plan, placement *v1alpha1.Placement, cluster string) {
	for i, override := range placement.Overrides {
		if override.Cluster != cluster {
			continue
		}
		at, err := findTarget(plan, override)
		if err == nil {
			if plan.Objects[at], err = patched(plan.Objects[at], override.Patch); err != nil {
				plan.Objects, plan.Partial = slices.Delete(plan.Objects, at, at+1), true
			}
		}
		if err != nil {
			plan.Problems = append(plan.Problems, status.Problemf("InvalidOverride", "spec.placement.overrides[%d]: %v", i, err))
		}
	}
}

func findTarget(plan *render.Plan, override v1alpha1.Override) (int, error) {
	matches := func(obj *unstructured.Unstructured) bool {
		return obj.GetName() == override.Name && (obj.GetKind() == override.Kind || obj.GroupVersionKind().GroupKind().String() == override.Kind)
	}
	at := slices.IndexFunc(plan.Objects, matches)
	switch {
	case at < 0:
		return 0, fmt.Errorf("neither the tenant nor a template defines %s %q", override.Kind, override.Name)
	case slices.ContainsFunc(plan.Objects[at+1:], matches):
		return 0, fmt.Errorf("several API groups have a %s %q; write the kind as in %q", override.Kind, override.Name, plan.Objects[at].GroupVersionKind().GroupKind())
	}
	return at, nil
}

// patched holds the result to the rules for any manifest. The API server's library limits how far copies may grow it.
func patched(obj *unstructured.Unstructured, operations []v1alpha1.PatchOperation) (*unstructured.Unstructured, error) {
	document, err := obj.MarshalJSON()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.DecodePatch(encoded)
	if err == nil {
		document, err = patch.Apply(document)
	}
	if err != nil {
		return nil, fmt.Errorf("the patch does not fit %s %q: %w", obj.GetKind(), obj.GetName(), err)
	}
	result, errs := validation.Manifest(field.NewPath(obj.GetKind()), runtime.RawExtension{Raw: document})
	switch {
	case len(errs) > 0:
		return nil, errs.ToAggregate()
	case result.GroupVersionKind() != obj.GroupVersionKind() || result.GetName() != obj.GetName() || result.GetNamespace() != "":
		return nil, errors.New("an override cannot change an object's apiVersion, kind, name or namespace")
	}
	return render.Tidy(result), nil
}
