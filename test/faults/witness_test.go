package faults

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

var guards = []string{"isolation", "quota"}

// witness watches one tenant's objects in the cluster for what must never happen, even for a moment.
type witness struct {
	mu sync.Mutex
	// firstSeen holds the resource version at which a namespace got a kind of object. One etcd orders them all.
	firstSeen map[string]map[string]int
	// watched holds the quotas that were seen before they were in force.
	watched  sets.Set[types.UID]
	granted  map[string]sets.Set[string]
	revoked  sets.Set[string]
	returned []string
	deleted  sets.Set[string]
}

func watchTenant(t *testing.T, tenant string) *witness {
	t.Helper()
	w := &witness{
		watched: sets.New[types.UID](), firstSeen: map[string]map[string]int{}, granted: map[string]sets.Set[string]{},
		revoked: sets.New[string](), deleted: sets.New[string](),
	}
	factory := informers.NewSharedInformerFactoryWithOptions(harness.Admin().Kube, 0,
		informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = v1alpha1.TenantLabel + "=" + tenant }))
	for _, informer := range []cache.SharedIndexInformer{
		factory.Core().V1().Namespaces().Informer(), factory.Core().V1().ResourceQuotas().Informer(),
		factory.Networking().V1().NetworkPolicies().Informer(), factory.Rbac().V1().RoleBindings().Informer(),
	} {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(obj any) { w.see(obj.(metav1.Object), true) },
			UpdateFunc: func(_, obj any) { w.see(obj.(metav1.Object), true) },
			DeleteFunc: func(obj any) {
				if missed, ok := obj.(cache.DeletedFinalStateUnknown); ok {
					obj = missed.Obj
				}
				w.see(obj.(metav1.Object), false)
			},
		})
		require.NoError(t, err)
	}
	ctx, stop := context.WithCancel(t.Context())
	factory.Start(ctx.Done())
	t.Cleanup(func() {
		stop()
		factory.Shutdown()
	})
	factory.WaitForCacheSync(ctx.Done())
	return w
}

func (w *witness) see(obj metav1.Object, exists bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch obj := obj.(type) {
	case *corev1.Namespace:
		if !exists || obj.DeletionTimestamp != nil {
			w.deleted.Insert(obj.Name)
		}
	case *corev1.ResourceQuota:
		switch {
		case len(obj.Status.Hard) == 0:
			w.watched.Insert(obj.UID)
		case w.watched.Has(obj.UID):
			w.note("quota", obj)
		default:
			// The watch broke before this one was made, and a later version does not tell when it came into force.
			w.note("quota", &metav1.ObjectMeta{Namespace: obj.Namespace, ResourceVersion: "1"})
		}
	case *networkingv1.NetworkPolicy:
		w.note("isolation", obj)
	case *rbacv1.RoleBinding:
		w.note("access", obj)
		binding, grants := obj.Namespace+"/"+obj.Name, sets.New[string]()
		for _, subject := range obj.Subjects {
			if exists {
				grants.Insert(binding + "/" + subject.Name)
			}
		}
		w.returned = append(w.returned, grants.Intersection(w.revoked).UnsortedList()...)
		w.revoked.Insert(w.granted[binding].Difference(grants).UnsortedList()...)
		w.granted[binding] = grants
	}
}

func (w *witness) note(kind string, obj metav1.Object) {
	if w.firstSeen[obj.GetNamespace()] == nil {
		w.firstSeen[obj.GetNamespace()] = map[string]int{}
	}
	if seen := w.firstSeen[obj.GetNamespace()]; seen[kind] == 0 {
		seen[kind], _ = strconv.Atoi(obj.GetResourceVersion())
	}
}

// verify requires that the kept namespaces were seen, and that only others were deleted.
func (w *witness) verify(t *testing.T, kept ...string) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, name := range kept {
			assert.Len(c, w.firstSeen[name], len(guards)+1, "the guards and bindings of %s", name)
		}
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	assert.Empty(t, w.returned, "revoked access came back")
	assert.Empty(t, w.deleted.Intersection(sets.New(kept...)), "namespaces were deleted")
	for name, seen := range w.firstSeen {
		for _, guard := range guards {
			assert.True(t, seen["access"] == 0 || seen[guard] > 0 && seen[guard] < seen["access"], fmt.Sprintf("%s: access came before %s: %v", name, guard, seen))
		}
	}
}
