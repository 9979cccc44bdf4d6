package capsule

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

func appendNew(set []string, value string) []string {
	if slices.Contains(set, value) {
		return set
	}
	return append(set, value)
}

func (t *translation) pods() {
	spec := &t.from.Spec
	t.to.Policy.NodeSelector = spec.NodeSelector
	t.reportIf(spec.PodOptions.AdditionalMetadata.set, Looser, "spec.podOptions.additionalMetadata", "is not put on pods, so policies that select by it would miss them")
	t.pullPolicy()
	if spec.ContainerRegistries == nil {
		return
	}
	t.reportIf(spec.ContainerRegistries.AllowedRegex != "", Stricter, "spec.containerRegistries.allowedRegex", "patterns are not translated; add the registries to spec.policy.allowedRegistries")
	registries := []string{}
	for i, registry := range spec.ContainerRegistries.Allowed {
		if strings.Contains(registry, "/") {
			t.report(Note, index("spec.containerRegistries.allowed", i),
				fmt.Sprintf("%q is left out: Capsule compares only the host, so it allowed no image; in spec.policy.allowedRegistries a path does work", registry))
		} else {
			registries = appendNew(registries, registry)
		}
	}
	t.to.Policy.AllowedRegistries = &registries
}

func (t *translation) pullPolicy() {
	const field = "spec.imagePullPolicies"
	all := []corev1.PullPolicy{corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever}
	given := t.from.Spec.ImagePullPolicies
	for i, policy := range given {
		if !slices.Contains(all, policy) {
			t.fail(index(field, i), fmt.Sprintf("must be one of %q, not %q", all, policy))
		}
	}
	allowed := slices.DeleteFunc(slices.Clone(all), func(policy corev1.PullPolicy) bool { return !slices.Contains(given, policy) })
	if len(allowed) > 0 && len(allowed) < len(all) {
		t.to.Policy.ImagePullPolicy = v1alpha1.PullPolicy(allowed[0])
		t.reportIf(len(allowed) > 1, Stricter, field, fmt.Sprintf("only one policy can be required, so it is %s", allowed[0]))
	}
}

func (t *translation) classLists() {
	spec, policy := &t.from.Spec, &t.to.Policy
	policy.StorageClasses = t.classList("spec.storageClasses", "StorageClass", spec.StorageClasses)
	policy.IngressClasses = t.classList("spec.ingressOptions.allowedClasses", "IngressClass", spec.IngressOptions.AllowedClasses)
	policy.PriorityClasses = t.classList("spec.priorityClasses", "PriorityClass", spec.PriorityClasses)
	policy.RuntimeClasses = t.classList("spec.runtimeClasses", "RuntimeClass", spec.RuntimeClasses)
	t.reportIf(spec.DeviceClasses != nil, Looser, "spec.deviceClasses", "is not enforced; cap each class in spec.quotas, as CLASS.deviceclass.resource.k8s.io/devices")
	t.reportIf(spec.GatewayOptions.AllowedClasses != nil, Looser, "spec.gatewayOptions.allowedClasses", "is not enforced; write it as a ValidatingAdmissionPolicy")
}

func (t *translation) classList(field, kind string, list *classList) *v1alpha1.Classes {
	if list == nil {
		return nil
	}
	allowed := slices.Clone(list.Allowed)
	if list.Default != "" {
		allowed = append(allowed, list.Default)
	}
	resolve := func(field string, matches func(Object) bool) {
		found := 0
		for _, class := range t.classes[kind] {
			if matches(class) {
				allowed, found = append(allowed, class.Name), found+1
			}
		}
		t.report(Stricter, field, fmt.Sprintf("classes are allowed by name only; it matches %d of the %d %s objects that were read, and no others are allowed", found, len(t.classes[kind]), kind))
	}
	if list.AllowedRegex != "" {
		if pattern, err := regexp.Compile(list.AllowedRegex); err != nil {
			t.fail(field+".allowedRegex", err.Error())
		} else {
			resolve(field+".allowedRegex", func(class Object) bool { return pattern.MatchString(class.Name) })
		}
	}
	var parts []string
	if len(list.MatchLabels) > 0 {
		parts = append(parts, field+".matchLabels")
	}
	if len(list.MatchExpressions) > 0 {
		parts = append(parts, field+".matchExpressions")
	}
	if selector, err := metav1.LabelSelectorAsSelector(&list.LabelSelector); err != nil {
		t.fail(field, err.Error())
	} else if len(parts) > 0 {
		resolve(strings.Join(parts, ", "), func(class Object) bool { return selector.Matches(labels.Set(class.Labels)) })
	}
	slices.Sort(allowed)
	// Never nil, which would allow any class.
	allowed = append([]string{}, slices.Compact(allowed)...)
	return &v1alpha1.Classes{Allowed: &allowed, Default: list.Default}
}
