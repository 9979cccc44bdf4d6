package quota

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/ledger"
)

// ObjectName is the name of the ResourceQuota for the quotas that have no scopes, and starts the names of the others.
const ObjectName = validation.ReservedNamePrefix + "quota"

// Spec returns the native spec for one of a tenant's quotas, with other limits.
func Spec(quota v1alpha1.TenantQuota, hard corev1.ResourceList) corev1.ResourceQuotaSpec {
	spec := corev1.ResourceQuotaSpec{Hard: hard}
	for _, scope := range slices.Sorted(slices.Values(quota.Scopes)) {
		spec.Scopes = append(spec.Scopes, corev1.ResourceQuotaScope(scope))
	}
	if quota.ScopeSelector == nil || len(quota.ScopeSelector.MatchExpressions) == 0 {
		return spec
	}
	spec.ScopeSelector = &corev1.ScopeSelector{}
	for _, r := range quota.ScopeSelector.MatchExpressions {
		spec.ScopeSelector.MatchExpressions = append(spec.ScopeSelector.MatchExpressions, corev1.ScopedResourceSelectorRequirement{
			ScopeName: corev1.ResourceQuotaScope(r.ScopeName), Operator: corev1.ScopeSelectorOperator(r.Operator), Values: slices.Sorted(slices.Values(r.Values)),
		})
	}
	return spec
}

// poolName depends on the scopes alone, so that renaming a quota leaves its object, and what it has counted, in place.
func poolName(quota v1alpha1.TenantQuota) string {
	spec := Spec(quota, nil)
	var terms []string
	for _, scope := range spec.Scopes {
		terms = append(terms, string(scope))
	}
	if spec.ScopeSelector != nil {
		for _, r := range spec.ScopeSelector.MatchExpressions {
			terms = append(terms, fmt.Sprintf("%s %s %q", r.ScopeName, r.Operator, r.Values))
		}
	}
	if len(terms) == 0 {
		return ObjectName
	}
	slices.Sort(terms)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", terms))
	return fmt.Sprintf("%s-%x", ObjectName, sum[:5])
}

// pools are a tenant's quotas, merged where their scopes are the same. kube-apiserver charges a namespace's
// ResourceQuotas one by one, and does not undo the first charge if the second is refused.
type pools struct {
	tenant string
	quotas []v1alpha1.TenantQuota
	// of maps a quota's name to its pool's.
	of     map[string]string
	totals ledger.Totals
}

// poolsOf returns no pools for a nil tenant.
func poolsOf(tenant *v1alpha1.Tenant) pools {
	p := pools{of: map[string]string{}, totals: ledger.Totals{}}
	if tenant != nil {
		p.tenant, p.quotas = tenant.Name, tenant.Spec.Quotas
	}
	for _, quota := range p.quotas {
		name := poolName(quota)
		p.of[quota.Name], p.totals[name] = name, lowest(p.totals[name], quota.Hard.List())
	}
	return p
}

// lowest returns the lower limit of each resource that either list limits.
func lowest(a, b corev1.ResourceList) corev1.ResourceList {
	result := corev1.ResourceList{}
	maps.Copy(result, a)
	for name, amount := range b {
		if other, limited := a[name]; !limited || amount.Cmp(other) < 0 {
			result[name] = amount
		}
	}
	return result
}

// merge folds amounts that are given for a quota into its pool, without those that the tenant no longer limits.
func (p pools) merge(into ledger.Totals, quota string, given v1alpha1.Amounts, fold func(a, b corev1.ResourceList) corev1.ResourceList) {
	name := p.of[quota]
	if amounts := quotav1.Mask(given.List(), quotav1.ResourceNames(p.totals[name])); len(amounts) > 0 {
		into[name] = fold(into[name], amounts)
	}
}

// limits are the totals, or the workspace's caps where those are lower.
func (p pools) limits(workspace *v1alpha1.Workspace) ledger.Totals {
	limits := maps.Clone(p.totals)
	for _, quota := range workspace.Spec.Quotas {
		p.merge(limits, quota.Name, quota.Hard, lowest)
	}
	return limits
}

func (p pools) reserved(workspace *v1alpha1.Workspace) (reserved ledger.Totals) {
	if len(workspace.Spec.Quotas) == 0 || workspace.DeletionTimestamp != nil {
		return nil
	}
	reserved = ledger.Totals{}
	for _, quota := range workspace.Spec.Quotas {
		p.merge(reserved, quota.Name, quota.Reserved, quotav1.Max)
	}
	return reserved
}

// placed sums what can be used on each member cluster.
func (p pools) placed(clusters []v1alpha1.ClusterStatus) ledger.Totals {
	sum := ledger.Totals{}
	for _, cluster := range clusters {
		limits := ledger.Totals{}
		for _, quota := range cluster.Quotas {
			p.merge(limits, quota.Name, quota.Hard, lowest)
		}
		for name, amounts := range limits {
			sum[name] = quotav1.Add(sum[name], amounts)
		}
	}
	return sum
}

// culprit names the quota that sets the total which a request ran into.
func (p pools) culprit(shortage *ledger.Shortage) string {
	for _, quota := range p.quotas {
		if total, limited := quota.Hard[shortage.Resource]; limited && p.of[quota.Name] == shortage.Pool && total.Equal(shortage.Total) {
			return fmt.Sprintf("tenant %q quota %q", p.tenant, quota.Name)
		}
	}
	return fmt.Sprintf("tenant %q", p.tenant)
}

// noRoom explains why a reservation or a placement does not fit.
func (p pools) noRoom(shortage *ledger.Shortage, wanted ledger.Totals, purpose string) string {
	requested := wanted[shortage.Pool][shortage.Resource]
	return fmt.Sprintf("%s has too little left %s: %s %s of %s left, %s requested",
		p.culprit(shortage), purpose, shortage.Resource, &shortage.Limit, &shortage.Total, &requested)
}
