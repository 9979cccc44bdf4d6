package placement

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apiequality "k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/quota"
	"github.com/tenantry/tenantry/pkg/render"
)

const fixedQuotaPrefix = validation.ReservedNamePrefix + "fixed-"

// applyWithQuotas applies a plan with as much of the wanted limits as the tenant's totals allow. Whatever is refused,
// the plan is applied, since it may take access away.
func (s *session) applyWithQuotas(ctx context.Context, tenant *v1alpha1.Tenant, workspace *v1alpha1.Workspace, plan *render.Plan, wanted amounts) outcome {
	limits, refusal := s.reserve(ctx, tenant, workspace, s.name, wanted)
	if refusal != nil {
		plan.Problems = append(plan.Problems, refusal)
	}
	for _, total := range tenant.Spec.Quotas {
		hard := corev1.ResourceList{}
		for name := range total.Hard {
			hard[name] = limits.of(total.Name, name)
		}
		plan.Add("the placement", render.Manifest(render.QuotaKind, &corev1.ResourceQuota{
			ObjectMeta: metav1.ObjectMeta{Name: fixedQuotaPrefix + total.Name}, Spec: quota.Spec(total, hard),
		}))
	}
	namespace, err := s.cluster.Apply(ctx, plan)
	result := outcome{err: err}
	if namespace != nil {
		result.namespace = namespace.UID
	}
	if held, err := s.held(ctx, tenant, workspace, limits); err != nil {
		result.err = errors.Join(result.err, err)
	} else {
		result.charge, result.draining = &held, !apiequality.Semantic.DeepEqual(held, limits)
	}
	return result
}

// held returns what the cluster can hold. An old limit binds until the quota's status has the new one, and what is
// in use stays in use under any limit.
func (s *session) held(ctx context.Context, tenant *v1alpha1.Tenant, workspace *v1alpha1.Workspace, limits amounts) (amounts, error) {
	onCluster := map[string]corev1.ResourceList{}
	for _, total := range tenant.Spec.Quotas {
		found, err := s.cluster.Live(ctx, render.QuotaKind, workspace.Name, fixedQuotaPrefix+total.Name)
		if err != nil {
			return nil, err
		}
		if live, _ := found.(*corev1.ResourceQuota); live != nil && s.owns(workspace) {
			onCluster[total.Name] = quotav1.Max(live.Spec.Hard, quotav1.Max(live.Status.Hard, live.Status.Used))
		}
	}
	return amountsFor(tenant, func(total v1alpha1.TenantQuota, name corev1.ResourceName) resource.Quantity {
		return larger(limits.of(total.Name, name), onCluster[total.Name][name])
	}), nil
}

// bindQuotas is a gate that keeps people out until the fixed limits are in force.
func bindQuotas(ctx context.Context, target provision.Target) error {
	_, err := quota.Bind(ctx, target, fixedQuotaPrefix)
	return err
}
