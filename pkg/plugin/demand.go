package plugin

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	podresource "k8s.io/component-helpers/resource"
)

const storageClassSuffix = ".storageclass.storage.k8s.io/"

// quota adds what the namespace holds to what the tenant uses.
func (a *arrival) quota(ctx context.Context, topic string) error {
	if len(a.tenant.Spec.Quotas) == 0 {
		a.addf(informs, topic, "the tenant has none")
		return nil
	}
	demand, err := a.demand(ctx)
	if err != nil {
		return err
	}
	for _, quota := range a.tenant.Spec.Quotas {
		if len(quota.Scopes) > 0 || quota.ScopeSelector != nil {
			a.addf(unchecked, topic, "%s counts only objects in its scopes", quota.Name)
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(quota.Hard)) {
			brought, err := a.amountOf(ctx, demand, name)
			if err != nil {
				return err
			} else if brought == nil {
				a.addf(unchecked, topic, "%s: %s cannot be counted in advance", quota.Name, name)
				continue
			}
			total, limit := usedOf(a.tenant.Status.Quotas, quota.Name, name), quota.Hard[name]
			total.Add(*brought)
			severity, outcome := informs, ""
			if total.Cmp(limit) > 0 {
				severity, outcome = warns, "; nothing is evicted, but the whole tenant gets no more until it fits"
			}
			a.addf(severity, topic, "%s: %s would be %s of %s, with %s from this namespace%s", quota.Name, name, &total, &limit, brought, outcome)
		}
	}
	return nil
}

// demand sums the namespace's pods, claims and Services under the names that a ResourceQuota uses.
func (a *arrival) demand(ctx context.Context) (corev1.ResourceList, error) {
	var (
		pods     *corev1.PodList
		claims   *corev1.PersistentVolumeClaimList
		services *corev1.ServiceList
	)
	core, namespace, all := a.kube.CoreV1(), a.namespace.Name, metav1.ListOptions{}
	if err := together(
		func() (err error) { pods, err = core.Pods(namespace).List(ctx, all); return err },
		func() (err error) { claims, err = core.PersistentVolumeClaims(namespace).List(ctx, all); return err },
		func() (err error) { services, err = core.Services(namespace).List(ctx, all); return err },
	); err != nil {
		return nil, err
	}
	sums := corev1.ResourceList{corev1.ResourcePods: {}, corev1.ResourceServicesLoadBalancers: {}, corev1.ResourceServicesNodePorts: {}}
	add := func(prefix string, amounts corev1.ResourceList) {
		for name, amount := range amounts {
			sum := sums[corev1.ResourceName(prefix)+name]
			sum.Add(amount)
			sums[corev1.ResourceName(prefix)+name] = sum
		}
	}
	one := *resource.NewQuantity(1, resource.DecimalSI)
	for i := range pods.Items {
		if pod := &pods.Items[i]; pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			requests := podresource.PodRequests(pod, podresource.PodResourcesOptions{})
			add("", corev1.ResourceList{corev1.ResourcePods: one})
			add("", requests)
			add("requests.", requests)
			add("limits.", podresource.PodLimits(pod, podresource.PodResourcesOptions{}))
		}
	}
	for i := range claims.Items {
		spec := &claims.Items[i].Spec
		amounts := corev1.ResourceList{corev1.ResourcePersistentVolumeClaims: one, corev1.ResourceRequestsStorage: *spec.Resources.Requests.Storage()}
		add("", amounts)
		if spec.StorageClassName != nil {
			add(*spec.StorageClassName+storageClassSuffix, amounts)
		}
	}
	for i := range services.Items {
		spec := &services.Items[i].Spec
		if spec.Type == corev1.ServiceTypeLoadBalancer {
			add("", corev1.ResourceList{corev1.ResourceServicesLoadBalancers: one})
		}
		for _, port := range spec.Ports {
			if port.NodePort != 0 {
				add("", corev1.ResourceList{corev1.ResourceServicesNodePorts: one})
			}
		}
	}
	return sums, nil
}

// amountOf returns nil for a resource that it does not know how to count.
func (a *arrival) amountOf(ctx context.Context, demand corev1.ResourceList, name corev1.ResourceName) (*resource.Quantity, error) {
	text := string(name)
	if amount, found := demand[name]; found || strings.HasPrefix(text, "requests.") || strings.HasPrefix(text, "limits.") || strings.HasPrefix(text, "hugepages-") ||
		strings.Contains(text, storageClassSuffix) || name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage {
		return &amount, nil
	}
	mapper, err := a.flags.ToRESTMapper()
	if err != nil {
		return nil, err
	}
	counted, err := mapper.ResourceFor(schema.ParseGroupResource(strings.TrimPrefix(text, "count/")).WithVersion(""))
	if meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	objects, err := a.listMetadata(ctx, counted, a.namespace.Name)
	return resource.NewQuantity(int64(len(objects)), resource.DecimalSI), err
}

// listMetadata lists objects without their contents, which for Secrets are none of the plugin's business.
func (s *session) listMetadata(ctx context.Context, resource schema.GroupVersionResource, namespace string) ([]metav1.PartialObjectMetadata, error) {
	var list metav1.PartialObjectMetadataList
	err := decode(s.at("GET", resource, namespace).SetHeader("Accept", "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io").Do(ctx), &list)
	return list.Items, err
}
