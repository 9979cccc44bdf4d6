package provision

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apiequality "k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/status"
	"github.com/tenantry/tenantry/pkg/worker"
)

// ManagedKindsLabel marks a ClusterRole whose rules the server receives.
const ManagedKindsLabel = v1alpha1.GroupName + "/aggregate-to-server"

// kind is the cache of one kind of object.
type kind struct {
	gvk      schema.GroupVersionKind
	resource schema.GroupVersionResource
	informer cache.SharedIndexInformer

	mu sync.Mutex
	// unseen holds what was written and has not come back through the informer yet.
	unseen  map[cache.ObjectName]metav1.Object
	settled map[cache.ObjectName]settlement
}

func (c *Cluster) newKind(gvk schema.GroupVersionKind, resource string, informer cache.SharedIndexInformer) (*kind, error) {
	k := &kind{
		gvk: gvk, resource: gvk.GroupVersion().WithResource(resource), informer: informer,
		unseen: map[cache.ObjectName]metav1.Object{}, settled: map[cache.ObjectName]settlement{},
	}
	handler := worker.OnAnyChange(func(name cache.ObjectName, deleted bool) {
		k.observe(name, deleted)
		c.OnChange(cmp.Or(name.Namespace, name.Name))
	})
	changed := handler.UpdateFunc
	handler.UpdateFunc = func(old, current any) {
		if onlyCharged(old, current) {
			k.observe(cache.MetaObjectToName(current.(metav1.Object)), false)
		} else {
			changed(old, current)
		}
	}
	_, err := informer.AddEventHandler(handler)
	return k, err
}

// onlyCharged spots the update that each pod makes to a quota, which is no reason to look at the workspace.
func onlyCharged(old, current any) bool {
	was, isQuota := old.(*corev1.ResourceQuota)
	is, _ := current.(*corev1.ResourceQuota)
	return isQuota && was.UID == is.UID && digestOf(was) == digestOf(is) && maps.Equal(was.Labels, is.Labels) &&
		apiequality.Semantic.DeepEqual(was.Spec, is.Spec) && apiequality.Semantic.DeepEqual(was.Status.Hard, is.Status.Hard)
}

// kindFor returns a kind's cache, which it starts on first use.
func (c *Cluster) kindFor(ctx context.Context, gvk schema.GroupVersionKind) (*kind, error) {
	c.mu.Lock()
	k := c.kinds[gvk]
	c.mu.Unlock()
	if k == nil {
		resource, err := c.discover(ctx, gvk)
		if err != nil {
			return nil, err
		}
		if k, err = c.startKind(ctx, gvk, resource); err != nil {
			return nil, err
		}
	}
	return k, k.waitForCache(ctx)
}

const reasonUnknownKind = "UnknownKind"

// discover finds the resource of a kind that Tenantry can keep in a namespace.
func (c *Cluster) discover(ctx context.Context, gvk schema.GroupVersionKind) (schema.GroupVersionResource, error) {
	var none schema.GroupVersionResource
	var served metav1.APIResourceList
	err := c.Client.CoreV1().RESTClient().Get().AbsPath(groupPath(gvk.GroupVersion())).Do(ctx).Into(&served)
	if err != nil && !apierrors.IsNotFound(err) {
		return none, fmt.Errorf("discovering %s: %w", gvk.GroupVersion(), err)
	}
	i := slices.IndexFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Kind == gvk.Kind && !strings.Contains(r.Name, "/") })
	if i < 0 {
		return none, status.Problemf(reasonUnknownKind, "the cluster has no kind %q in %q", gvk.Kind, gvk.GroupVersion())
	}
	if !served.APIResources[i].Namespaced {
		return none, status.Problemf("ClusterScopedKind", "%s is cluster-scoped, and cannot be kept in a workspace", gvk.Kind)
	}
	resource := gvk.GroupVersion().WithResource(served.APIResources[i].Name)
	_, err = c.dynamic.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
	if apierrors.IsForbidden(err) {
		return none, status.Problemf("KindNotManaged", "Tenantry may not manage %s; grant it in a ClusterRole with the label %s=true",
			resource.GroupResource(), ManagedKindsLabel)
	}
	return resource, err
}

