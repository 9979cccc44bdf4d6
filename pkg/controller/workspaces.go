// Package controller keeps namespaces and statuses in step with Tenants, Workspaces and WorkspaceTemplates.
// Requests call the same code as the work queues do, so what a request leaves undone is finished later.
package controller

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/catalog"
	"github.com/tenantry/tenantry/pkg/generated/clientset/versioned"
	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/render"
	"github.com/tenantry/tenantry/pkg/status"
	"github.com/tenantry/tenantry/pkg/worker"
)

const (
	workspaceWorkers = 16
	// requestTimeout is how long a request waits for the cluster before it answers with Ready=False.
	requestTimeout = 5 * time.Second
	statusTimeout  = 5 * time.Second
	// requestLead is the head start of a create request, which may be running on another replica.
	requestLead = 2 * time.Second
	busyDelay   = 100 * time.Millisecond
	holdDelay   = time.Second
	maxAttempts = 5
)

// Workspaces reconciles Workspaces.
type Workspaces struct {
	Catalog  *catalog.Catalog
	Host     *provision.Cluster
	Renderer *render.Renderer
	// Secret returns a shared Secret, or nil.
	Secret func(name string) *corev1.Secret
	// WaitForSecrets returns once Secret can be trusted.
	WaitForSecrets func(ctx context.Context) error
	// Client makes the deletions that are due, so that they pass the same checks as anyone's.
	Client   versioned.Interface
	Recorder record.EventRecorder
	// Accounts tell which account a manager is.
	Accounts []Accounts
	// Cleanups run for a deleted workspace, beside the removal of its namespace. It stays until all return nil.
	Cleanups []func(ctx context.Context, workspace *v1alpha1.Workspace) error

	Loop  worker.Loop
	locks worker.Locks
}

// Connect subscribes the controller to everything that its work depends on.
func (c *Workspaces) Connect() {
	cat := c.Catalog
	c.Loop.Name, c.Loop.Workers, c.Loop.All, c.Loop.Reconcile = "workspaces", workspaceWorkers, cat.Workspaces.Names, c.work
	c.Loop.Group = cat.TenantOf
	c.Host.OnChange = func(namespace string) {
		if cat.Workspaces.Get(namespace) != nil {
			c.Loop.AddAfter(namespace, worker.EchoDelay)
		}
	}
	cat.Workspaces.OnChange(func(old, current *v1alpha1.Workspace) { c.Loop.AddAfter(cmp.Or(current, old).Name, worker.EchoDelay) })
	cat.OnInputChange(c.Loop.Add)
}

// ManagerChanged queues the workspaces that name a subject whose account was created or deleted.
func (c *Workspaces) ManagerChanged(subject v1alpha1.Subject) {
	for _, workspace := range c.Catalog.WorkspacesNaming(subject.String()) {
		c.Loop.Add(workspace.Name)
	}
}

func (c *Workspaces) work(ctx context.Context, name string) (time.Duration, error) {
	workspace := c.Catalog.Workspaces.Get(name)
	if workspace == nil {
		return 0, nil
	}
	if lead := requestLead - time.Since(workspace.CreationTimestamp.Time); lead > 0 && workspace.Status.ObservedGeneration == 0 && workspace.DeletionTimestamp == nil {
		return min(lead, requestLead), nil
	}
	unlock := c.locks.TryLock(name)
	if unlock == nil {
		return busyDelay, nil
	}
	defer unlock()
	again, err := c.reconcile(ctx, name)
	if due := c.Catalog.Workspaces.Get(name); due != nil {
		err = errors.Join(err, c.deleteIfExpired(ctx, due))
	}
	return again, err
}

// Provision reconciles a workspace within the request that stored it, and returns it with its new status.
func (c *Workspaces) Provision(ctx context.Context, stored *v1alpha1.Workspace) *v1alpha1.Workspace {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	unlock, err := c.locks.Lock(ctx, stored.Name)
	if err == nil {
		defer unlock()
		_, err = c.reconcile(ctx, stored.Name)
	}
	if err != nil {
		klog.V(2).InfoS("Leaving the workspace to the controller", "workspace", stored.Name, "reason", err)
	}
	return c.Catalog.Workspaces.Refresh(stored)
}

func (c *Workspaces) reconcile(ctx context.Context, name string) (time.Duration, error) {
	if c.Catalog.Recovery.Hold(ctx) != nil {
		return holdDelay, nil
	}
	for attempt := 1; ; attempt++ {
		workspace := c.Catalog.Workspaces.Get(name)
		if workspace == nil {
			return 0, nil
		}
		workspace, again, err := c.observe(ctx, workspace)
		if err != nil {
			return again, worker.IgnoreGone(err)
		}
		var outcome outcome
		if workspace.DeletionTimestamp != nil {
			outcome = c.remove(ctx, workspace)
		} else {
			outcome = c.apply(ctx, workspace)
		}
		if provision.Overtaken(outcome.err) && attempt < maxAttempts && c.Catalog.DB.Sync(ctx) == nil {
			continue
		}
		if outcome.removed || provision.Conflicted(outcome.err) || errors.Is(ctx.Err(), context.Canceled) {
			return again, outcome.err
		}
		err = worker.IgnoreGone(c.report(ctx, workspace, outcome))
		if waitsForEvent(outcome.err) {
			return again, err
		}
		return again, errors.Join(outcome.err, err)
	}
}

func waitsForEvent(err error) bool {
	switch status.Reason(err) {
	case reasonTenantNotFound, provision.ReasonNamespaceConflict, provision.ReasonNamespaceTerminating, provision.ReasonTerminating:
		return true
	default:
		return false
	}
}

// observe stores the expiries that have passed and the state of the manager's account, which decide who has access.
// It returns when the next expiry is due.
func (c *Workspaces) observe(ctx context.Context, workspace *v1alpha1.Workspace) (*v1alpha1.Workspace, time.Duration, error) {
	now := time.Now()
	// Not knowing the manager must not hold up anyone's revocation, so it only brings the next pass forward.
	recordManager, managerErr := c.observeManager(ctx, workspace)
	workspace, err := c.update(ctx, workspace, func(latest *v1alpha1.Workspace) {
		latest.Status.ExpiredThrough, _ = access.Expiries(latest.Spec.Members, latest.Status.ExpiredThrough, now)
		recordManager(latest)
	})
	_, next := access.Expiries(workspace.Spec.Members, nil, now)
	deadlines := append(expiryDeadlines(workspace), next)
	if managerErr != nil {
		deadlines = append(deadlines, &metav1.Time{Time: now.Add(holdDelay)})
	}
	return workspace, soonest(now, deadlines...), err
}

// soonest returns the time until the first of the deadlines that is still to come, or 0.
func soonest(now time.Time, deadlines ...*metav1.Time) time.Duration {
	var wait time.Duration
	for _, deadline := range deadlines {
		if deadline != nil && deadline.After(now) && (wait == 0 || deadline.Sub(now) < wait) {
			wait = deadline.Sub(now)
		}
	}
	return wait
}

func (c *Workspaces) update(ctx context.Context, workspace *v1alpha1.Workspace, change func(*v1alpha1.Workspace)) (*v1alpha1.Workspace, error) {
	// A pass that ran out of time must still be able to say so.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statusTimeout)
	defer cancel()
	return status.Update(ctx, c.Catalog.Workspaces, c.Recorder, workspace, change)
}
