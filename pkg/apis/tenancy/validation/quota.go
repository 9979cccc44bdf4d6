package validation

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// MaxQuotas is the most quotas that a tenant may have.
const MaxQuotas = 32

var (
	// Kubernetes accepts any name with a slash, such as "nvidia.com/gpu", and then counts nothing under it.
	measured = regexp.MustCompile(`^((requests\.|limits\.)?(cpu|memory|ephemeral-storage)|(requests\.)?hugepages-[^/]+|` +
		`([^/]+\.storageclass\.storage\.k8s\.io/)?requests\.storage)$`)
	counted = regexp.MustCompile(`^(pods|services(\.nodeports|\.loadbalancers)?|replicationcontrollers|resourcequotas|secrets|configmaps|` +
		`([^/]+\.storageclass\.storage\.k8s\.io/)?persistentvolumeclaims|[^/]+\.deviceclass\.resource\.k8s\.io/devices|count/.+|requests\..+/.+)$`)

	podResources   = []corev1.ResourceName{"pods", "cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"}
	scopeResources = map[v1alpha1.QuotaScope][]corev1.ResourceName{
		v1alpha1.ScopeTerminating:               podResources,
		v1alpha1.ScopeNotTerminating:            podResources,
		v1alpha1.ScopeBestEffort:                {"pods"},
		v1alpha1.ScopeNotBestEffort:             podResources,
		v1alpha1.ScopePriorityClass:             podResources,
		v1alpha1.ScopeCrossNamespacePodAffinity: podResources,
		v1alpha1.ScopeVolumeAttributesClass:     {"persistentvolumeclaims", "requests.storage"},
	}
)

// Amounts checks the resources and quantities of a quota.
func Amounts(path *field.Path, amounts v1alpha1.Amounts) field.ErrorList {
	if len(amounts) > MaxListItems {
		return field.ErrorList{field.TooMany(path, len(amounts), MaxListItems)}
	}
	var errs field.ErrorList
	for _, key := range slices.Sorted(maps.Keys(amounts)) {
		name, amount := string(key), amounts[key]
		path := path.Key(name)
		switch invalid := Invalid(path, name, validation.IsQualifiedName(name)); {
		case len(invalid) > 0:
			errs = append(errs, invalid...)
		case !measured.MatchString(name) && !counted.MatchString(name):
			errs = append(errs, field.Invalid(path, name, "is not a resource that a ResourceQuota counts, "+
				"such as pods, requests.cpu, requests.example.com/gpu or count/jobs.batch"))
		case amount.Sign() < 0:
			errs = append(errs, field.Invalid(path, amount.String(), "must not be negative"))
		case !(amount.AsApproximateFloat64() <= v1alpha1.MaxAmount):
			errs = append(errs, field.Invalid(path, field.OmitValueType{}, "must be at most 1E"))
		case counted.MatchString(name) && !whole(amount):
			errs = append(errs, field.Invalid(path, amount.String(), "must be a whole number"))
		}
	}
	return errs
}

func whole(amount resource.Quantity) bool {
	rounded := amount.DeepCopy()
	return rounded.RoundUp(0)
}

// TenantQuotas checks a tenant's totals, as kube-apiserver will check the ResourceQuotas that are made from them.
func TenantQuotas(quotas []v1alpha1.TenantQuota) field.ErrorList {
	return Each(specPath.Child("quotas"), quotas, MaxQuotas, func(quota v1alpha1.TenantQuota) string { return quota.Name },
		func(path *field.Path, quota v1alpha1.TenantQuota) field.ErrorList {
			errs := Invalid(path.Child("name"), quota.Name, validation.IsDNS1123Label(quota.Name))
			if len(quota.Hard) == 0 {
				errs = append(errs, field.Required(path.Child("hard"), `for example {pods: "50"}`))
			}
			return slices.Concat(errs, Amounts(path.Child("hard"), quota.Hard), quotaScopes(path, quota))
		})
}

