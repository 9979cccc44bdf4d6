package provision

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/render"
	"github.com/tenantry/tenantry/pkg/status"
)

const (
	// FieldManager owns the fields that Tenantry writes.
	FieldManager = "tenantry"
	// noSuchVersion makes an apply create or fail: the cluster ignores it for a new object, and no stored one has it.
	noSuchVersion = "1"
)

// ErrNewerState means that the cluster holds objects from later generations than the plan's.
var ErrNewerState = status.Problemf("ClusterIsNewer", "the cluster holds a newer state of this workspace than Tenantry's store, so nothing is changed")

// Overtaken reports whether a pass failed because its view was out of date, and should simply be repeated.
func Overtaken(err error) bool { return Conflicted(err) || errors.Is(err, ErrNewerState) }

// Conflicted reports whether someone else wrote an object first.
func Conflicted(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

func groupPath(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return path.Join("/api", gv.Version)
	}
	return path.Join("/apis", gv.Group, gv.Version)
}

func (k *kind) at(request *rest.Request, namespace string) *rest.Request {
	return request.AbsPath(groupPath(k.gvk.GroupVersion())).NamespaceIfScoped(namespace, namespace != "").Resource(k.resource.Resource)
}

// do returns the object that the cluster answers with, in the form in which the cache holds it.
func (k *kind) do(ctx context.Context, request *rest.Request) (metav1.Object, error) {
	obj, err := scheme.Scheme.New(k.gvk)
	accept := runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	if err != nil {
		obj, accept = &unstructured.Unstructured{}, runtime.ContentTypeJSON
	}
	if err := request.SetHeader("Accept", accept).Do(ctx).Into(obj); err != nil {
		return nil, err
	}
	live := obj.(metav1.Object)
	live.SetManagedFields(nil)
	return live, nil
}

func (c *Cluster) rest() rest.Interface { return c.Client.CoreV1().RESTClient() }

// read asks the cluster itself, and returns nil for an object that does not exist.
func (c *Cluster) read(ctx context.Context, k *kind, namespace, name string) (metav1.Object, error) {
	live, err := k.do(ctx, k.at(c.rest().Get(), namespace).Name(name))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

func (c *Cluster) patch(ctx context.Context, k *kind, namespace, name string, patchType types.PatchType, patch []byte) (metav1.Object, error) {
	request := k.at(c.rest().Patch(patchType), namespace).Name(name).Param("fieldManager", FieldManager).Body(patch)
	if patchType == types.ApplyPatchType {
		request.Param("force", "true")
	}
	return k.write(ctx, request)
}

func (k *kind) write(ctx context.Context, request *rest.Request) (metav1.Object, error) {
	live, err := k.do(ctx, request)
	if err == nil {
		k.remember(live)
	}
	return live, err
}

// write applies an object on top of exactly the version that was seen. If that is out of date, it reads the object,
// asks mayChange and tries once more.
func (c *Cluster) write(ctx context.Context, k *kind, wanted *unstructured.Unstructured, stamp render.Stamp, live metav1.Object, mayChange func(metav1.Object) error) (metav1.Object, error) {
	if live != nil && digestOf(live) == digestOf(wanted) {
		c.OnRepair(k.gvk.Kind)
	}
	applied, err := c.applyOver(ctx, k, wanted, stamp, live, mayChange)
	if Conflicted(err) {
		if live, err = c.read(ctx, k, wanted.GetNamespace(), wanted.GetName()); err == nil {
			applied, err = c.applyOver(ctx, k, wanted, stamp, live, mayChange)
		}
	}
	if live != nil && replaceable(k, err) {
		if err = c.delete(ctx, k, live); err == nil {
			applied, err = c.applyOver(ctx, k, wanted, stamp, nil, mayChange)
		}
	}
	if problem := (*status.Problem)(nil); err != nil && !errors.As(err, &problem) {
		err = fmt.Errorf("writing %s: %w", describe(k, wanted.GetName()), err)
	}
	return applied, err
}

func (c *Cluster) applyOver(ctx context.Context, k *kind, wanted *unstructured.Unstructured, stamp render.Stamp, live metav1.Object, mayChange func(metav1.Object) error) (applied metav1.Object, err error) {
	stamped := wanted.DeepCopy()
	annotate(stamped, v1alpha1.GenerationsAnnotation, stamp.String())
	if live == nil {
		applied, err = c.create(ctx, k, stamped)
	} else {
		if err := mayChange(live); err != nil {
			return nil, err
		}
		if newer(live, stamp) {
			return nil, ErrNewerState
		}
		applied, err = c.change(ctx, k, stamped, live)
	}
	if err == nil {
		k.settle(applied, digest(body(applied)))
	}
	return applied, err
}

func newer(live metav1.Object, stamp render.Stamp) bool {
	return stamp.OlderThan(render.ParseStamp(live.GetAnnotations()[v1alpha1.GenerationsAnnotation]))
}

// replaceable reports whether a change was refused for an immutable field of an object that holds no state of its own.
func replaceable(k *kind, err error) bool {
	switch k.resource.GroupResource().String() {
	case "rolebindings.rbac.authorization.k8s.io", "secrets", "configmaps", "resourcequotas":
		return apierrors.IsInvalid(err) && (strings.Contains(err.Error(), "immutable") || strings.Contains(err.Error(), "cannot change roleRef"))
	default:
		return false
	}
}

// delete removes exactly the version that was seen.
func (c *Cluster) delete(ctx context.Context, k *kind, live metav1.Object) error {
	uid, version, background := live.GetUID(), live.GetResourceVersion(), metav1.DeletePropagationBackground
	err := c.dynamic.Resource(k.resource).Namespace(live.GetNamespace()).Delete(ctx, live.GetName(), metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &uid, ResourceVersion: &version}, PropagationPolicy: &background,
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting %s: %w", describe(k, live.GetName()), err)
	}
	return nil
}

func annotate(obj metav1.Object, key, value string) {
	annotations := obj.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	obj.SetAnnotations(annotations)
}
