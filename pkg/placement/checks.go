package placement

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apiequality "k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/warning"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/quota"
	"github.com/tenantry/tenantry/pkg/registry"
	"github.com/tenantry/tenantry/pkg/registry/contents"
	"github.com/tenantry/tenantry/pkg/status"
)

type write = registry.Write[*v1alpha1.Workspace]

// Checker checks a workspace's placement as it is written. It calls no member cluster.
type Checker struct {
	*Controller
	Contents *contents.Checker
}

// Check is a registry.Check. What the stored placement says is not checked again, so that a tenant's tightened rules
// never block another change.
func (c *Checker) Check(ctx context.Context, w *write) error {
	placement, old := w.New.Spec.Placement, &v1alpha1.Placement{}
	if !w.Creating() && w.Old.Spec.Placement != nil {
		old = w.Old.Spec.Placement
	}
	if placement == nil || apiequality.Semantic.DeepEqual(placement, old) {
		return nil
	}
	w.Errors = append(w.Errors, validation.Placement(placement)...)
	tenant := c.Catalog.Tenants.Get(w.New.Spec.Tenant)
	if len(w.Errors) > 0 || tenant == nil {
		return nil
	}
	for i, name := range placement.Clusters {
		if !slices.Contains(old.Clusters, name) {
			checkAllowed(w, validation.PlacementPath.Child("clusters").Index(i), tenant, name)
		}
	}
	for _, check := range []func(context.Context, *write, *v1alpha1.Tenant, *v1alpha1.Placement) error{checkAdoption, c.checkQuotas, c.checkOverrides} {
		if err := check(ctx, w, tenant, old); err != nil {
			return err
		}
	}
	// Rows that are stored with the placement spare a write. The generation is raised only after the checks.
	if !w.Creating() {
		w.New.Generation = w.Old.Generation + 1
	}
	c.settle(w.New)
	return nil
}

func checkAllowed(w *write, path *field.Path, tenant *v1alpha1.Tenant, cluster string) {
	if allowed := tenant.Spec.AllowedClusters; !slices.Contains(allowed, cluster) {
		w.Errors = append(w.Errors, field.Invalid(path, cluster, fmt.Sprintf("tenant %q allows only the clusters %q (spec.allowedClusters)", tenant.Name, allowed)))
	}
}

// checkAdoption keeps an owner from carrying an admin's leave to adopt one namespace over to other clusters.
func checkAdoption(ctx context.Context, w *write, _ *v1alpha1.Tenant, old *v1alpha1.Placement) error {
	placement := w.New.Spec.Placement
	selects := len(placement.Clusters) == 0 && placement.ClusterSelector != nil
	newSelector := selects && (len(old.Clusters) > 0 || !apiequality.Semantic.DeepEqual(placement.ClusterSelector, old.ClusterSelector))
	if !w.New.Spec.Adopt || !newSelector && sets.New(old.Clusters...).HasAll(placement.Clusters...) {
		return nil
	}
	if admin, err := w.ByPlatformAdmin(ctx); admin || err != nil {
		return err
	}
	return w.Forbidden("while spec.adopt is set, only a platform admin may add clusters, since their namespaces of this name would be taken over")
}

func (c *Checker) checkQuotas(ctx context.Context, w *write, tenant *v1alpha1.Tenant, old *v1alpha1.Placement) error {
	placement, path := w.New.Spec.Placement, validation.PlacementPath.Child("quotas")
	for i, fixed := range placement.Quotas {
		at := slices.IndexFunc(tenant.Spec.Quotas, func(total v1alpha1.TenantQuota) bool { return total.Name == fixed.Name })
		switch {
		case slices.ContainsFunc(old.Quotas, func(was v1alpha1.PlacementQuota) bool { return apiequality.Semantic.DeepEqual(was, fixed) }):
		case at < 0:
			w.Errors = append(w.Errors, field.Invalid(path.Index(i).Child("name"), fixed.Name, fmt.Sprintf("tenant %q has no quota of this name", tenant.Name)))
		default:
			limited := slices.Sorted(maps.Keys(tenant.Spec.Quotas[at].Hard))
			for _, name := range slices.Sorted(maps.Keys(fixed.Hard)) {
				if !slices.Contains(limited, name) {
					w.Errors = append(w.Errors, field.NotSupported(path.Index(i).Child("hard"), name, limited))
				}
			}
		}
	}
	var rows []v1alpha1.ClusterStatus
	for _, name := range c.chosen(w.New) {
		rows = append(rows, v1alpha1.ClusterStatus{Name: name, Quotas: placement.Quotas})
	}
	if len(w.Errors) > 0 || len(rows) == 0 {
		return nil
	}
	warnOfZeros(ctx, tenant, placement)
	if len(placement.Quotas) == 0 {
		return nil
	}
	err := c.Ledger.CanPlace(ctx, w.New, rows)
	if status.Reason(err) == quota.ReasonExceeded {
		w.Errors, err = append(w.Errors, field.Forbidden(path, err.Error())), nil
	}
	return err
}

func warnOfZeros(ctx context.Context, tenant *v1alpha1.Tenant, placement *v1alpha1.Placement) {
	for _, total := range tenant.Spec.Quotas {
		unnamed := sets.KeySet(total.Hard)
		for _, fixed := range placement.Quotas {
			if fixed.Name == total.Name {
				unnamed = unnamed.Difference(sets.KeySet(fixed.Hard))
			}
		}
		if len(unnamed) > 0 {
			warning.AddWarning(ctx, "", fmt.Sprintf("spec.placement.quotas gives no %q for quota %q, so the limit on member clusters is 0", sets.List(unnamed), total.Name))
		}
	}
}

// checkOverrides applies each new override, and holds the result to the same checks as a tenant's manifest.
func (c *Checker) checkOverrides(ctx context.Context, w *write, tenant *v1alpha1.Tenant, old *v1alpha1.Placement) error {
	for i, override := range w.New.Spec.Placement.Overrides {
		if slices.ContainsFunc(old.Overrides, func(was v1alpha1.Override) bool { return apiequality.Semantic.DeepEqual(was, override) }) {
			continue
		}
		path := validation.PlacementPath.Child("overrides").Index(i)
		checkAllowed(w, path.Child("cluster"), tenant, override.Cluster)
		in, err := c.Input(ctx, w.New)
		if err != nil {
			return err
		}
		in.Cluster = override.Cluster
		plan := c.Renderer.Render(in)
		at, err := findTarget(plan, override)
		if err == nil {
			plan.Objects[at], err = patched(plan.Objects[at], override.Patch)
		}
		if err != nil {
			w.Errors = append(w.Errors, field.Invalid(path, field.OmitValueType{}, err.Error()))
			continue
		}
		raw, err := plan.Objects[at].MarshalJSON()
		if err != nil {
			return err
		}
		source := contents.Source{Contents: v1alpha1.Contents{Resources: []runtime.RawExtension{{Raw: raw}}}}
		refusals, err := c.Contents.Check(ctx, source, contents.Source{}, nil)
		if err != nil {
			return err
		}
		for _, refusal := range refusals {
			refusal.Field = path.String()
		}
		w.Errors = append(w.Errors, refusals...)
	}
	return nil
}
