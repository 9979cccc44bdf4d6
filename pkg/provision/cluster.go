// Package provision makes a cluster match a workspace's plan. The same code serves the host and member clusters.
package provision

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/render"
)

var namespaceKind = corev1.SchemeGroupVersion.WithKind("Namespace")

// Target is a namespace whose guards have been written.
type Target struct {
	Cluster   *Cluster
	Plan      *render.Plan
	Namespace *corev1.Namespace
	// Created is true if this very pass made the namespace, so that nothing but the guards is in it.
	Created bool
}

// Gate runs between the guards and everything else, on each pass. While it fails, nobody gains access.
type Gate func(ctx context.Context, target Target) error

// Cluster is one cluster, with caches of the namespaces and of what Tenantry keeps in them.
type Cluster struct {
	Client kubernetes.Interface
	// Quotas follows the managed ResourceQuotas. Each pod changes one, so they are watched only once.
	Quotas cache.SharedIndexInformer
	// Gates and the functions below must be set before Run.
	Gates []Gate
	// Untracked picks the objects that keep no managed fields, from which an apply could remove nothing. Their spec is
	// replaced whole. They must be of a kind that is written plainly, with labels and annotations that never go away.
	Untracked func(*unstructured.Unstructured) bool
	// OnChange is told the name of a namespace when it or a cached object in it changes. It must not block.
	OnChange func(namespace string)
	// OnRepair is told the kind of each object that was written again because someone else changed it.
	OnRepair func(kind string)

	dynamic    dynamic.Interface
	namespaces *kind
	bindings   *kind
	// running is closed by Run, which sets lifetime first.
	running   chan struct{}
	lifetime  context.Context
	informers sync.WaitGroup

	mu    sync.Mutex
	kinds map[schema.GroupVersionKind]*kind
}

// NewCluster takes all Namespaces and RoleBindings from the shared informers, which the caller starts.
func NewCluster(config *rest.Config, client kubernetes.Interface, shared informers.SharedInformerFactory) (*Cluster, error) {
	dynamicClient, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		Client: client, OnChange: func(string) {}, OnRepair: func(string) {}, Untracked: func(*unstructured.Unstructured) bool { return false },
		dynamic: dynamicClient, running: make(chan struct{}),
	}
	if c.namespaces, err = c.newKind(namespaceKind, "namespaces", shared.Core().V1().Namespaces().Informer()); err != nil {
		return nil, err
	}
	if c.bindings, err = c.newKind(render.RoleBindingKind, "rolebindings", shared.Rbac().V1().RoleBindings().Informer()); err != nil {
		return nil, err
	}
	c.kinds = map[schema.GroupVersionKind]*kind{render.RoleBindingKind: c.bindings}
	quotas, err := c.addKind(render.QuotaKind, corev1.SchemeGroupVersion.WithResource("resourcequotas"))
	if err != nil {
		return nil, err
	}
	c.Quotas = quotas.informer
	return c, nil
}

// Run keeps the caches of managed objects, most of which start on demand, until the context ends.
func (c *Cluster) Run(ctx context.Context) error {
	c.lifetime = ctx
	c.informers.Go(func() { c.Quotas.RunWithContext(ctx) })
	close(c.running)
	<-ctx.Done()
	// The lock keeps a cache from starting during the wait.
	c.mu.Lock()
	defer c.mu.Unlock()
	c.informers.Wait()
	return nil
}

// WaitForCaches returns once Namespaces and RoleBindings have been read.
func (c *Cluster) WaitForCaches(ctx context.Context) error {
	for _, k := range []*kind{c.namespaces, c.bindings} {
		if err := k.waitForCache(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Namespace returns a namespace from the cache, or nil.
func (c *Cluster) Namespace(name string) *corev1.Namespace {
	namespace, _ := c.namespaces.get("", name).(*corev1.Namespace)
	return namespace
}

// Live returns a managed object as it was last seen or written, or nil. It is typed if its kind is built in.
func (c *Cluster) Live(ctx context.Context, gvk schema.GroupVersionKind, namespace, name string) (metav1.Object, error) {
	k, err := c.kindFor(ctx, gvk)
	if err != nil {
		return nil, err
	}
	return k.get(namespace, name), nil
}

// HandMadeBindings returns the RoleBindings in a namespace that Tenantry did not make.
func (c *Cluster) HandMadeBindings(namespace string) []*rbacv1.RoleBinding {
	var bindings []*rbacv1.RoleBinding
	for _, obj := range c.bindings.list(namespace) {
		if !managed(obj) {
			bindings = append(bindings, obj.(*rbacv1.RoleBinding))
		}
	}
	return bindings
}

// managed needs more than the label, since controllers copy labels and annotations to the objects they derive.
func managed(obj metav1.Object) bool {
	return obj.GetLabels()[v1alpha1.WorkspaceLabel] == obj.GetNamespace() && written(obj)
}

// written reports whether Tenantry made the object, even if it has since lost its label.
func written(obj metav1.Object) bool {
	return obj.GetAnnotations()[v1alpha1.DigestAnnotation] != "" && metav1.GetControllerOfNoCopy(obj) == nil
}

func describe(k *kind, name string) string { return fmt.Sprintf("%s %q", k.gvk.Kind, name) }
