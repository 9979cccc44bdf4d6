package provision

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/render"
	"github.com/tenantry/tenantry/pkg/status"
)

// ReasonTerminating is the reason of the error with which Delete waits.
const ReasonTerminating = "Terminating"

// onlyBindingsRemain matches the namespace controller's report that it has deleted everything else.
var onlyBindingsRemain = regexp.MustCompile(`^[^,]*: rolebindings\.rbac\.authorization\.k8s\.io has \d+ resource instances$`)

// claimed returns the namespace, read from the cluster itself, if the claim's owner holds it.
func (c *Cluster) claimed(ctx context.Context, claim render.Claim) (*corev1.Namespace, error) {
	if err := c.WaitForCaches(ctx); err != nil {
		return nil, err
	}
	live, err := c.read(ctx, c.namespaces, "", claim.Name)
	if live == nil || OwnerOf(live) != claim.Owner {
		return nil, err
	}
	return live.(*corev1.Namespace), nil
}

// Delete deletes the workspace's namespace, and returns nil once it has none. Until then the error says what is left.
//
// The cluster would delete the bindings at once and lock out the people who could clear a stuck finalizer.
// So those in the plan, which may be nil, are held until nothing else remains.
func (c *Cluster) Delete(ctx context.Context, claim render.Claim, plan *render.Plan) error {
	namespace, err := c.claimed(ctx, claim)
	if namespace == nil {
		return err
	}
	if plan != nil && newer(namespace, plan.Stamp) {
		return ErrNewerState
	}
	if remaining := condition(namespace, corev1.NamespaceContentRemaining); onlyBindingsRemain.MatchString(remaining) {
		plan = nil
	}
	if err := c.holdAccess(ctx, namespace, plan); err != nil {
		return err
	}
	if namespace.DeletionTimestamp == nil {
		if err := c.delete(ctx, c.namespaces, namespace); err != nil {
			return err
		}
	}
	var blockers []string
	for _, found := range namespace.Status.Conditions {
		if found.Status == corev1.ConditionTrue {
			blockers = append(blockers, found.Message)
		}
	}
	if len(namespace.Finalizers) > 0 {
		blockers = append(blockers, "It has the finalizers "+strings.Join(namespace.Finalizers, ", "))
	}
	return status.Problemf(ReasonTerminating, "%s", strings.Join(slices.Insert(blockers, 0, fmt.Sprintf("waiting for namespace %q to be deleted", claim.Name)), ". "))
}

func condition(namespace *corev1.Namespace, kind corev1.NamespaceConditionType) string {
	for _, found := range namespace.Status.Conditions {
		if found.Type == kind && found.Status == corev1.ConditionTrue {
			return found.Message
		}
	}
	return ""
}

func (c *Cluster) holdAccess(ctx context.Context, namespace *corev1.Namespace, plan *render.Plan) error {
	p := &pass{Cluster: c, plan: plan}
	var errs []error
	for _, live := range c.bindings.list(namespace.Name) {
		if !managed(live) {
			continue
		}
		held := slices.Contains(live.GetFinalizers(), v1alpha1.AccessFinalizer)
		if plan == nil || plan.Find(c.bindings.gvk.GroupKind(), live.GetName()) == nil {
			errs = append(errs, c.deleteBinding(ctx, live))
			continue
		}
		wanted := plan.Find(c.bindings.gvk.GroupKind(), live.GetName()).DeepCopy()
		wanted.SetFinalizers([]string{v1alpha1.AccessFinalizer})
		it := item{kind: c.bindings, live: live, wanted: mark(wanted, plan)}
		if (held || live.GetDeletionTimestamp() == nil) && !c.bindings.inSync(it.wanted, live) {
			// Once the deletion has begun, the binding may be gone already and cannot be made again.
			if _, err := p.writeItem(ctx, it); !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
				errs = append(errs, err)
			}
		}
	}
	return errors.Join(errs...)
}

// deleteBinding also lifts Tenantry's hold, since a binding that is being deleted still grants.
func (c *Cluster) deleteBinding(ctx context.Context, live metav1.Object) (err error) {
	if slices.Contains(live.GetFinalizers(), v1alpha1.AccessFinalizer) {
		patch := fmt.Appendf(nil, `{"metadata":{"$deleteFromPrimitiveList/finalizers":[%q]}}`, v1alpha1.AccessFinalizer)
		if live, err = c.patch(ctx, c.bindings, live.GetNamespace(), live.GetName(), types.StrategicMergePatchType, patch); apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
	}
	if live.GetDeletionTimestamp() != nil {
		return nil
	}
	return c.delete(ctx, c.bindings, live)
}

// Revoke removes Tenantry's bindings from the workspace's namespace, and reports whether there is such a namespace.
func (c *Cluster) Revoke(ctx context.Context, claim render.Claim) (bool, error) {
	namespace, err := c.claimed(ctx, claim)
	if namespace == nil {
		return false, err
	}
	return true, c.revokeAll(ctx, namespace)
}

// revokeAll reads the cluster itself, since no later pass will catch a binding that the cache has missed.
func (c *Cluster) revokeAll(ctx context.Context, namespace *corev1.Namespace) error {
	bindings, err := c.Client.RbacV1().RoleBindings(namespace.Name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range bindings.Items {
		if binding := &bindings.Items[i]; written(binding) {
			err = errors.Join(err, c.deleteBinding(ctx, binding))
		}
	}
	return err
}

// Release keeps the workspace's namespace and what is in it, but for Tenantry's bindings, quotas and claim.
// The tenant label stays: without it, every tenant's isolation would admit the namespace as the platform's.
func (c *Cluster) Release(ctx context.Context, claim render.Claim) error {
	namespace, err := c.claimed(ctx, claim)
	if namespace == nil {
		return err
	}
	if err := c.revokeAll(ctx, namespace); err != nil {
		return err
	}
	items, _, err := c.managedObjects(ctx, namespace)
	if err := errors.Join(err, each(items, func(it item) error {
		switch {
		case it.kind == c.bindings:
			return nil
		case it.kind.resource.GroupResource() == corev1.Resource("resourcequotas") && strings.HasPrefix(it.live.GetName(), validation.ReservedNamePrefix):
			return c.delete(ctx, it.kind, it.live)
		default:
			return c.letGo(ctx, it)
		}
	})); err != nil {
		return err
	}
	return c.letGo(ctx, item{kind: c.namespaces, live: namespace})
}

// letGo hands an object over to its users. Its digest stays, so that Tenantry can take it back if it is wanted again.
func (c *Cluster) letGo(ctx context.Context, it item) error {
	var patch struct {
		Metadata struct {
			UID         types.UID          `json:"uid"`
			Labels      map[string]*string `json:"labels"`
			Annotations map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.UID = it.live.GetUID()
	patch.Metadata.Labels = map[string]*string{v1alpha1.WorkspaceLabel: nil}
	if it.kind != c.namespaces {
		patch.Metadata.Labels[v1alpha1.TenantLabel] = nil
	}
	patch.Metadata.Annotations = map[string]*string{
		v1alpha1.WorkspaceUIDAnnotation: nil, v1alpha1.ExpiresAnnotation: nil, v1alpha1.KindsAnnotation: nil, v1alpha1.GenerationsAnnotation: nil,
	}
	encoded, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	if _, err := c.patch(ctx, it.kind, it.live.GetNamespace(), it.live.GetName(), types.MergePatchType, encoded); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("releasing %s: %w", describe(it.kind, it.live.GetName()), err)
	}
	return nil
}
