package capsule

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// Capsule limits the number of objects of a kind by annotations on the Tenant.
const (
	countQuotaDomain = "quota.resources." + Group
	countUsedDomain  = "used.resources." + Group
)

func (t *translation) quotas() {
	quotas := &t.from.Spec.ResourceQuotas
	for i, item := range quotas.Items {
		name := fmt.Sprintf("imported-%d", i)
		switch quotas.Scope {
		case "", "Tenant":
			t.total(name, item)
		case "Namespace":
			t.keep(&corev1.ResourceQuota{Spec: item}, corev1.SchemeGroupVersion.WithKind("ResourceQuota"), name)
		default:
			t.fail("spec.resourceQuotas.scope", fmt.Sprintf("must be Tenant or Namespace, not %q", quotas.Scope))
			return
		}
	}
	t.objectCounts()
}

func (t *translation) objectCounts() {
	hard := corev1.ResourceList{}
	annotations := t.from.Metadata.Annotations
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		versioned, isQuota := strings.CutPrefix(name, countQuotaDomain+"/")
		if !isQuota {
			continue
		}
		limit, err := strconv.ParseInt(annotations[name], 10, 64)
		if err != nil {
			t.fail(key("metadata.annotations", name), "must be a whole number")
		}
		kind, _, _ := strings.Cut(versioned, "_")
		counted := corev1.ResourceName("count/" + strings.TrimSuffix(kind, "."))
		// Two versions of a kind are the same objects.
		if other, repeated := hard[counted]; !repeated || limit < other.Value() {
			hard[counted] = *resource.NewQuantity(limit, resource.DecimalSI)
		}
	}
	t.total("imported-counts", corev1.ResourceQuotaSpec{Hard: hard})
}

func (t *translation) total(name string, spec corev1.ResourceQuotaSpec) {
	if len(spec.Hard) == 0 {
		return
	}
	quota := v1alpha1.TenantQuota{Name: name, Hard: v1alpha1.Amounts(spec.Hard)}
	for _, scope := range spec.Scopes {
		quota.Scopes = append(quota.Scopes, v1alpha1.QuotaScope(scope))
	}
	if spec.ScopeSelector != nil {
		quota.ScopeSelector = &v1alpha1.ScopeSelector{}
		for _, requirement := range spec.ScopeSelector.MatchExpressions {
			quota.ScopeSelector.MatchExpressions = append(quota.ScopeSelector.MatchExpressions, v1alpha1.ScopeRequirement{
				ScopeName: v1alpha1.QuotaScope(requirement.ScopeName), Operator: v1alpha1.ScopeOperator(requirement.Operator), Values: requirement.Values,
			})
		}
	}
	t.to.Quotas = append(t.to.Quotas, quota)
}

func (t *translation) limitRanges() {
	for i, item := range t.from.Spec.LimitRanges.Items {
		t.keep(&corev1.LimitRange{Spec: item}, corev1.SchemeGroupVersion.WithKind("LimitRange"), fmt.Sprintf("imported-%d", i))
	}
}

func (t *translation) rules() {
	for i, rule := range t.from.Spec.Rules {
		field := index("spec.rules", i)
		t.reportIf(rule.Enforce.set, Looser, field+".enforce", "is not translated; write what it allows in spec.policy, or as a ValidatingAdmissionPolicy")
		t.reportIf(rule.Audience.set, Note, field+".audience", "is left out: Tenantry's rules hold for everyone in the tenant")
		t.reportIf(rule.Permissions.Promotions.set, Stricter, field+".permissions.promotions", "labels promote nobody; add the ServiceAccounts to spec.members")
		if rule.NamespaceSelector.set {
			const message = "holds for only some namespaces; set it on those Workspaces"
			t.reportIf(len(rule.Quota) > 0, Looser, field+".quota", message)
			t.reportIf(len(rule.Permissions.Bindings) > 0, Stricter, field+".permissions.bindings", message)
			continue
		}
		for _, quota := range rule.Quota {
			t.total(quota.Name, quota.ResourceQuotaSpec)
		}
		for j, binding := range rule.Permissions.Bindings {
			t.binding(index(field+".permissions.bindings", j), binding)
		}
	}
}
