package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/render"
	"github.com/tenantry/tenantry/pkg/status"
)

const reasonTenantNotFound = "TenantNotFound"

// outcome is what one pass did on the host.
type outcome struct {
	plan      *render.Plan
	namespace *corev1.Namespace
	// removed means that the Workspace is no longer the controller's to report on.
	removed bool
	err     error
}

// Input gathers what a workspace is rendered from.
func (c *Workspaces) Input(ctx context.Context, workspace *v1alpha1.Workspace) (render.Input, error) {
	in := render.Input{
		Tenant: c.Catalog.Tenants.Get(workspace.Spec.Tenant), Workspace: workspace,
		Template: c.Catalog.Templates.Get, Secret: c.Secret, Epoch: c.Catalog.Recovery.Epoch(),
	}
	if in.Tenant == nil {
		return in, status.Problemf(reasonTenantNotFound, "waiting for tenant %q, which does not exist", workspace.Spec.Tenant)
	}
	return in, c.WaitForSecrets(ctx)
}

func (c *Workspaces) apply(ctx context.Context, workspace *v1alpha1.Workspace) outcome {
	in, err := c.Input(ctx, workspace)
	if err != nil {
		return outcome{err: err}
	}
	plan := c.Renderer.Render(in)
	if err := c.Host.WaitForCaches(ctx); err != nil {
		return outcome{err: err}
	}
	keepPastExpiry(plan, workspace, c.Host.Namespace(workspace.Name), time.Now())
	namespace, err := c.Host.Apply(ctx, plan)
	return outcome{plan: plan, namespace: namespace, err: err}
}

func (c *Workspaces) remove(ctx context.Context, workspace *v1alpha1.Workspace) outcome {
	if !slices.Contains(workspace.Finalizers, v1alpha1.NamespaceFinalizer) {
		return outcome{removed: true}
	}
	var err error
	if claim := render.ClaimOf(workspace); workspace.Spec.DeletionPolicy == v1alpha1.DeletionRetain {
		err = c.Host.Release(ctx, claim)
	} else {
		var plan *render.Plan
		if in, inputErr := c.Input(ctx, workspace); inputErr == nil {
			plan = c.Renderer.Render(in)
		}
		err = c.Host.Delete(ctx, claim, plan)
	}
	for _, cleanup := range c.Cleanups {
		err = errors.Join(err, cleanup(ctx, workspace))
	}
	if err != nil {
		return outcome{err: err}
	}
	return outcome{removed: true, err: c.Catalog.Workspaces.RemoveFinalizer(ctx, workspace, v1alpha1.NamespaceFinalizer)}
}

// report writes an outcome into the workspace's status.
func (c *Workspaces) report(ctx context.Context, workspace *v1alpha1.Workspace, outcome outcome) error {
	conditions := []metav1.Condition{status.Ready(outcome.err, fmt.Sprintf("namespace %q is guarded and usable", workspace.Name))}
	namespace := outcome.namespace
	if previous := workspace.Status.NamespaceUID; namespace != nil && previous != "" && previous != namespace.UID {
		conditions = append(conditions, metav1.Condition{
			Type: v1alpha1.ConditionNamespaceRecreated, Status: metav1.ConditionTrue, Reason: "NamespaceRecreated",
			Message: fmt.Sprintf("namespace %q was deleted behind Tenantry's back, and was created again, empty, at %s",
				workspace.Name, namespace.CreationTimestamp.UTC().Format(time.RFC3339)),
		})
	}
	expiring := expiryCondition(workspace, c.Host.Namespace(workspace.Name), time.Now())
	handMade := len(c.Host.HandMadeBindings(workspace.Name))

	_, err := c.update(ctx, workspace, func(latest *v1alpha1.Workspace) {
		if latest.Status.ObservedGeneration > workspace.Generation {
			return
		}
		status.Set(latest, workspace.Generation, conditions...)
		status.SetOrRemove(latest, v1alpha1.ConditionExpiring, expiring)
		if outcome.plan != nil {
			latest.Status.ObservedSources = outcome.plan.Stamp.String()
		}
		if namespace != nil {
			latest.Status.NamespaceUID, latest.Status.HandMadeBindings = namespace.UID, int32(handMade)
		}
	})
	return err
}
