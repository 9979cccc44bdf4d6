package render

import (
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
)

// IsolationName is the name of the NetworkPolicy that isolates a workspace.
const IsolationName = validation.ReservedNamePrefix + "isolation"

var networkPolicyKind = networkingv1.SchemeGroupVersion.WithKind("NetworkPolicy")

func addIsolation(in Input, plan *Plan) {
	var own networkingv1.NetworkPolicyPeer
	switch in.Tenant.Spec.Policy.NetworkIsolation {
	case v1alpha1.IsolateNone:
		return
	case v1alpha1.IsolateWorkspace:
		own.PodSelector = &metav1.LabelSelector{}
	default:
		own.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.TenantLabel: in.Tenant.Name}}
	}
	// Ingress controllers and monitoring run outside any tenant.
	platform := networkingv1.NetworkPolicyPeer{NamespaceSelector: &metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: v1alpha1.TenantLabel, Operator: metav1.LabelSelectorOpDoesNotExist}},
	}}
	plan.Objects = append(plan.Objects, Manifest(networkPolicyKind, &networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: IsolationName},
		Spec: networkingv1.NetworkPolicySpec{
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
			Ingress:     []networkingv1.NetworkPolicyIngressRule{{From: []networkingv1.NetworkPolicyPeer{own, platform}}},
		},
	}))
}