func quotaScopes(path *field.Path, quota v1alpha1.TenantQuota) field.ErrorList {
	var seen []v1alpha1.QuotaScope
	scope := func(path *field.Path, scope v1alpha1.QuotaScope) field.ErrorList {
		errs := OneOf(path, scope, slices.Sorted(maps.Keys(scopeResources))...)
		if len(errs) > 0 {
			return errs
		}
		for _, name := range slices.Sorted(maps.Keys(quota.Hard)) {
			if !strings.Contains(string(name), "/") && !slices.Contains(scopeResources[scope], name) {
				return field.ErrorList{field.Invalid(path, scope, fmt.Sprintf("does not apply to %q", name))}
			}
		}
		if i := slices.IndexFunc(seen, func(other v1alpha1.QuotaScope) bool { return other == "Not"+scope || scope == "Not"+other }); i >= 0 {
			return field.ErrorList{field.Invalid(path, scope, fmt.Sprintf("conflicts with %s", seen[i]))}
		}
		seen = append(seen, scope)
		return nil
	}
	errs := Each(path.Child("scopes"), quota.Scopes, MaxListItems, func(s v1alpha1.QuotaScope) v1alpha1.QuotaScope { return s }, scope)
	if quota.ScopeSelector == nil {
		return errs
	}
	return append(errs, Each(path.Child("scopeSelector", "matchExpressions"), quota.ScopeSelector.MatchExpressions, MaxListItems,
		func(r v1alpha1.ScopeRequirement) string {
			return fmt.Sprint(r.ScopeName, " ", r.Operator, " ", r.Values)
		},
		func(path *field.Path, r v1alpha1.ScopeRequirement) field.ErrorList {
			return append(scope(path.Child("scopeName"), r.ScopeName), scopeOperands(path, r)...)
		})...)
}

func scopeOperands(path *field.Path, r v1alpha1.ScopeRequirement) field.ErrorList {
	operators := []v1alpha1.ScopeOperator{v1alpha1.ScopeExists}
	if r.ScopeName == v1alpha1.ScopePriorityClass || r.ScopeName == v1alpha1.ScopeVolumeAttributesClass {
		operators = append(operators, v1alpha1.ScopeDoesNotExist, v1alpha1.ScopeIn, v1alpha1.ScopeNotIn)
	}
	errs := OneOf(path.Child("operator"), r.Operator, operators...)
	switch takesValues := r.Operator == v1alpha1.ScopeIn || r.Operator == v1alpha1.ScopeNotIn; {
	case takesValues && len(r.Values) == 0:
		errs = append(errs, field.Required(path.Child("values"), "In and NotIn need at least one"))
	case !takesValues && len(r.Values) > 0:
		errs = append(errs, field.Forbidden(path.Child("values"), "only In and NotIn have values"))
	}
	// kube-apiserver matches them as label values, and refuses every pod if one is not.
	return append(errs, Names(path.Child("values"), r.Values, validation.IsValidLabelValue)...)
}

// WorkspaceQuotas checks a workspace's caps and reservations. The tenant is nil if it does not exist yet.
func WorkspaceQuotas(quotas []v1alpha1.WorkspaceQuota, tenant *v1alpha1.Tenant) field.ErrorList {
	return Each(specPath.Child("quotas"), quotas, MaxQuotas, func(quota v1alpha1.WorkspaceQuota) string { return quota.Name },
		func(path *field.Path, quota v1alpha1.WorkspaceQuota) field.ErrorList {
			errs := slices.Concat(Invalid(path.Child("name"), quota.Name, validation.IsDNS1123Label(quota.Name)),
				Amounts(path.Child("hard"), quota.Hard), Amounts(path.Child("reserved"), quota.Reserved))
			if len(errs) > 0 {
				return errs
			}
			for _, name := range slices.Sorted(maps.Keys(quota.Reserved)) {
				reserved := quota.Reserved[name]
				if hard, capped := quota.Hard[name]; capped && reserved.Cmp(hard) > 0 {
					errs = append(errs, field.Invalid(path.Child("reserved").Key(string(name)), reserved.String(), "must be at most hard, which is "+hard.String()))
				}
			}
			if tenant != nil {
				errs = append(errs, withinTenantQuota(path, quota, tenant)...)
			}
			return errs
		})
}

func withinTenantQuota(path *field.Path, quota v1alpha1.WorkspaceQuota, tenant *v1alpha1.Tenant) field.ErrorList {
	var names []string
	for _, total := range tenant.Spec.Quotas {
		if names = append(names, total.Name); total.Name != quota.Name {
			continue
		}
		limited := func(path *field.Path, amounts v1alpha1.Amounts) (errs field.ErrorList) {
			for _, name := range slices.Sorted(maps.Keys(amounts)) {
				errs = append(errs, OneOf(path, name, slices.Sorted(maps.Keys(total.Hard))...)...)
			}
			return errs
		}
		return append(limited(path.Child("hard"), quota.Hard), limited(path.Child("reserved"), quota.Reserved)...)
	}
	return field.ErrorList{field.Invalid(path.Child("name"), quota.Name, fmt.Sprintf("tenant %q has no such quota; it has %q", tenant.Name, names))}
}
