package provision

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// A server-side apply costs kube-apiserver nearly twice what a plain create does, so common kinds start with one.
// The catch is that an apply never removes a field that a create set. So the create records the object's shape,
// and the first apply of another shape is preceded by a write that hands those fields over.
const (
	createManager   = FieldManager + "-create"
	shapeAnnotation = v1alpha1.GroupName + "/created-shape"
)

// plainlyCreated holds kinds in which an apply replaces each list whole, so that their shape is their map keys.
var plainlyCreated = sets.New("namespaces", "configmaps", "secrets", "limitranges", "resourcequotas",
	"networkpolicies.networking.k8s.io", "roles.rbac.authorization.k8s.io", "rolebindings.rbac.authorization.k8s.io")

func (k *kind) isPlainlyCreated() bool {
	return plainlyCreated.Has(k.resource.GroupResource().String())
}

func shape(obj *unstructured.Unstructured) string { return digest(keys(obj.Object)) }

func keys(content map[string]any) map[string]any {
	found := make(map[string]any, len(content))
	for key, value := range content {
		nested, _ := value.(map[string]any)
		found[key] = keys(nested)
	}
	return found
}

// create makes an object, and fails if it exists.
func (c *Cluster) create(ctx context.Context, k *kind, obj *unstructured.Unstructured) (metav1.Object, error) {
	if !k.isPlainlyCreated() || len(obj.GetFinalizers()) > 0 {
		return c.apply(ctx, k, obj, noSuchVersion)
	}
	annotate(obj, shapeAnnotation, shape(obj))
	encoded, err := obj.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return k.write(ctx, k.at(c.rest().Post(), obj.GetNamespace()).Param("fieldManager", createManager).
		Param("fieldValidation", metav1.FieldValidationIgnore).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(encoded))
}

// change applies an object on top of exactly the version that was seen.
func (c *Cluster) change(ctx context.Context, k *kind, obj *unstructured.Unstructured, live metav1.Object) (metav1.Object, error) {
	if created := live.GetAnnotations()[shapeAnnotation]; created != "" && created != shape(obj) {
		var err error
		if live, err = c.handOver(ctx, k, live); err != nil {
			return nil, err
		}
	}
	return c.apply(ctx, k, obj, live.GetResourceVersion())
}

func (c *Cluster) handOver(ctx context.Context, k *kind, live metav1.Object) (metav1.Object, error) {
	whole, err := c.dynamic.Resource(k.resource).Namespace(live.GetNamespace()).Get(ctx, live.GetName(), metav1.GetOptions{})
	// If the object has changed or gone since it was seen, the apply finds that out.
	if apierrors.IsNotFound(err) || err == nil && whole.GetResourceVersion() != live.GetResourceVersion() {
		return live, nil
	} else if err != nil {
		return nil, err
	}
	patch, err := csaupgrade.UpgradeManagedFieldsPatch(whole, sets.New(createManager), FieldManager)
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
