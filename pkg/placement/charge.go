package placement

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apiequality "k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/quota"
	"github.com/tenantry/tenantry/pkg/status"
)

// Ledger debits what a workspace has on member clusters from its tenant's totals.
type Ledger interface {
	// Place sets the whole charge to that of the rows, unless a rise does not fit.
	Place(ctx context.Context, workspace *v1alpha1.Workspace, rows []v1alpha1.ClusterStatus) error
	// CanPlace returns what Place would, and changes nothing.
	CanPlace(ctx context.Context, workspace *v1alpha1.Workspace, rows []v1alpha1.ClusterStatus) error
}

// amounts are what one cluster has of a tenant's quotas. What they do not name is zero.
type amounts []v1alpha1.PlacementQuota

func (a amounts) of(quota string, name corev1.ResourceName) resource.Quantity {
	if i := slices.IndexFunc(a, func(entry v1alpha1.PlacementQuota) bool { return entry.Name == quota }); i >= 0 {
		return a[i].Hard[name]
	}
	return resource.Quantity{}
}

// amountsFor asks for the amount of each resource that the tenant limits.
func amountsFor(tenant *v1alpha1.Tenant, amount func(total v1alpha1.TenantQuota, name corev1.ResourceName) resource.Quantity) amounts {
	var result amounts
	for _, total := range tenant.Spec.Quotas {
		hard := corev1.ResourceList{}
		for name := range total.Hard {
			hard[name] = v1alpha1.Storable(amount(total, name))
		}
		if hard = quotav1.RemoveZeros(hard); len(hard) > 0 {
			result = append(result, v1alpha1.PlacementQuota{Name: total.Name, Hard: v1alpha1.Amounts(hard)})
		}
	}
	return result
}

func larger(a, b resource.Quantity) resource.Quantity {
	return slices.MaxFunc([]resource.Quantity{a, b}, func(a, b resource.Quantity) int { return a.Cmp(b) })
}

func smaller(a, b resource.Quantity) resource.Quantity {
	return slices.MinFunc([]resource.Quantity{a, b}, func(a, b resource.Quantity) int { return a.Cmp(b) })
}

func chargeOf(workspace *v1alpha1.Workspace, cluster string) amounts {
	if row := rowOf(workspace, cluster); row != nil {
		return row.Quotas
	}
	return nil
}

func charges(workspace *v1alpha1.Workspace) map[string]amounts {
	byCluster := map[string]amounts{}
	for _, row := range workspace.Status.Clusters {
		if len(row.Quotas) > 0 {
			byCluster[row.Name] = row.Quotas
		}
	}
	return byCluster
}

// reserve raises a cluster's charge to what is wanted, and returns the limits that the cluster may be given.
// They are valid with an error too, and then lower than wanted.
func (c *Controller) reserve(ctx context.Context, tenant *v1alpha1.Tenant, workspace *v1alpha1.Workspace, cluster string, wanted amounts) (amounts, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	workspace, err := c.update(ctx, workspace, onlyIfItFits, func(latest *v1alpha1.Workspace) {
		row := ensureRow(latest, cluster)
		row.Quotas = amountsFor(tenant, func(total v1alpha1.TenantQuota, name corev1.ResourceName) resource.Quantity {
			return larger(wanted.of(total.Name, name), amounts(row.Quotas).of(total.Name, name))
		})
	})
	charged, earlier := chargeOf(workspace, cluster), c.chargedBefore(workspace, cluster)
	return amountsFor(tenant, func(total v1alpha1.TenantQuota, name corev1.ResourceName) resource.Quantity {
		limit := smaller(wanted.of(total.Name, name), charged.of(total.Name, name))
		// Only a total that was lowered, or a cluster that uses more than it was given, leaves less than the charge.
		left := total.Hard[name].DeepCopy()
		for _, other := range earlier {
			left.Sub(other.of(total.Name, name))
		}
		if left = larger(left, resource.Quantity{}); left.Cmp(limit) < 0 {
			err = cmp.Or(err, status.Problemf(quota.ReasonExceeded, "tenant %q quota %q has only %s %s left for this cluster, which is the limit there",
				tenant.Name, total.Name, &left, name))
			return left
		}
		return limit
	}), err
}

// chargedBefore returns the charges that come first when a tenant's total is too small for all: those of older workspaces.
func (c *Controller) chargedBefore(workspace *v1alpha1.Workspace, cluster string) []amounts {
	var earlier []amounts
	for _, other := range c.Catalog.WorkspacesOfTenant(workspace.Spec.Tenant) {
		order := cmp.Or(other.CreationTimestamp.Compare(workspace.CreationTimestamp.Time), cmp.Compare(other.Name, workspace.Name))
		for _, row := range other.Status.Clusters {
			if cmp.Or(order, cmp.Compare(row.Name, cluster)) < 0 {
				earlier = append(earlier, row.Quotas)
			}
		}
	}
	return earlier
}

// chargeRule says what becomes of a change to the rows that the tenant's totals have no room for.
type chargeRule bool

const (
	onlyIfItFits chargeRule = true
	// evenIntoDebt is for what a cluster holds already.
	evenIntoDebt chargeRule = false
)

// charge tells the ledger of a change to the rows before it is stored. The ledger counts the stored rows as well,
// so a lower charge takes effect only with them.
func (c *Controller) charge(ctx context.Context, workspace, changed *v1alpha1.Workspace, rule chargeRule) error {
	if maps.EqualFunc(charges(workspace), charges(changed), func(a, b amounts) bool { return apiequality.Semantic.DeepEqual(a, b) }) {
		return nil
	}
	err := c.Ledger.Place(ctx, workspace, changed.Status.Clusters)
	if rule == evenIntoDebt && status.Reason(err) == quota.ReasonExceeded {
		return nil
	}
	return err
}
