package admission

import (
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const serviceName = "tenantry"

// Objects are what a Keeper keeps. Their names start with "tenantry-".
type Objects struct {
	Policies []*registrationv1.ValidatingAdmissionPolicy
	Bindings []*registrationv1.ValidatingAdmissionPolicyBinding
	Webhooks []*registrationv1.MutatingWebhookConfiguration
}

// ClientConfig points a webhook at a path on the server's Service.
func ClientConfig(namespace, path string, port int32, caBundle []byte) registrationv1.WebhookClientConfig {
	return registrationv1.WebhookClientConfig{
		Service:  &registrationv1.ServiceReference{Namespace: namespace, Name: serviceName, Path: &path, Port: &port},
		CABundle: caBundle,
	}
}

// The functions below fill in what kube-apiserver would, so that a wanted object equals its stored form.

func defaultPolicy(policy *registrationv1.ValidatingAdmissionPolicy) {
	fill(&policy.Spec.FailurePolicy, registrationv1.Fail)
	defaultMatch(policy.Spec.MatchConstraints)
}

func defaultBinding(binding *registrationv1.ValidatingAdmissionPolicyBinding) {
	defaultMatch(binding.Spec.MatchResources)
}

func defaultMatch(match *registrationv1.MatchResources) {
	if match == nil {
		return
	}
	fill(&match.MatchPolicy, registrationv1.Equivalent)
	fill(&match.NamespaceSelector, metav1.LabelSelector{})
	fill(&match.ObjectSelector, metav1.LabelSelector{})
	for _, rules := range [][]registrationv1.NamedRuleWithOperations{match.ResourceRules, match.ExcludeResourceRules} {
		for i := range rules {
			fill(&rules[i].Scope, registrationv1.AllScopes)
		}
	}
}

func defaultWebhooks(configuration *registrationv1.MutatingWebhookConfiguration) {
	const defaultTimeoutSeconds = 10
	for i := range configuration.Webhooks {
		webhook := &configuration.Webhooks[i]
		fill(&webhook.FailurePolicy, registrationv1.Fail)
		fill(&webhook.MatchPolicy, registrationv1.Equivalent)
		fill(&webhook.NamespaceSelector, metav1.LabelSelector{})
		fill(&webhook.ObjectSelector, metav1.LabelSelector{})
		fill(&webhook.TimeoutSeconds, defaultTimeoutSeconds)
		fill(&webhook.ReinvocationPolicy, registrationv1.NeverReinvocationPolicy)
		for j := range webhook.Rules {
			fill(&webhook.Rules[j].Scope, registrationv1.AllScopes)
		}
	}
}

func fill[T any](field **T, value T) {
	if *field == nil {
		*field = &value
	}
}
