// Package policy turns a tenant's guardrails into settings on its namespaces, and defines the fixed set of
// ValidatingAdmissionPolicies that read them. The cluster does the refusing, so the rules outlive the server.
package policy

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/render"
)

const (
	keyPrefix = "policy." + v1alpha1.GroupName + "/"
	// anything is no valid name, host or registry.
	anything = "*"

	nodeSelectorAnnotation = "scheduler.alpha.kubernetes.io/node-selector"
	cordonReasonAnnotation = keyPrefix + "cordon-reason"
)

// These namespace labels select the optional policies and webhooks, so that other namespaces do not pay for them.
const (
	podRulesLabel            = keyPrefix + "pod-rules"
	podDefaultsLabel         = keyPrefix + "pod-defaults"
	storageClassesLabel      = keyPrefix + "storage-classes"
	defaultStorageClassLabel = keyPrefix + "default-storage-class"
	ingressClassesLabel      = keyPrefix + "ingress-classes"
	defaultIngressClassLabel = keyPrefix + "default-ingress-class"
	managedWorkloadsLabel    = keyPrefix + "managed-workloads"
	cordonLabel              = keyPrefix + "cordoned"
)

// setting is a list in a namespace annotation. Spaces part its items, and validation keeps them out of each item.
type setting struct {
	// name ends the annotation's key, and is the list's variable in a policy.
	name string
	// absent stands in for a missing annotation.
	absent string
}

var (
	hosts            = setting{name: "allowedHosts"}
	externalIPs      = setting{name: "allowedExternalIPs"}
	serviceTypes     = setting{name: "allowedServiceTypes", absent: "ClusterIP ExternalName LoadBalancer"}
	registries       = setting{name: "allowedRegistries", absent: anything}
	pullPolicies     = setting{name: "imagePullPolicy", absent: anything}
	nodeSelector     = setting{name: "nodeSelector"}
	tolerations      = setting{name: "tolerations"}
	priorityClasses  = setting{name: "priorityClasses", absent: anything}
	runtimeClasses   = setting{name: "runtimeClasses", absent: anything}
	requiredRuntime  = setting{name: "requiredRuntimeClass"}
	storageClasses   = setting{name: "storageClasses", absent: anything}
	ingressClasses   = setting{name: "ingressClasses", absent: anything}
	managedWorkloads = setting{name: "managedWorkloads"}
)

// write takes nil for the default.
func (s setting) write(plan *render.Plan, items *[]string) {
	value := s.absent
	if items != nil {
		value = strings.Join(slices.Sorted(slices.Values(*items)), " ")
	}
	plan.Annotations[keyPrefix+s.name] = value
}

// Render is the render.Part that writes a namespace's settings. Those that can loosen a rule are written even at
// their defaults, to displace whatever an adopted namespace brings.
func Render(in render.Input, plan *render.Plan) {
	policy := &in.Tenant.Spec.Policy
	hosts.write(plan, &policy.AllowedHosts)
	externalIPs.write(plan, &policy.AllowedExternalIPs)
	serviceTypes.write(plan, texts(policy.AllowedServiceTypes, func(t v1alpha1.ServiceType) string { return string(t) }))
	renderPods(policy, plan)
	renderClasses(plan, policy.StorageClasses, storageClasses, storageClassesLabel, defaultStorageClassLabel)
	renderClasses(plan, policy.IngressClasses, ingressClasses, ingressClassesLabel, defaultIngressClassLabel)
	if names := workloadNames(plan); len(names) > 0 {
		plan.Labels[managedWorkloadsLabel] = "true"
		managedWorkloads.write(plan, &names)
	}
	if cordon := in.Tenant.Spec.Cordon; cordon != nil {
		plan.Labels[cordonLabel] = "true"
		plan.Annotations[cordonReasonAnnotation] = cordon.Reason
	}
}

func renderPods(policy *v1alpha1.Policy, plan *render.Plan) {
	priority, runtime := orNone(policy.PriorityClasses), orNone(policy.RuntimeClasses)
	schedules := len(policy.NodeSelector)+len(policy.Tolerations) > 0
	if schedules || priority.Default != "" || runtime.Default != "" {
		plan.Labels[podDefaultsLabel] = "true"
	}
	if !schedules && policy.AllowedRegistries == nil && policy.ImagePullPolicy == "" && priority.Allowed == nil && runtime.Allowed == nil {
		return
	}
	plan.Labels[podRulesLabel] = "true"
	tolerations.write(plan, texts(&policy.Tolerations, tolerationText))
	priorityClasses.write(plan, priority.Allowed)
	if len(policy.NodeSelector) > 0 {
		selector := labels.Set(policy.NodeSelector).String()
		plan.Annotations[nodeSelectorAnnotation] = selector
		nodeSelector.write(plan, new(strings.Split(selector, ",")))
	}
	if policy.AllowedRegistries != nil {
		registries.write(plan, policy.AllowedRegistries)
	}
	if policy.ImagePullPolicy != "" {
		pullPolicies.write(plan, &[]string{string(policy.ImagePullPolicy)})
	}
	if runtime.Allowed != nil {
		runtimeClasses.write(plan, runtime.Allowed)
		if runtime.Default != "" {
			requiredRuntime.write(plan, &[]string{runtime.Default})
		}
	}
}

func renderClasses(plan *render.Plan, classes *v1alpha1.Classes, allowed setting, allowedLabel, defaultLabel string) {
	if orNone(classes).Allowed != nil {
		plan.Labels[allowedLabel] = "true"
		allowed.write(plan, classes.Allowed)
	}
	if orNone(classes).Default != "" {
		plan.Labels[defaultLabel] = "true"
	}
}

func orNone(classes *v1alpha1.Classes) *v1alpha1.Classes { return cmp.Or(classes, &v1alpha1.Classes{}) }

func texts[T any](items *[]T, text func(T) string) *[]string {
	if items == nil {
		return nil
	}
	out := make([]string, len(*items))
	for i, item := range *items {
		out[i] = text(item)
	}
	return &out
}

// tolerationText gives key[=value]:effect[:seconds], with * for every key or effect.
func tolerationText(toleration v1alpha1.Toleration) string {
	text := cmp.Or(toleration.Key, anything)
	if toleration.Operator != v1alpha1.TolerationOpExists {
		text += "=" + toleration.Value
	}
	text += ":" + cmp.Or(string(toleration.Effect), anything)
	if toleration.TolerationSeconds != nil {
		text += ":" + strconv.FormatInt(*toleration.TolerationSeconds, 10)
	}
	return text
}

// workloadNames lists, as group/resource/name, the plan's objects that may be scaled or evicted. Such a request
// carries none of their labels. A custom kind's resource cannot be known here, and is left empty.
func workloadNames(plan *render.Plan) []string {
	var names []string
	for _, obj := range plan.Objects {
		switch kind := obj.GroupVersionKind(); {
		case kind.Group == "apps", kind.Group == "" && (kind.Kind == "Pod" || kind.Kind == "ReplicationController"):
			names = append(names, kind.Group+"/"+strings.ToLower(kind.Kind)+"s/"+obj.GetName())
		case strings.Contains(kind.Group, ".") && !scheme.Scheme.IsGroupRegistered(kind.Group):
			names = append(names, kind.Group+"//"+obj.GetName())
		}
	}
	return names
}
