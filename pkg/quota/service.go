// Package quota enforces a tenant's totals with one native ResourceQuota in each workspace. Inside its share a workspace
// needs only kube-apiserver. Beyond it, a webhook borrows from the tenant's ledger.
package quota

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiequality "k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/catalog"
	"github.com/tenantry/tenantry/pkg/ledger"
	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/worker"
)

const (
	// batchDelay gathers many changes of usage into one pass over a tenant.
	batchDelay  = time.Second
	urgentDelay = 50 * time.Millisecond
	workers     = 2
)

// Service is the quota feature of one replica.
type Service struct {
	// Balancer runs on the leader.
	Balancer worker.Loop

	catalog *catalog.Catalog
	cluster *provision.Cluster
	client  kubernetes.Interface
	ledgers *ledger.Etcd

	observed                              cache.ResourceEventHandlerRegistration
	sweeper, widener, recounter, refunder worker.Loop
	webhookInForce                        atomic.Bool
	// unanswered is since when the store has been asked in vain, or nil.
	unanswered atomic.Pointer[time.Time]

	mu    sync.Mutex
	books map[string]*ledger.Book
}

// NewService subscribes to the catalog and to the informer of all namespaces, neither of which may be running yet.
func NewService(cat *catalog.Catalog, cluster *provision.Cluster, namespaces cache.SharedInformer, ledgers *ledger.Etcd) (*Service, error) {
	s := &Service{catalog: cat, cluster: cluster, client: cluster.Client, ledgers: ledgers, books: map[string]*ledger.Book{}}
	s.Balancer = worker.Loop{Name: "quota", Workers: workers, All: s.takeOver, Reconcile: s.unlessHeld(s.balance)}
	s.sweeper = worker.Loop{Name: "quota-sweep", Workers: workers, All: s.tenantNames, Reconcile: s.unlessHeld(s.sweep)}
	s.widener = worker.Loop{Name: "quota-widen", Workers: workers, All: s.narrowedNames, Reconcile: s.unlessHeld(s.widen)}
	none := func(context.Context) ([]string, error) { return nil, nil }
	s.recounter = worker.Loop{Name: "quota-recount", Workers: 1, All: none, Reconcile: s.unlessHeld(s.recount)}
	s.refunder = worker.Loop{Name: "quota-refund", Workers: 1, All: none, Reconcile: s.unlessHeld(s.refund)}
	cat.Tenants.OnChange(s.tenantChanged)
	cat.Workspaces.OnChange(s.workspaceChanged)

	var quotasErr error
	s.observed, quotasErr = cluster.Quotas.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { s.quotaChanged(obj.(*corev1.ResourceQuota)) },
		UpdateFunc: func(oldObj, obj any) {
			old, current := oldObj.(*corev1.ResourceQuota), obj.(*corev1.ResourceQuota)
			if tenantOf(old) != tenantOf(current) {
				s.quotaDeleted(cache.DeletedFinalStateUnknown{Obj: old})
			}
			s.quotaChanged(current)
		},
		DeleteFunc: s.quotaDeleted,
	})
	_, namespacesErr := namespaces.AddEventHandler(cache.ResourceEventHandlerFuncs{
		UpdateFunc: func(old, current any) {
			if !maps.Equal(old.(*corev1.Namespace).Labels, current.(*corev1.Namespace).Labels) {
				s.namespaceLeft(old)
			}
		},
		DeleteFunc: s.namespaceLeft,
	})
	return s, errors.Join(quotasErr, namespacesErr)
}

// EveryReplica returns the loops that finish what this replica's own memory or refusals have left to do.
func (s *Service) EveryReplica() []*worker.Loop {
	return []*worker.Loop{&s.sweeper, &s.widener, &s.recounter, &s.refunder}
}

// cached returns nil unless the informer knows a share's object by that name.
func (s *Service) cached(name string) *corev1.ResourceQuota {
	obj, _, _ := s.cluster.Quotas.GetStore().GetByKey(name)
	if quota, found := obj.(*corev1.ResourceQuota); found && tenantOf(quota) != "" {
		return quota
	}
	return nil
}

func (s *Service) quotaChanged(quota *corev1.ResourceQuota) {
	tenant := tenantOf(quota)
	if tenant == "" {
		return
	}
	view := viewOf(quota)
	s.withBook(tenant, func(book *ledger.Book) { book.Observe(view) })
	delay := batchDelay
	if len(view.Share) > 0 && !ledger.Covers(view.Share, view.Used) {
		// A recount found more than the share, so the tenant may be in debt.
		delay = urgentDelay
	}
	s.Balancer.AddAfter(tenant, delay)
	if narrowed(quota) {
		s.widener.AddAfter(nameOf(view.Key), narrowFor)
	}
}

func (s *Service) quotaDeleted(obj any) {
	missed, unknown := obj.(cache.DeletedFinalStateUnknown)
	if unknown {
		obj = missed.Obj
	}
	quota, ok := obj.(*corev1.ResourceQuota)
	if !ok || tenantOf(quota) == "" {
		return
	}
	s.withBook(tenantOf(quota), func(book *ledger.Book) {
		view := viewOf(quota)
		if view.Gone = true; unknown {
			book.Vanished(view)
		} else {
			book.Observe(view)
		}
	})
	s.sweeper.AddAfter(tenantOf(quota), urgentDelay)
}

