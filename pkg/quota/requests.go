package quota

import (
	"context"
	"errors"
	"time"

	apiequality "k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/ledger"
	"github.com/tenantry/tenantry/pkg/registry"
	"github.com/tenantry/tenantry/pkg/status"
)

// ReasonExceeded is the reason of the Problem for a placement that does not fit.
const ReasonExceeded = "QuotaExceeded"

const requestTimeout = 5 * time.Second

// nothingUsed gives a new object the status that would otherwise take a write of its own.
func nothingUsed(string) ledger.Amounts { return nil }

// CheckTenant is a registry.Check.
func CheckTenant(_ context.Context, w *registry.Write[*v1alpha1.Tenant]) error {
	w.Errors = append(w.Errors, validation.TenantQuotas(w.New.Spec.Quotas)...)
	if w.Creating() && len(w.Errors) == 0 {
		w.New.Status.Quotas = poolsOf(w.New).usage(nil, nothingUsed)
	}
	return nil
}

// TenantCommitted opens the ledger of a tenant with new totals, and cuts the shares to them before the request returns.
func (s *Service) TenantCommitted(ctx context.Context, w *registry.Write[*v1alpha1.Tenant], stored *v1alpha1.Tenant) *v1alpha1.Tenant {
	if len(stored.Spec.Quotas) == 0 || !w.Creating() && apiequality.Semantic.DeepEqual(w.Old.Spec.Quotas, stored.Spec.Quotas) {
		return stored
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	pools, err := s.current(ctx, stored.Name)
	if err == nil {
		err = s.declareAll(stored.Name).Trim(ctx, pools.totals)
	}
	if err != nil {
		klog.V(2).InfoS("Leaving the tenant's shares to the controller", "tenant", stored.Name, "reason", err)
	}
	return stored
}

// CheckWorkspace is a registry.Check. It runs under the tenant's lock, so two reservations cannot both take what is left.
func (s *Service) CheckWorkspace(ctx context.Context, w *registry.Write[*v1alpha1.Workspace]) error {
	tenant := s.catalog.Tenants.Get(w.New.Spec.Tenant)
	pools := poolsOf(tenant)
	if w.Creating() {
		w.New.Status.Quotas = pools.usage(nil, nothingUsed)
	}
	// What was right when it was written must not block other changes after the tenant's quotas have moved on.
	if len(w.New.Spec.Quotas) == 0 || !w.Creating() && apiequality.Semantic.DeepEqual(w.Old.Spec.Quotas, w.New.Spec.Quotas) {
		return nil
	}
	if w.Errors = append(w.Errors, validation.WorkspaceQuotas(w.New.Spec.Quotas, tenant)...); len(w.Errors) > 0 {
		return nil
	}
	if w.Creating() {
		w.New.Status.Quotas = pools.usage(pools.limits(w.New), nothingUsed)
	}
	reserved := pools.reserved(w.New)
	if len(reserved) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := s.waitForHost(ctx)
	if err == nil {
		err = s.declareAll(tenant.Name).CanReserve(ctx, w.New.Name, reserved, pools.totals)
	}
	if shortage := (*ledger.Shortage)(nil); errors.As(err, &shortage) {
		return w.Forbidden(pools.noRoom(shortage, reserved, "to reserve"))
	} else if err != nil {
		return apierrors.NewServiceUnavailable("cannot tell whether the reservation fits: " + err.Error())
	}
	return nil
}

// Place sets a workspace's whole charge for member clusters to the sum of the rows' quotas, taking idle shares back if
// need be. If a rise does not fit, the charge stays as it was and the error is a status.Problem.
// The workspace is never charged less than its status.clusters show.
func (s *Service) Place(ctx context.Context, workspace *v1alpha1.Workspace, clusters []v1alpha1.ClusterStatus) error {
	pools, err := s.current(ctx, workspace.Spec.Tenant)
	if err != nil {
		return err
	}
	return s.place(ctx, pools, workspace, clusters, (*ledger.Book).Charge)
}

// CanPlace returns the Problem that Place would, and changes nothing. The workspace need not be stored yet.
func (s *Service) CanPlace(ctx context.Context, workspace *v1alpha1.Workspace, clusters []v1alpha1.ClusterStatus) error {
	if err := s.waitForHost(ctx); err != nil {
		return err
	}
	return s.place(ctx, poolsOf(s.catalog.Tenants.Get(workspace.Spec.Tenant)), workspace, clusters, (*ledger.Book).CanCharge)
}

func (s *Service) place(ctx context.Context, pools pools, workspace *v1alpha1.Workspace, clusters []v1alpha1.ClusterStatus,
	charge func(book *ledger.Book, ctx context.Context, holder string, amounts, totals ledger.Totals) error,
) error {
	if len(pools.quotas) == 0 {
		return nil
	}
	placed := pools.placed(clusters)
	err := charge(s.declare(workspace), ctx, remoteHolder(workspace), placed, pools.totals)
	if shortage := (*ledger.Shortage)(nil); errors.As(err, &shortage) {
		return status.Problemf(ReasonExceeded, "%s", pools.noRoom(shortage, placed, "for the member clusters"))
	}
	return err
}
