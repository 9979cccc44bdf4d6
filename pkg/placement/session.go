package placement

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/klog/v2"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/policy"
	"github.com/tenantry/tenantry/pkg/provision"
	workspaceregistry "github.com/tenantry/tenantry/pkg/registry/workspace"
	"github.com/tenantry/tenantry/pkg/render"
	"github.com/tenantry/tenantry/pkg/worker"
)

const (
	memberWorkers = 16
	// revocationTimeout keeps one stuck revocation from holding back the rest of a catch-up for long.
	revocationTimeout = 10 * time.Second
)

// session is the work on one cluster while it answers. It starts from fresh caches each time.
type session struct {
	*Controller
	name       string
	connection *connection
	// user is whom the cluster takes Tenantry for.
	user string

	informers informers.SharedInformerFactory
	cluster   *provision.Cluster
	trust     *workspaceregistry.BindingIndex
	// tasks run for as long as the caches do.
	tasks []func(context.Context) error
	loop  worker.Loop
	stop  func()
}

func (m *member) newSession(conn *connection, user string) (_ *session, err error) {
	s := &session{Controller: m.Controller, name: m.name, connection: conn, user: user}
	s.informers = informers.NewSharedInformerFactoryWithOptions(conn.client, 0, informers.WithTransform(worker.DropManagedFields))
	if s.cluster, err = provision.NewCluster(conn.config, conn.client, s.informers); err != nil {
		return nil, err
	}
	if s.trust, err = workspaceregistry.NewBindingIndex(s.informers); err != nil {
		return nil, err
	}
	s.cluster.OnChange = func(namespace string) {
		if s.Catalog.Workspaces.Get(namespace) != nil {
			s.loop.AddAfter(namespace, worker.EchoDelay)
		}
	}
	guard := policy.NewGuard(conn.client, nil)
	volumes, err := policy.MarkVolumes(s.cluster, s.informers)
	if err != nil {
		return nil, err
	}
	s.cluster.Gates = []provision.Gate{bindQuotas, guard.Gate}
	s.tasks = []func(context.Context) error{s.cluster.Run, guard.Keeper.Run, guard.Prove, volumes.Run}
	s.loop.Name, s.loop.Workers, s.loop.Group, s.loop.Reconcile = "placement-"+s.name, memberWorkers, s.Catalog.TenantOf, s.reconcile
	s.loop.All = func(ctx context.Context) ([]string, error) { return s.workspaceNames(ctx, s.involves) }
	return s, nil
}

func (s *session) start(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	s.stop = func() {
		cancel()
		running.Wait()
	}
	running.Go(func() {
		// Nothing here fails but for the end of the context.
		_ = s.with(ctx, func(ctx context.Context) error {
			s.revokeFirst(ctx)
			return s.loop.Run(ctx)
		})
	})
}

// with does the work once the caches are filled, and then stops them.
func (s *session) with(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer s.connection.dialer.CloseAll()
	defer s.informers.Shutdown()
	defer running.Wait()
	defer cancel()
	s.informers.Start(ctx.Done())
	for _, task := range s.tasks {
		running.Go(func() {
			if err := task(ctx); err != nil && ctx.Err() == nil {
				klog.ErrorS(err, "A task for a member cluster failed", "cluster", s.name)
			}
		})
	}
	if err := wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		return s.synced() && s.Catalog.Recovery.Hold(ctx) == nil, nil
	}); err != nil {
		return fmt.Errorf("waiting to read the cluster: %w", err)
	}
	return work(ctx)
}

func (s *session) synced() bool {
	return s.trust.Synced() && s.informers.Core().V1().Namespaces().Informer().HasSynced()
}

// revokeFirst finishes with the workspaces that have access to take away before the queue starts on any other.
// What fails here, the queue tries again.
func (s *session) revokeFirst(ctx context.Context) {
	names, _ := s.workspaceNames(ctx, func(workspace *v1alpha1.Workspace) bool { return s.owns(workspace) && s.grantsTooMuch(ctx, workspace) })
	_ = eachName(names, func(name string) error {
		ctx, cancel := context.WithTimeout(ctx, revocationTimeout)
		defer cancel()
		_, err := s.reconcile(ctx, name)
		return err
	})
}

// grantsTooMuch reports whether one of Tenantry's bindings on the cluster names someone whom it no longer should.
func (s *session) grantsTooMuch(ctx context.Context, workspace *v1alpha1.Workspace) bool {
	plan := &render.Plan{}
	if slices.Contains(s.chosen(workspace), s.name) {
		var err error
		if plan, _, err = s.render(ctx, workspace); err != nil {
			return false
		}
	}
	return slices.ContainsFunc(s.bindings(workspace.Name), func(live *rbacv1.RoleBinding) bool {
		var wanted rbacv1.RoleBinding
		manifest := plan.Find(render.RoleBindingKind.GroupKind(), live.Name)
		if manifest == nil || runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, &wanted) != nil {
			return true
		}
		return wanted.RoleRef.Name != live.RoleRef.Name || !subjectsOf(&wanted, live.Namespace).IsSuperset(subjectsOf(live, live.Namespace))
	})
}

// bindings returns Tenantry's bindings in a namespace, from the cache.
func (s *session) bindings(namespace string) []*rbacv1.RoleBinding {
	marked := labels.SelectorFromSet(labels.Set{v1alpha1.WorkspaceLabel: namespace})
	// Reading a cache cannot fail.
	bindings, _ := s.informers.Rbac().V1().RoleBindings().Lister().RoleBindings(namespace).List(marked)
	return bindings
}

func subjectsOf(binding *rbacv1.RoleBinding, namespace string) sets.Set[v1alpha1.Subject] {
	subjects := sets.New[v1alpha1.Subject]()
	for _, subject := range binding.Subjects {
		subjects.Insert(access.FromRBAC(subject, namespace))
	}
	return subjects
}

// withdraw makes one pass over every workspace on a deleted MemberCluster, and returns nil if none has bindings left.
func (s *session) withdraw(ctx context.Context) error {
	names, err := s.workspaceNames(ctx, s.involves)
	if err != nil {
		return err
	}
	return eachName(names, func(name string) error {
		workspace := s.Catalog.Workspaces.Get(name)
		if workspace == nil {
			return nil
		}
		result := s.pass(ctx, workspace)
		err := worker.IgnoreGone(s.report(ctx, workspace, result))
		if !result.revoked {
			err = errors.Join(err, result.err)
		}
		if err != nil {
			return fmt.Errorf("workspace %q: %w", name, err)
		}
		return nil
	})
}

// eachName tries every name, several at a time, and returns the first error.
func eachName(names []string, do func(name string) error) error {
	var group errgroup.Group
	group.SetLimit(memberWorkers)
	for _, name := range names {
		group.Go(func() error { return do(name) })
	}
	return group.Wait()
}

func (s *session) orphans() []string {
	marked, _ := labels.Parse(v1alpha1.WorkspaceLabel)
	namespaces, _ := s.informers.Core().V1().Namespaces().Lister().List(marked)
	var names []string
	for _, namespace := range namespaces {
		if workspace := s.Catalog.Workspaces.Get(namespace.Name); provision.OwnerOf(namespace) != "" && (workspace == nil || !s.owns(workspace)) {
			names = append(names, namespace.Name)
		}
	}
	slices.Sort(names)
	return names[:min(len(names), validation.MaxListItems)]
}