func (s *Service) namespaceLeft(obj any) {
	if missed, unknown := obj.(cache.DeletedFinalStateUnknown); unknown {
		obj = missed.Obj
	}
	if namespace, ok := obj.(*corev1.Namespace); ok && s.existingBook(namespace.Labels[v1alpha1.TenantLabel]) != nil {
		s.sweeper.AddAfter(namespace.Labels[v1alpha1.TenantLabel], urgentDelay)
	}
}

func (s *Service) tenantChanged(old, current *v1alpha1.Tenant) {
	if name := cmp.Or(current, old).Name; !apiequality.Semantic.DeepEqual(poolsOf(old).quotas, poolsOf(current).quotas) {
		s.declareAll(name)
		s.Balancer.AddAfter(name, urgentDelay)
		s.sweeper.AddAfter(name, batchDelay)
	}
}

func (s *Service) workspaceChanged(old, current *v1alpha1.Workspace) {
	if old != nil && current != nil && old.UID == current.UID && old.Generation == current.Generation &&
		old.DeletionTimestamp.Equal(current.DeletionTimestamp) && apiequality.Semantic.DeepEqual(old.Status.Clusters, current.Status.Clusters) {
		return
	}
	for _, workspace := range []*v1alpha1.Workspace{old, current} {
		if workspace == nil || s.existingBook(workspace.Spec.Tenant) == nil {
			continue
		}
		s.declare(workspace)
		s.Balancer.AddAfter(workspace.Spec.Tenant, batchDelay)
		if current == nil || current.UID != workspace.UID {
			s.sweeper.AddAfter(workspace.Spec.Tenant, urgentDelay)
		}
	}
}

func (s *Service) existingBook(tenant string) *ledger.Book {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.books[tenant]
}

// withBook calls use, which must not wait for anything, while the book cannot be dropped.
func (s *Service) withBook(tenant string, use func(*ledger.Book)) *ledger.Book {
	s.mu.Lock()
	defer s.mu.Unlock()
	book := s.books[tenant]
	if book == nil {
		book = ledger.NewBook(s.ledgers.Store(tenant), tenantHost{s, tenant}, clock.RealClock{})
		s.books[tenant] = book
		s.tell(book, tenant, s.catalog.WorkspacesOfTenant(tenant))
	}
	use(book)
	return book
}

// declare brings the book up to date with a workspace. Requests call it too, since the mirror's handlers may lag.
func (s *Service) declare(workspace *v1alpha1.Workspace) *ledger.Book {
	tenant := workspace.Spec.Tenant
	return s.withBook(tenant, func(book *ledger.Book) { s.tell(book, tenant, []*v1alpha1.Workspace{workspace}) })
}

func (s *Service) declareAll(tenant string) *ledger.Book {
	return s.withBook(tenant, func(book *ledger.Book) { s.tell(book, tenant, s.catalog.WorkspacesOfTenant(tenant)) })
}

// tell reads each workspace again, so that the order of its callers does not matter.
func (s *Service) tell(book *ledger.Book, tenant string, workspaces []*v1alpha1.Workspace) {
	pools := poolsOf(s.catalog.Tenants.Get(tenant))
	for _, workspace := range workspaces {
		var local, remote *ledger.Terms
		if latest := s.catalog.Workspaces.Get(workspace.Name); latest != nil && latest.Spec.Tenant == tenant {
			local = &ledger.Terms{Reserved: pools.reserved(latest)}
			if latest.UID == workspace.UID && len(latest.Status.Clusters) > 0 {
				remote = &ledger.Terms{Placed: pools.placed(latest.Status.Clusters)}
			}
		}
		book.Declare(workspace.Name, local)
		book.Declare(remoteHolder(workspace), remote)
	}
}

type reconciler = func(ctx context.Context, name string) (time.Duration, error)

func (s *Service) unlessHeld(reconcile reconciler) reconciler {
	return func(ctx context.Context, name string) (time.Duration, error) {
		if s.catalog.Recovery.Hold(ctx) != nil {
			return batchDelay, nil
		}
		return reconcile(ctx, name)
	}
}

// tenantNames returns the tenants that have quotas or anything left of them. It waits out an outage.
func (s *Service) tenantNames(ctx context.Context) ([]string, error) {
	for {
		names, err := s.catalog.Tenants.Names(ctx)
		if err != nil {
			return nil, err
		}
		names = slices.DeleteFunc(names, func(name string) bool {
			tenant := s.catalog.Tenants.Get(name)
			return tenant == nil || len(tenant.Spec.Quotas)+len(tenant.Status.Quotas) == 0
		})
		if recorded, err := s.ledgers.Tenants(ctx); err == nil {
			return append(names, recorded...), nil
		}
		worker.Pause(ctx, batchDelay)
	}
}