func (c *Cluster) startKind(ctx context.Context, gvk schema.GroupVersionKind, resource schema.GroupVersionResource) (*kind, error) {
	select {
	case <-c.running:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if k := c.kinds[gvk]; k != nil {
		return k, nil
	}
	if err := c.lifetime.Err(); err != nil {
		return nil, err
	}
	k, err := c.addKind(gvk, resource)
	if err == nil {
		c.informers.Go(func() { k.informer.RunWithContext(c.lifetime) })
	}
	return k, err
}

// addKind adds a cache that is not running yet.
func (c *Cluster) addKind(gvk schema.GroupVersionKind, resource schema.GroupVersionResource) (*kind, error) {
	onlyManaged := func(options *metav1.ListOptions) { options.LabelSelector = v1alpha1.WorkspaceLabel }
	// A typed informer reads protobuf, and its objects take a fraction of the memory.
	generic, err := informers.NewSharedInformerFactoryWithOptions(c.Client, 0, informers.WithTweakListOptions(onlyManaged)).ForResource(resource)
	if err != nil {
		generic = dynamicinformer.NewFilteredDynamicSharedInformerFactory(c.dynamic, 0, metav1.NamespaceAll, onlyManaged).ForResource(resource)
	}
	informer := generic.Informer()
	if err := informer.SetTransform(compact); err != nil {
		return nil, err
	}
	k, err := c.newKind(gvk, resource.Resource, informer)
	if err != nil {
		return nil, err
	}
	c.kinds[gvk] = k
	return k, nil
}

// compact is an informer's transform. A quota's maps are most of its size, and two of them are usually the same.
func compact(obj any) (any, error) {
	if quota, ok := obj.(*corev1.ResourceQuota); ok && quotav1.Equals(quota.Spec.Hard, quota.Status.Hard) {
		quota.Status.Hard = quota.Spec.Hard
	}
	return worker.DropManagedFields(obj)
}

func (k *kind) waitForCache(ctx context.Context) error {
	return worker.WaitForCache(ctx, k.informer, k.resource.Resource)
}

// get returns the newest known version of an object, or nil.
func (k *kind) get(namespace, name string) metav1.Object {
	key := cache.NewObjectName(namespace, name)
	k.mu.Lock()
	defer k.mu.Unlock()
	if obj := k.unseen[key]; obj != nil && k.aheadOfCache(obj) {
		return obj
	}
	found, _, _ := k.informer.GetStore().GetByKey(key.String())
	obj, _ := found.(metav1.Object)
	return obj
}

// list returns the newest known version of each cached object in a namespace.
func (k *kind) list(namespace string) []metav1.Object {
	found, _ := k.informer.GetIndexer().ByIndex(cache.NamespaceIndex, namespace)
	objects := make([]metav1.Object, 0, len(found))
	for _, cached := range found {
		if obj := k.get(namespace, cached.(metav1.Object).GetName()); obj != nil {
			objects = append(objects, obj)
		}
	}
	return objects
}

func (k *kind) aheadOfCache(obj metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(obj.GetResourceVersion(), k.informer.GetStore().LastStoreSyncResourceVersion())
	return err == nil && order > 0
}

// remember keeps an answer from the cluster until the informer catches up, so that the next pass does not write again.
func (k *kind) remember(obj metav1.Object) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.aheadOfCache(obj) {
		k.unseen[cache.MetaObjectToName(obj)] = obj
	}
}

func (k *kind) observe(name cache.ObjectName, deleted bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if obj := k.unseen[name]; obj != nil && !k.aheadOfCache(obj) {
		delete(k.unseen, name)
	}
	if deleted {
		delete(k.settled, name)
	}
}
