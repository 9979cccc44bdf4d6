package provision

import (
	"context"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/csaupgrade"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// A server-side apply costs kube-apiserver two to three times what a plain write does, so common kinds are written
// plainly for as long as they keep their shape. The catch is that an apply never removes a field that a plain write
// set. So the first apply of another shape is preceded by a write that hands those fields over.
const (
	plainManager    = FieldManager + "-plain"
	shapeAnnotation = v1alpha1.GroupName + "/created-shape"
)

// plainKinds holds kinds in which an apply replaces each list whole, so that their shape is their map keys.
var plainKinds = sets.New("namespaces", "configmaps", "secrets", "limitranges", "resourcequotas",
	"networkpolicies.networking.k8s.io", "roles.rbac.authorization.k8s.io", "rolebindings.rbac.authorization.k8s.io")

func shape(obj *unstructured.Unstructured) string { return digest(keys(obj.Object)) }

func keys(content map[string]any) map[string]any {
	found := make(map[string]any, len(content))
	for key, value := range content {
		nested, _ := value.(map[string]any)
		found[key] = keys(nested)
	}
	return found
}

// plainForm returns content as its Go type, or nil if the kind is not written plainly or the type would lose a field.
func (k *kind) plainForm(content map[string]any) runtime.Object {
	if !plainKinds.Has(k.resource.GroupResource().String()) {
		return nil
	}
	typed, err := scheme.Scheme.New(k.gvk)
	if err != nil || runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(content, typed, true) != nil {
		return nil
	}
	return typed
}

// create makes an object, and fails if it exists.
func (c *Cluster) create(ctx context.Context, k *kind, obj *unstructured.Unstructured) (metav1.Object, error) {
	typed := k.plainForm(obj.Object)
	if typed == nil || len(obj.GetFinalizers()) > 0 {
		return c.apply(ctx, k, obj, noSuchVersion)
	}
	annotate(typed.(metav1.Object), shapeAnnotation, shape(obj))
	return k.write(ctx, k.at(c.rest().Post(), obj.GetNamespace()).Param("fieldManager", plainManager).Body(typed))
}

// change writes an object on top of exactly the version that was seen.
func (c *Cluster) change(ctx context.Context, k *kind, obj *unstructured.Unstructured, live metav1.Object) (_ metav1.Object, err error) {
	switch created := live.GetAnnotations()[shapeAnnotation]; {
	case c.Untracked(obj):
		return c.put(ctx, k, obj, live, "spec")
	case created == "":
	case created != shape(obj):
		if live, err = c.handOver(ctx, k, live); err != nil {
			return nil, err
		}
	// Only an apply removes a key that someone has added to a selector.
	case k.settlementOf(live).resourceVersion == live.GetResourceVersion():
		return c.put(ctx, k, obj, live)
	}
	return c.apply(ctx, k, obj, live.GetResourceVersion())
}

// put lays an object over the live one, which first loses the replaced fields.
func (c *Cluster) put(ctx context.Context, k *kind, obj *unstructured.Unstructured, live metav1.Object, replaced ...string) (metav1.Object, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(live)
	for _, field := range replaced {
		delete(content, field)
	}
	typed := k.plainForm(overlay(content, obj.Object))
	if err != nil || typed == nil {
		return c.apply(ctx, k, obj, live.GetResourceVersion())
	}
	return k.write(ctx, k.at(c.rest().Put(), obj.GetNamespace()).Name(obj.GetName()).Param("fieldManager", plainManager).Body(typed))
}

// overlay merges maps and replaces everything else, as an apply does in these kinds.
func overlay(live, wanted map[string]any) map[string]any {
	merged := make(map[string]any, len(live))
	maps.Copy(merged, live)
	for key, value := range wanted {
		if fields, isMap := value.(map[string]any); isMap {
			below, _ := live[key].(map[string]any)
			value = overlay(below, fields)
		}
		merged[key] = value
	}
	return merged
}

func (c *Cluster) handOver(ctx context.Context, k *kind, live metav1.Object) (metav1.Object, error) {
	whole, err := c.dynamic.Resource(k.resource).Namespace(live.GetNamespace()).Get(ctx, live.GetName(), metav1.GetOptions{})
	// If the object has changed or gone since it was seen, the apply finds that out.
	if apierrors.IsNotFound(err) || err == nil && whole.GetResourceVersion() != live.GetResourceVersion() {
		return live, nil
	} else if err != nil {
		return nil, err
	}
	patch, err := csaupgrade.UpgradeManagedFieldsPatch(whole, sets.New(plainManager), FieldManager)
	if patch == nil {
		return live, err
	}
	return c.patch(ctx, k, live.GetNamespace(), live.GetName(), types.JSONPatchType, patch)
}

func (c *Cluster) apply(ctx context.Context, k *kind, obj *unstructured.Unstructured, version string) (metav1.Object, error) {
	obj.SetResourceVersion(version)
	patch, err := obj.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return c.patch(ctx, k, obj.GetNamespace(), obj.GetName(), types.ApplyPatchType, patch)
}
