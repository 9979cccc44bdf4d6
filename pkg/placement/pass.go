package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/render"
	"github.com/tenantry/tenantry/pkg/status"
	"github.com/tenantry/tenantry/pkg/worker"
)

const (
	// memberNamespace holds Tenantry's account in the manifest for member clusters.
	memberNamespace = "tenantry-system"
	reasonReserved  = "ReservedNamespace"
	// drainPeriod is how often the cache is read for a cluster that uses more than its limits. Usage makes no event.
	drainPeriod = 5 * time.Second
)

// outcome is what one pass did on a member.
type outcome struct {
	namespace types.UID
	// revoked means that the cluster is not in the placement, and that none of Tenantry's bindings is left.
	revoked bool
	// gone means that the cluster has nothing of the workspace's, and is to get nothing.
	gone bool
	// charge is what the cluster can hold now, or nil if that is not known.
	charge *amounts
	// draining means that the charge is above the limits.
	draining bool
	err      error
}

// owns reports whether the cluster has a namespace that is this workspace's, or was its lost predecessor's.
func (s *session) owns(workspace *v1alpha1.Workspace) bool {
	namespace := s.cluster.Namespace(workspace.Name)
	if namespace == nil {
		return false
	}
	owner := provision.OwnerOf(namespace)
	return owner == workspace.UID || owner != "" && owner == workspace.Status.PredecessorUID
}

// involves looks at the cluster too, since a store that was restored may lack the row.
func (s *session) involves(workspace *v1alpha1.Workspace) bool {
	return rowOf(workspace, s.name) != nil || s.owns(workspace)
}

// claim is the title under which the workspace holds its namespace now. It takes over nothing.
func (s *session) claim(workspace *v1alpha1.Workspace) render.Claim {
	claim := render.Claim{Name: workspace.Name, Owner: workspace.UID}
	if namespace := s.cluster.Namespace(workspace.Name); namespace != nil && s.owns(workspace) {
		claim.Owner = provision.OwnerOf(namespace)
	}
	return claim
}

func (s *session) reconcile(ctx context.Context, name string) (time.Duration, error) {
	if s.Catalog.Recovery.Hold(ctx) != nil {
		return holdDelay, nil
	}
	workspace := s.Catalog.Workspaces.Get(name)
	// A workspace that comes before its tenant, as when a backup is applied, has not left any cluster.
	if workspace == nil || !s.involves(workspace) || workspace.DeletionTimestamp == nil && s.Catalog.Tenants.Get(workspace.Spec.Tenant) == nil {
		return 0, nil
	}
	result := s.pass(ctx, workspace)
	if apierrors.IsConflict(result.err) || errors.Is(ctx.Err(), context.Canceled) {
		return 0, result.err
	}
	err := worker.IgnoreGone(s.report(ctx, workspace, result))
	var again time.Duration
	if result.draining {
		again = drainPeriod
	}
	switch status.Reason(result.err) {
	case provision.ReasonNamespaceConflict, provision.ReasonNamespaceTerminating, provision.ReasonTerminating, reasonReserved:
		return again, err
	default:
		return again, errors.Join(result.err, err)
	}
}

func (s *session) pass(ctx context.Context, workspace *v1alpha1.Workspace) outcome {
	switch {
	case workspace.DeletionTimestamp != nil:
		return s.remove(ctx, workspace)
	case slices.Contains(s.chosen(workspace), s.name):
		return s.place(ctx, workspace)
	default:
		return s.leave(ctx, workspace)
	}
}

// render returns the cluster's plan but for its quotas, and the tenant that it came from.
func (s *session) render(ctx context.Context, workspace *v1alpha1.Workspace) (*render.Plan, *v1alpha1.Tenant, error) {
	in, err := s.Input(ctx, workspace)
	if err != nil {
		return nil, nil, err
	}
	in.Cluster = s.name
	plan := s.Renderer.Render(in)
	if placement := workspace.Spec.Placement; placement != nil {
		applyOverrides(plan, placement, s.name)
	}
	return plan, in.Tenant, nil
}

func (s *session) place(ctx context.Context, workspace *v1alpha1.Workspace) outcome {
	if err := s.mayHave(workspace); err != nil {
		return outcome{err: err, charge: &amounts{}}
	}
	plan, tenant, err := s.render(ctx, workspace)
	if err != nil {
		return outcome{err: err}
	}
	wanted := workspace.Spec.Placement.Quotas
	if s.cluster.Namespace(workspace.Name) != nil && !s.owns(workspace) && !workspace.Spec.Adopt {
		// The applier will refuse this namespace, so it must cost the tenant nothing.
		wanted = nil
	}
	return s.applyWithQuotas(ctx, tenant, workspace, plan, wanted)
}

