package controller

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/render"
	"github.com/tenantry/tenantry/pkg/worker"
)

const (
	expiryWarning = 24 * time.Hour
	reasonExpired = "Expired"
)

func expiryDeadlines(workspace *v1alpha1.Workspace) []*metav1.Time {
	expires := workspace.Spec.Expires
	if expires == nil {
		return nil
	}
	return []*metav1.Time{{Time: expires.Add(-expiryWarning)}, expires}
}

// keepPastExpiry leaves the namespace's expiry as it is once the workspace's has passed. Copying it then would let
// an old backup bring about the very agreement that is meant to guard against one.
func keepPastExpiry(plan *render.Plan, workspace *v1alpha1.Workspace, namespace *corev1.Namespace, now time.Time) {
	if expires := workspace.Spec.Expires; expires == nil || expires.After(now) {
		return
	}
	delete(plan.Annotations, v1alpha1.ExpiresAnnotation)
	if namespace != nil && namespace.Annotations[v1alpha1.ExpiresAnnotation] != "" {
		plan.Annotations[v1alpha1.ExpiresAnnotation] = namespace.Annotations[v1alpha1.ExpiresAnnotation]
	}
}

func expiryCondition(workspace *v1alpha1.Workspace, namespace *corev1.Namespace, now time.Time) *metav1.Condition {
	expires := workspace.Spec.Expires
	if expires == nil || expires.Sub(now) > expiryWarning {
		return nil
	}
	at := expires.UTC().Format(time.RFC3339)
	reason, message := reasonExpired, "the workspace expired at "+at
	switch {
	case workspace.Spec.DeletionPolicy == v1alpha1.DeletionRefuse:
		reason, message = "DeletionRefused", fmt.Sprintf("the expiry at %s has no effect while spec.deletionPolicy is Refuse", at)
	case expires.After(now):
		reason, message = "ExpiresSoon", fmt.Sprintf("the workspace will be deleted at %s; change or remove spec.expires to keep it", at)
	case workspace.DeletionTimestamp != nil:
	case namespace == nil || provision.OwnerOf(namespace) != workspace.UID || namespace.Annotations[v1alpha1.ExpiresAnnotation] != at:
		reason, message = "NotConfirmed", fmt.Sprintf("the workspace expired at %s, but its namespace does not say so, and so it is kept; set spec.expires again or delete it", at)
	}
	return &metav1.Condition{Type: v1alpha1.ConditionExpiring, Status: metav1.ConditionTrue, Reason: reason, Message: message}
}

// deleteIfExpired acts on the stored condition, so that the warning always comes first.
func (c *Workspaces) deleteIfExpired(ctx context.Context, workspace *v1alpha1.Workspace) error {
	expiring := meta.FindStatusCondition(workspace.Status.Conditions, v1alpha1.ConditionExpiring)
	if expiring == nil || expiring.Reason != reasonExpired || workspace.DeletionTimestamp != nil || c.Catalog.Recovery.Hold(ctx) != nil {
		return nil
	}
	namespace, err := c.Host.Client.CoreV1().Namespaces().Get(ctx, workspace.Name, metav1.GetOptions{})
	if err != nil {
		return worker.IgnoreGone(err)
	}
	if confirmed := expiryCondition(workspace, namespace, time.Now()); confirmed == nil || confirmed.Reason != reasonExpired {
		return nil
	}
	return worker.IgnoreGone(c.Client.TenancyV1alpha1().Workspaces().Delete(ctx, workspace.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &workspace.UID, ResourceVersion: &workspace.ResourceVersion},
	}))
}
