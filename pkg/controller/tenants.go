package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/catalog"
	"github.com/tenantry/tenantry/pkg/generated/clientset/versioned"
	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/status"
	"github.com/tenantry/tenantry/pkg/worker"
)

const tenantWorkers = 4

// Tenants reconciles Tenants.
type Tenants struct {
	Catalog *catalog.Catalog
	// Client creates default workspaces, so that they pass the same checks as anyone's.
	Client   versioned.Interface
	Recorder record.EventRecorder
	// Cleanups run for a deleted tenant whose workspaces are gone. It stays until all return nil.
	Cleanups []func(ctx context.Context, tenant *v1alpha1.Tenant) error

	Loop  worker.Loop
	locks worker.Locks
}

// Connect subscribes the controller to everything that its work depends on.
func (c *Tenants) Connect() {
	cat := c.Catalog
	c.Loop.Name, c.Loop.Workers, c.Loop.All, c.Loop.Reconcile = "tenants", tenantWorkers, cat.Tenants.Names, c.reconcile
	cat.Tenants.OnChange(func(_, current *v1alpha1.Tenant) {
		if current != nil {
			c.Loop.AddAfter(current.Name, batchDelay(current))
		}
	})
	cat.Workspaces.OnChange(func(old, current *v1alpha1.Workspace) {
		if tenant := cat.Tenants.Get(cmp.Or(current, old).Spec.Tenant); tenant != nil {
			c.Loop.AddAfter(tenant.Name, batchDelay(tenant))
		}
	})
	cat.Templates.OnChange(func(old, current *v1alpha1.WorkspaceTemplate) {
		if old == nil || current == nil {
			for _, tenant := range cat.TenantsRequiring(cmp.Or(current, old).Name) {
				c.Loop.Add(tenant.Name)
			}
		}
	})
}

// Settle reconciles a tenant within the request that stored it, and returns it with its new status.
func (c *Tenants) Settle(ctx context.Context, stored *v1alpha1.Tenant) *v1alpha1.Tenant {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	if _, err := c.reconcile(ctx, stored.Name); err != nil {
		klog.V(2).InfoS("Leaving the tenant to the controller", "tenant", stored.Name, "reason", err)
	}
	return c.Catalog.Tenants.Refresh(stored)
}

func (c *Tenants) reconcile(ctx context.Context, name string) (time.Duration, error) {
	if c.Catalog.Recovery.Hold(ctx) != nil {
		return holdDelay, nil
	}
	unlock, err := c.locks.Lock(ctx, name)
	if err != nil {
		return 0, err
	}
	defer unlock()
	tenant := c.Catalog.Tenants.Get(name)
	if tenant == nil {
		return 0, nil
	}

	offboardErr := c.offboard(ctx, tenant)
	var problem error
	defaultCreated := tenant.Status.DefaultWorkspaceCreated
	switch {
	case tenant.DeletionTimestamp != nil:
		if problem = c.cleanUp(ctx, tenant); problem == nil {
			return 0, c.Catalog.Tenants.RemoveFinalizer(ctx, tenant, v1alpha1.WorkspacesFinalizer)
		}
	case tenant.Spec.DefaultWorkspace && !defaultCreated:
		problem = c.createDefaultWorkspace(ctx, tenant)
		defaultCreated = problem == nil
	}

	now := time.Now()
	progress := rolloutOf(tenant, c.Catalog.WorkspacesOfTenant(name))
	ready := progress.condition(cmp.Or(problem, c.missingTemplates(tenant)))
	_, err = status.Update(ctx, c.Catalog.Tenants, c.Recorder, tenant, func(latest *v1alpha1.Tenant) {
		state := &latest.Status
		state.DefaultWorkspaceCreated = state.DefaultWorkspaceCreated || defaultCreated
		if latest.Generation != tenant.Generation {
			return
		}
		if offboardErr == nil {
			state.Offboarding = nil
		}
		state.ExpiredThrough, _ = access.Expiries(latest.Spec.Members, state.ExpiredThrough, now)
		state.Workspaces, state.ReadyWorkspaces, state.UpdatedWorkspaces = progress.total, progress.ready, progress.updated
		status.Set(latest, tenant.Generation, ready)
	})
	if waitsForEvent(problem) {
		problem = nil
	}
	_, next := access.Expiries(tenant.Spec.Members, nil, now)
	return soonest(now, next), errors.Join(offboardErr, problem, worker.IgnoreGone(err))
}

// offboard removes the subjects that left the tenant from its workspaces.
func (c *Tenants) offboard(ctx context.Context, tenant *v1alpha1.Tenant) error {
	if len(tenant.Status.Offboarding) == 0 {
		return nil
	}
	departed := sets.New(tenant.Status.Offboarding...)
	left := func(member v1alpha1.Member) bool { return departed.Has(access.Canonical(member.Subject())) }
	var group errgroup.Group
	group.SetLimit(workspaceWorkers)
	for _, workspace := range c.Catalog.WorkspacesOfTenant(tenant.Name) {
		if !slices.ContainsFunc(access.Named(workspace), left) {
			continue
		}
		group.Go(func() error {
			_, err := c.Catalog.Workspaces.Update(ctx, workspace, func(latest *v1alpha1.Workspace) {
				latest.Generation++
				latest.Spec.Members = slices.DeleteFunc(latest.Spec.Members, left)
				if manager := latest.Spec.Manager; manager != nil && left(manager.As(access.RoleManager)) {
					latest.Spec.Manager = nil
					access.ForgetManager(latest)
				}
			})
			return worker.IgnoreGone(err)
		})
	}
	return group.Wait()
}

func (c *Tenants) createDefaultWorkspace(ctx context.Context, tenant *v1alpha1.Tenant) error {
	if c.Catalog.TenantOf(tenant.Name) == tenant.Name {
		return nil
	}
	workspace := &v1alpha1.Workspace{ObjectMeta: metav1.ObjectMeta{Name: tenant.Name}, Spec: v1alpha1.WorkspaceSpec{Tenant: tenant.Name}}
	_, err := c.Client.TenancyV1alpha1().Workspaces().Create(ctx, workspace, metav1.CreateOptions{FieldManager: provision.FieldManager})
	if err != nil && (!apierrors.IsAlreadyExists(err) || c.Catalog.TenantOf(tenant.Name) != tenant.Name) {
		return status.Problemf("DefaultWorkspaceFailed", "creating the default workspace: %v", err)
	}
	return nil
}

func (c *Tenants) missingTemplates(tenant *v1alpha1.Tenant) error {
	missing := slices.DeleteFunc(slices.Clone(tenant.RequiredTemplates()), func(name string) bool { return c.Catalog.Templates.Get(name) != nil })
	if len(missing) > 0 {
		return status.Problemf("TemplateNotFound", "required templates do not exist yet: %s", status.Names(missing))
	}
	return nil
}

func (c *Tenants) cleanUp(ctx context.Context, tenant *v1alpha1.Tenant) error {
	var remaining []string
	for _, workspace := range c.Catalog.WorkspacesOfTenant(tenant.Name) {
		remaining = append(remaining, workspace.Name)
	}
	if len(remaining) > 0 {
		return status.Problemf(provision.ReasonTerminating, "waiting for workspaces to be deleted: %s", status.Names(remaining))
	}
	var err error
	for _, cleanup := range c.Cleanups {
		err = errors.Join(err, cleanup(ctx, tenant))
	}
	return err
}