// mayHave refuses a name with which the workspace would gain rights on this cluster.
func (s *session) mayHave(workspace *v1alpha1.Workspace) error {
	name := workspace.Name
	home := access.HomeNamespace(v1alpha1.Subject{Kind: v1alpha1.UserKind, Name: s.user})
	if validation.ReservedNamespace(name, memberNamespace) || name == home {
		return status.Problemf(reasonReserved, "namespace %q is the cluster's own or holds Tenantry's account, and can never be a workspace there", name)
	}
	elsewhere := func(namespace string) bool { return s.Catalog.TenantOf(namespace) != workspace.Spec.Tenant }
	if !workspace.Spec.Adopt && s.cluster.Namespace(name) == nil && slices.ContainsFunc(s.trust.Trusting(name), elsewhere) {
		return status.Problemf("NamespaceTrusted", "the ServiceAccounts of a namespace %q already hold rights elsewhere on the cluster; a platform admin can allow it with spec.adopt", name)
	}
	return nil
}

// leave takes away access and room to grow. The guards stay current, and the contents stay as they are.
func (s *session) leave(ctx context.Context, workspace *v1alpha1.Workspace) outcome {
	if row := rowOf(workspace, s.name); row == nil || row.Reason != reasonKept || !s.owns(workspace) || len(s.bindings(workspace.Name)) > 0 {
		if found, err := s.cluster.Revoke(ctx, s.claim(workspace)); err != nil {
			return outcome{err: err}
		} else if !found {
			return outcome{revoked: true, gone: true}
		}
	}
	plan, tenant, err := s.render(ctx, workspace)
	if err != nil {
		return outcome{revoked: true, err: err}
	}
	plan.Adopt, plan.Partial, plan.Problems = false, true, nil
	plan.Objects = slices.DeleteFunc(plan.Objects, func(obj *unstructured.Unstructured) bool {
		return render.PhaseOf(obj.GroupVersionKind().GroupKind()) != render.Guards
	})
	result := s.applyWithQuotas(ctx, tenant, workspace, plan, nil)
	result.revoked = true
	return result
}

func (s *session) remove(ctx context.Context, workspace *v1alpha1.Workspace) outcome {
	claim := s.claim(workspace)
	if workspace.Spec.DeletionPolicy == v1alpha1.DeletionRetain {
		err := s.cluster.Release(ctx, claim)
		return outcome{revoked: err == nil, gone: err == nil, err: err}
	}
	// Only on a cluster that is still in the placement do people keep their access, to clear what blocks the deletion.
	var plan *render.Plan
	if slices.Contains(choose(s.Catalog.Tenants.Get(workspace.Spec.Tenant), workspace.Spec.Placement, s.Clusters.Get), s.name) {
		plan, _, _ = s.render(ctx, workspace)
	}
	err := s.cluster.Delete(ctx, claim, plan)
	return outcome{revoked: plan == nil && status.Reason(err) == provision.ReasonTerminating, gone: err == nil, err: err}
}

func (s *session) report(ctx context.Context, workspace *v1alpha1.Workspace, result outcome) error {
	state := status.Ready(result.err, fmt.Sprintf("namespace %q is guarded and usable", workspace.Name))
	if result.revoked && workspace.DeletionTimestamp == nil {
		kept := "the cluster left the placement; the namespace and its data are kept without Tenantry's bindings"
		if result.err != nil {
			kept += "; " + state.Message
		}
		state.Reason, state.Message = reasonKept, kept
	}
	_, err := s.update(ctx, workspace, evenIntoDebt, func(latest *v1alpha1.Workspace) {
		if result.gone {
			removeRows(latest, func(row v1alpha1.ClusterStatus) bool { return row.Name == s.name })
			return
		}
		row := ensureRow(latest, s.name)
		row.Reason, row.Message, row.ObservedGeneration = state.Reason, state.Message, workspace.Generation
		row.NamespaceUID = cmp.Or(result.namespace, row.NamespaceUID)
		if result.charge != nil {
			row.Quotas = *result.charge
		}
	})
	return err
}
