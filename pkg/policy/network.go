package policy

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

const ingressClassAnnotation = "kubernetes.io/ingress.class"

var serviceRules = []string{
	`spec.type in ` + serviceTypes.list() + ` ? [] : ['Service type ' + spec.type + ' is not allowed' + ` + serviceTypes.explain() + `]`,
	`spec.?externalIPs.orValue([]).map(address, !(isIP(address) && ` + externalIPs.list() + `.exists(block, cidr(block).containsIP(string(address)))),
		'external IP ' + strings.quote(address) + ' is not allowed' + ` + externalIPs.explain() + `)`,
}

// hostRule is covers, in CEL.
func hostRule(claimed string) string {
	return `(` + claimed + `).map(host, !` + hosts.list() + `.exists(a, a == host || a.startsWith('*') && host.endsWith(a.substring(1))),
		'host ' + strings.quote(host) + ' is not allowed' + ` + hosts.explain() + `)`
}

func everyHostRule(condition, what string) string {
	return `(` + condition + `) && !('*' in ` + hosts.list() + `) ? ['` + what + ` would claim every host' + ` + hosts.explain() + `] : []`
}

var ingressRules = []string{
	hostRule(`spec.?rules.orValue([]).map(r, has(r.host), r.host)`),
	`spec.?tls.orValue([]).map(tls, ` + hostRule(`tls.?hosts.orValue([])`) + `).map(found, size(found) > 0, found.join('; '))`,
	everyHostRule(`spec.?rules.orValue([]).exists(r, !has(r.host))`, "a rule without a host"),
	everyHostRule(`has(spec.defaultBackend)`, "a defaultBackend"),
}

// A route whose parents are all Services configures a mesh, where host names mean nothing.
var gatewayRules = []string{
	hostRule(`spec.?hostnames.orValue([]) + spec.?listeners.orValue([]).map(l, has(l.hostname), l.hostname)`),
	everyHostRule(`request.resource.resource.endsWith('routes') && size(spec.?hostnames.orValue([])) == 0 &&
		spec.?parentRefs.orValue([]).exists(p, p.?kind.orValue('') != 'Service' || !(p.?group.orValue('') in ['', 'core']))`,
		"a route without hostnames"),
}

// classRule checks the field and the older annotation, since controllers differ on which one wins.
// Without a class, the object would get whatever the cluster falls back on.
func classRule(what, field, annotation string, allowed setting) string {
	named := `(has(` + field + `) ? [` + field + `] : []) +
		(obj.metadata.?annotations[?'` + annotation + `'].hasValue() ? [obj.metadata.annotations['` + annotation + `']] : [])`
	return let("named", named, `size(named) == 0 ? ['a `+what+` must be named' + `+allowed.explain()+`] :
		named.map(class, !`+allowed.permits("class")+`, '`+what+` ' + strings.quote(class) + ' is not allowed' + `+allowed.explain()+`)`)
}

func networkPolicies(isServer string) []definition {
	exempt := isServer + " || " + adminInPerson
	ingresses := namespaced(onWrite, "networking.k8s.io", "ingresses")
	return []definition{
		content{
			name: "services", match: namespaced(onWrite, "", "services"), namespaces: workspaces(), exempt: exempt,
			rules: serviceRules, settings: []setting{serviceTypes, externalIPs},
		}.define(),
		content{name: "ingresses", match: ingresses, namespaces: workspaces(), exempt: exempt, rules: ingressRules, settings: []setting{hosts}}.define(),
		content{
			name: "ingress-classes", match: ingresses, namespaces: workspaces(ingressClassesLabel), exempt: exempt,
			rules:    []string{classRule("class of Ingress", "spec.ingressClassName", ingressClassAnnotation, ingressClasses)},
			settings: []setting{ingressClasses},
		}.define(),
		content{
			name: "routes", namespaces: workspaces(), exempt: exempt, rules: gatewayRules, settings: []setting{hosts},
			match: slices.Concat(
				namespaced(onWrite, "gateway.networking.k8s.io", "httproutes", "grpcroutes", "tlsroutes", "gateways", "listenersets"),
				namespaced(onWrite, "gateway.networking.x-k8s.io", "xlistenersets")),
		}.define(),
	}
}

// covers reports whether an allowed host includes another, which may be a wildcard too.
func covers(allowed, host string) bool {
	suffix, wildcard := strings.CutPrefix(allowed, "*")
	return allowed == host || wildcard && strings.HasSuffix(host, suffix)
}

// NamedHosts returns a tenant's allowed hosts but for "*", which reserves nothing.
func NamedHosts(tenant *v1alpha1.Tenant) []string {
	return slices.DeleteFunc(slices.Clone(tenant.Spec.Policy.AllowedHosts), func(host string) bool { return host == anything })
}

// Overlaps returns an error for each of a tenant's hosts that overlaps a named host of another tenant.
func Overlaps(tenant *v1alpha1.Tenant, all []*v1alpha1.Tenant) field.ErrorList {
	path := field.NewPath("spec", "policy", "allowedHosts")
	var errs field.ErrorList
	for _, other := range all {
		if other.Name == tenant.Name {
			continue
		}
		for _, theirs := range NamedHosts(other) {
			for i, ours := range tenant.Spec.Policy.AllowedHosts {
				if ours != anything && (covers(ours, theirs) || covers(theirs, ours)) {
					errs = append(errs, field.Invalid(path.Index(i), ours, fmt.Sprintf("overlaps %q of tenant %q", theirs, other.Name)))
				}
			}
		}
		// One wildcard can overlap thousands of tenants.
		if len(errs) > 0 {
			break
		}
	}
	return errs
}
