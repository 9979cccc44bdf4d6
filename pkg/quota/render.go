package quota

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/render"
)

// DefaultsName is the name of the LimitRange that lets containers without requests pass a quota on CPU or memory.
const DefaultsName = validation.ReservedNamePrefix + "defaults"

const source = "the tenant's quota"

var (
	limitRangeKind = corev1.SchemeGroupVersion.WithKind("LimitRange")

	defaultRequests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi")}
	defaultLimits   = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m"), corev1.ResourceMemory: resource.MustParse("512Mi")}
)

// Render is a render.Part. Shares exist only on the host, so a member cluster gets just the defaults.
func Render(in render.Input, plan *render.Plan) {
	if defaults := containerDefaults(in.Tenant.Spec.Quotas); len(defaults.DefaultRequest) > 0 && !slices.ContainsFunc(plan.Objects, limitsContainers) {
		plan.Add(source, render.Manifest(limitRangeKind, &corev1.LimitRange{
			ObjectMeta: metav1.ObjectMeta{Name: DefaultsName}, Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{defaults}},
		}))
	}
	if in.Cluster != "" {
		return
	}
	pools := poolsOf(in.Tenant)
	limits := pools.limits(in.Workspace)
	for _, quota := range pools.quotas {
		if name := pools.of[quota.Name]; plan.Find(render.QuotaKind.GroupKind(), name) == nil {
			plan.Add(source, render.Manifest(render.QuotaKind, &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: Spec(quota, limits[name])}))
		}
	}
}

// containerDefaults sets only what the quotas insist on: a default limit would otherwise throttle or kill for no reason.
func containerDefaults(quotas []v1alpha1.TenantQuota) corev1.LimitRangeItem {
	item := corev1.LimitRangeItem{Type: corev1.LimitTypeContainer, Default: corev1.ResourceList{}, DefaultRequest: corev1.ResourceList{}}
	for _, quota := range quotas {
		for name, request := range defaultRequests {
			_, plain := quota.Hard[name]
			_, requested := quota.Hard["requests."+name]
			_, limited := quota.Hard["limits."+name]
			if plain || requested || limited {
				item.DefaultRequest[name] = request
			}
			if limited {
				item.Default[name] = defaultLimits[name]
			}
		}
	}
	return item
}

func limitsContainers(obj *unstructured.Unstructured) bool {
	var limitRange corev1.LimitRange
	return obj.GroupVersionKind() == limitRangeKind &&
		runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &limitRange) == nil &&
		slices.ContainsFunc(limitRange.Spec.Limits, func(item corev1.LimitRangeItem) bool { return item.Type == corev1.LimitTypeContainer })
}
