package recovery

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/store"
	"github.com/tenantry/tenantry/pkg/worker"
)

// Orphans reports the namespaces that are claimed by a Workspace that does not exist. It never changes one.
type Orphans struct {
	Workspaces *store.Table[*v1alpha1.Workspace]
	Host       *provision.Cluster
	Recorder   record.EventRecorder

	loop     worker.Loop
	mu       sync.Mutex
	reported sets.Set[string]
}

// Connect subscribes to the host's namespaces and to the workspaces.
func (o *Orphans) Connect(namespaces cache.SharedIndexInformer) error {
	o.reported = sets.New[string]()
	o.loop.Name, o.loop.Workers, o.loop.Reconcile = "orphans", 1, o.reconcile
	o.loop.All = func(ctx context.Context) ([]string, error) {
		if _, err := o.Workspaces.Names(ctx); err != nil {
			return nil, err
		}
		err := worker.WaitForCache(ctx, namespaces, "namespaces")
		return namespaces.GetStore().ListKeys(), err
	}
	o.Workspaces.OnChange(func(old, current *v1alpha1.Workspace) {
		if old == nil {
			o.consider(current.Name)
		} else if current == nil || current.UID != old.UID {
			o.consider(old.Name)
		}
	})
	_, err := namespaces.AddEventHandler(worker.OnAnyChange(func(name cache.ObjectName, _ bool) { o.consider(name.Name) }))
	return err
}

// Run reports until the context ends. Only one replica should, or a sum of the gauge would count each orphan twice.
func (o *Orphans) Run(ctx context.Context) error {
	defer func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		clear(o.reported)
		orphansGauge.Set(0)
	}()
	return o.loop.Run(ctx)
}

// Health fails while a pass is stuck.
func (o *Orphans) Health() error { return o.loop.Health() }

func (o *Orphans) consider(name string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.reported.Has(name) || o.orphaned(o.Host.Namespace(name)) {
		o.loop.Add(name)
	}
}

func (o *Orphans) orphaned(namespace *corev1.Namespace) bool {
	if namespace == nil || namespace.DeletionTimestamp != nil || provision.OwnerOf(namespace) == "" {
		return false
	}
	workspace := o.Workspaces.Get(namespace.Name)
	return workspace == nil || workspace.UID != provision.OwnerOf(namespace)
}

func (o *Orphans) reconcile(ctx context.Context, name string) (time.Duration, error) {
	namespace := o.Host.Namespace(name)
	if o.orphaned(namespace) {
		// Either cache may lag: the mirror behind a create, and the namespace behind its release.
		if err := o.Workspaces.DB.Sync(ctx); err != nil {
			return 0, err
		}
		var err error
		if namespace, err = o.Host.Client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			namespace = nil
		} else if err != nil {
			return 0, err
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.orphaned(namespace) {
		o.reported.Delete(name)
	} else if !o.reported.Has(name) {
		o.reported.Insert(name)
		o.report(namespace)
		// The cache may have moved on since the read, while the name did not count as reported.
		o.loop.Add(name)
	}
	orphansGauge.Set(float64(o.reported.Len()))
	return 0, nil
}

func (o *Orphans) report(namespace *corev1.Namespace) {
	klog.InfoS("Leaving an orphaned namespace alone", "namespace", namespace.Name, "tenant", namespace.Labels[v1alpha1.TenantLabel])
	o.Recorder.Event(&corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID}, corev1.EventTypeWarning, "Orphaned",
		"The Workspace that claims this namespace does not exist, so it is left as it is. A platform admin can re-attach it by applying the Workspace again.")
}
