package capsule

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

const tenantLabel = Group + "/tenant"

func (t *translation) networkPolicies() {
	for i, item := range t.from.Spec.NetworkPolicies.Items {
		field := index("spec.networkPolicies.items", i)
		t.foreignLabels(field+".podSelector", &item.PodSelector)
		for j, rule := range item.Ingress {
			t.peers(index(field+".ingress", j)+".from", rule.From)
		}
		for j, rule := range item.Egress {
			t.peers(index(field+".egress", j)+".to", rule.To)
		}
		// Policies add up, so Tenantry's own would admit traffic that this one refuses.
		if len(item.PolicyTypes) == 0 || slices.Contains(item.PolicyTypes, networkingv1.PolicyTypeIngress) {
			t.to.Policy.NetworkIsolation = v1alpha1.IsolateNone
		}
		t.keep(&networkingv1.NetworkPolicy{Spec: item}, networkingv1.SchemeGroupVersion.WithKind("NetworkPolicy"), fmt.Sprintf("imported-%d", i))
	}
}

func (t *translation) peers(field string, peers []networkingv1.NetworkPolicyPeer) {
	for i, peer := range peers {
		t.foreignLabels(index(field, i)+".podSelector", peer.PodSelector)
		selector := peer.NamespaceSelector
		if selector == nil {
			continue
		}
		t.foreignLabels(index(field, i)+".namespaceSelector", selector, tenantLabel)
		if name, found := selector.MatchLabels[tenantLabel]; found {
			delete(selector.MatchLabels, tenantLabel)
			selector.MatchLabels[v1alpha1.TenantLabel] = name
		}
		for j, requirement := range selector.MatchExpressions {
			if requirement.Key != tenantLabel {
				continue
			}
			selector.MatchExpressions[j].Key = v1alpha1.TenantLabel
			// An exclusion must also keep out the tenants that are still Capsule's.
			if requirement.Operator == metav1.LabelSelectorOpNotIn || requirement.Operator == metav1.LabelSelectorOpDoesNotExist {
				selector.MatchExpressions = append(selector.MatchExpressions, requirement)
			}
		}
	}
}

func (t *translation) foreignLabels(field string, selector *metav1.LabelSelector, translated ...string) {
	if selector == nil {
		return
	}
	keys := slices.Sorted(maps.Keys(selector.MatchLabels))
	for _, requirement := range selector.MatchExpressions {
		keys = append(keys, requirement.Key)
	}
	for _, name := range keys {
		t.reportIf(capsuleKey(name) && !slices.Contains(translated, name), Looser, field, fmt.Sprintf("selects by the label %q, which nothing will set", name))
	}
}

func (t *translation) hosts() {
	const field = "spec.ingressOptions"
	options := &t.from.Spec.IngressOptions
	t.reportIf(options.HostnameCollisionScope != "" && options.HostnameCollisionScope != "Disabled", Looser, field+".hostnameCollisionScope",
		"Tenantry keeps tenants off each other's hosts, but lets two Ingresses of one tenant share a host and path")
	if options.AllowedHostnames == nil {
		if options.AllowWildcardHostnames {
			t.to.Policy.AllowedHosts = []string{"*"}
		}
		return
	}
	t.reportIf(options.AllowedHostnames.AllowedRegex != "", Stricter, field+".allowedHostnames.allowedRegex",
		`patterns are not translated; add hosts such as "*.shop.example.com" to spec.policy.allowedHosts`)
	for i, host := range options.AllowedHostnames.Allowed {
		if strings.HasPrefix(host, "*") {
			t.report(Stricter, index(field+".allowedHostnames.allowed", i),
				fmt.Sprintf("Capsule matched %q letter for letter, and Tenantry would allow every host under it; add it to spec.policy.allowedHosts if you want that", host))
		} else {
			t.to.Policy.AllowedHosts = appendNew(t.to.Policy.AllowedHosts, host)
		}
	}
}

func (t *translation) services() {
	const field = "spec.serviceOptions"
	options := &t.from.Spec.ServiceOptions
	t.reportIf(options.AdditionalMetadata.set, Looser, field+".additionalMetadata", "is not put on Services, which may have kept a load balancer private")
	t.reportIf(options.ForbiddenLabels.set(), Looser, field+".forbiddenLabels", "is not enforced; write it as a ValidatingAdmissionPolicy")
	t.reportIf(options.ForbiddenAnnotations.set(), Looser, field+".forbiddenAnnotations", "is not enforced; write it as a ValidatingAdmissionPolicy")
	if allowed := options.AllowedServices; allowed != nil {
		types := []v1alpha1.ServiceType{v1alpha1.ServiceTypeClusterIP}
		for kind, setting := range map[v1alpha1.ServiceType]*bool{
			v1alpha1.ServiceTypeNodePort: allowed.NodePort, v1alpha1.ServiceTypeLoadBalancer: allowed.LoadBalancer, v1alpha1.ServiceTypeExternalName: allowed.ExternalName,
		} {
			if ptr.Deref(setting, true) {
				types = append(types, kind)
			}
		}
		slices.Sort(types)
		t.to.Policy.AllowedServiceTypes = &types
	}
	if options.ExternalIPs != nil {
		for _, cidr := range options.ExternalIPs.Allowed {
			if !strings.Contains(cidr, "/") {
				cidr += "/32"
			}
			t.to.Policy.AllowedExternalIPs = appendNew(t.to.Policy.AllowedExternalIPs, cidr)
		}
	}
}
