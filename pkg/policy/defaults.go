package policy

import (
	"context"
	"encoding/json"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenantry/tenantry/pkg/admission"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
)

// DefaultsPath is where the Defaults webhook is served.
const DefaultsPath = "/defaults"

// defaultsTimeoutSeconds is what a server that hangs adds to each create.
const defaultsTimeoutSeconds = 3

// Webhooks registers Defaults. It fails open, since the policies refuse whatever would be unsafe without it.
func Webhooks(config registrationv1.WebhookClientConfig) []*registrationv1.MutatingWebhookConfiguration {
	webhook := func(label, group, resource string) registrationv1.MutatingWebhook {
		return registrationv1.MutatingWebhook{
			Name: resource + ".defaults." + v1alpha1.GroupName, ClientConfig: config, NamespaceSelector: workspaces(label),
			Rules:         []registrationv1.RuleWithOperations{namespaced(onCreate, group, resource)[0].RuleWithOperations},
			FailurePolicy: new(registrationv1.Ignore), TimeoutSeconds: new(int32(defaultsTimeoutSeconds)),
			SideEffects: new(registrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
		}
	}
	return []*registrationv1.MutatingWebhookConfiguration{{
		ObjectMeta: metav1.ObjectMeta{Name: validation.ReservedNamePrefix + "defaults"},
		Webhooks: []registrationv1.MutatingWebhook{
			webhook(podDefaultsLabel, "", "pods"),
			webhook(defaultStorageClassLabel, "", "persistentvolumeclaims"),
			webhook(defaultIngressClassLabel, networkingv1.GroupName, "ingresses"),
		},
	}}
}

// Defaults fills a tenant's node selector, tolerations and default classes into new objects.
// tenantOf returns nil for a namespace that is no workspace.
func Defaults(tenantOf func(namespace string) *v1alpha1.Tenant) admission.Handler {
	return func(_ context.Context, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
		tenant := tenantOf(request.Namespace)
		if tenant == nil {
			return admission.Allow()
		}
		var obj newObject
		if err := json.Unmarshal(request.Object.Raw, &obj); err != nil {
			return admission.Refuse(apierrors.NewBadRequest("reading the object: " + err.Error()))
		}
		policy := &tenant.Spec.Policy
		switch request.Resource.Resource {
		case "pods":
			return admission.Allow(obj.podDefaults(policy)...)
		case "persistentvolumeclaims":
			return admission.Allow(obj.class(policy.StorageClasses, "storageClassName", obj.Spec.StorageClassName, corev1.BetaStorageClassAnnotation)...)
		case "ingresses":
			return admission.Allow(obj.class(policy.IngressClasses, "ingressClassName", obj.Spec.IngressClassName, ingressClassAnnotation)...)
		default:
			return admission.Allow()
		}
	}
}

// newObject is what the webhook reads of a pod, a claim or an Ingress.
type newObject struct {
	Metadata struct {
		Annotations   map[string]string `json:"annotations"`
		ManagedFields []struct {
			Fields struct {
				Spec map[string]json.RawMessage `json:"f:spec"`
			} `json:"fieldsV1"`
		} `json:"managedFields"`
	} `json:"metadata"`
	Spec struct {
		NodeSelector      map[string]string     `json:"nodeSelector"`
		Tolerations       []v1alpha1.Toleration `json:"tolerations"`
		PriorityClassName *string               `json:"priorityClassName"`
		RuntimeClassName  *string               `json:"runtimeClassName"`
		StorageClassName  *string               `json:"storageClassName"`
		IngressClassName  *string               `json:"ingressClassName"`
	} `json:"spec"`
}

// sent reports whether the caller set a field of the spec. Kubernetes fills in the cluster's default class before
// any webhook runs, but after it has recorded the caller's fields.
func (o *newObject) sent(field string) bool {
	for _, entry := range o.Metadata.ManagedFields {
		if _, found := entry.Fields.Spec["f:"+field]; found {
			return true
		}
	}
	return len(o.Metadata.ManagedFields) == 0
}

func (o *newObject) class(classes *v1alpha1.Classes, field string, current *string, annotation string) []admission.PatchOperation {
	_, annotated := o.Metadata.Annotations[annotation]
	if orNone(classes).Default == "" || annotated || current != nil && o.sent(field) {
		return nil
	}
	return []admission.PatchOperation{admission.Add("/spec/"+field, classes.Default)}
}

func (o *newObject) podDefaults(policy *v1alpha1.Policy) []admission.PatchOperation {
	patch := o.class(policy.PriorityClasses, "priorityClassName", o.Spec.PriorityClassName, "")
	if len(patch) > 0 {
		// Kubernetes' own plugins run again after a change, and work these out for the new class.
		patch = append(patch, admission.Add("/spec/priority", (*int32)(nil)), admission.Add("/spec/preemptionPolicy", (*string)(nil)))
	}
	patch = append(patch, o.class(policy.RuntimeClasses, "runtimeClassName", o.Spec.RuntimeClassName, "")...)

	// A key with another value stays, for the policy to refuse.
	if merged := labels.Merge(policy.NodeSelector, o.Spec.NodeSelector); len(merged) > len(o.Spec.NodeSelector) {
		patch = append(patch, admission.Add("/spec/nodeSelector", merged))
	}
	all := o.Spec.Tolerations
	for _, wanted := range policy.Tolerations {
		if !slices.ContainsFunc(o.Spec.Tolerations, func(own v1alpha1.Toleration) bool { return tolerationText(own) == tolerationText(wanted) }) {
			all = append(all, wanted)
		}
	}
	if len(all) > len(o.Spec.Tolerations) {
		patch = append(patch, admission.Add("/spec/tolerations", all))
	}
	return patch
}
