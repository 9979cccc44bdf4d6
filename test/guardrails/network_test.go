package guardrails

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

const (
	gatewayGroup = "gateway.networking.k8s.io"
	shopHosts    = "allowedHosts allows: *.shop.example.com, shop.example.com"
	publicClass  = "ingressClassName: public"
	shopRule     = "rules: [{host: shop.example.com}]"
)

// gatewayCRD stands in for the Gateway API's own definition, with the same names and no schema.
func gatewayCRD(kind string) string {
	plural := strings.ToLower(kind) + "s"
	return object("apiextensions.k8s.io/v1", "CustomResourceDefinition",
		"name: "+plural+"."+gatewayGroup+", annotations: {api-approved.kubernetes.io: unapproved}",
		spec("group: "+gatewayGroup, "scope: Namespaced", "names: {kind: "+kind+", plural: "+plural+"}",
			"versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]"))
}

func gateway(kind string, fields ...string) string {
	return object(gatewayGroup+"/v1", kind, named, spec(fields...))
}

func (w *world) services(t *testing.T) {
	w.plain.allows(t, service())
	w.plain.allows(t, service("type: LoadBalancer"))
	w.plain.refuses(t, service("type: NodePort"), `services "x"`, "type NodePort is not allowed", "allows: ClusterIP, ExternalName, LoadBalancer")
	w.shop.allows(t, service("type: NodePort"))
	w.shop.refuses(t, service("type: LoadBalancer"), "allowedServiceTypes allows: ClusterIP, NodePort")

	w.plain.refuses(t, service("externalIPs: [192.0.2.1]"), `external IP "192.0.2.1"`, "allowedExternalIPs allows: none")
	w.shop.allows(t, service("externalIPs: [192.0.2.1]"))
	w.shop.refuses(t, service("externalIPs: [192.0.2.1, 192.0.2.16]"), `external IP "192.0.2.16"`, "allows: 192.0.2.0/28")
	w.shop.refuses(t, service("externalIPs: ['2001:db8::1']"), `external IP "2001:db8::1"`)
}

var hostsOfShop = map[string]bool{
	"shop.example.com": true, "www.shop.example.com": true, "a.b.shop.example.com": true, "*.shop.example.com": true,
	"myshop.example.com": false, "*.example.com": false, "shop.example.com.example.org": false,
}

func (w *world) ingresses(t *testing.T) {
	for host, allowed := range hostsOfShop {
		for _, manifest := range []string{
			ingress(named, publicClass, "rules: [{host: '"+host+"'}]"),
			ingress(named, publicClass, shopRule, "tls: [{hosts: ['"+host+"']}]"),
		} {
			if allowed {
				w.shop.allows(t, manifest)
			} else {
				w.shop.refuses(t, manifest, `host "`+host+`" is not allowed`, shopHosts)
			}
			w.plain.refuses(t, manifest, "allowedHosts allows: none")
			w.open.allows(t, manifest)
		}
	}
	for _, catchAll := range []string{"rules: [{}]", "defaultBackend: {service: {name: web, port: {number: 80}}}"} {
		w.shop.refuses(t, ingress(named, publicClass, catchAll), "would claim every host", shopHosts)
		w.open.allows(t, ingress(named, catchAll))
	}
	w.shop.refuses(t, ingress(named, shopRule, "ingressClassName: everyone"), `"everyone" is not allowed`, "ingressClasses allows: public")
	w.shop.refuses(t, ingress(named+", annotations: {kubernetes.io/ingress.class: internal}", shopRule), `"internal" is not allowed`)
	w.shop.allows(t, ingress(named+", annotations: {kubernetes.io/ingress.class: public}", shopRule))
}

func (w *world) routes(t *testing.T) {
	const parent = "parentRefs: [{name: shared}]"
	for host, allowed := range hostsOfShop {
		for _, manifest := range []string{
			gateway("HTTPRoute", parent, "hostnames: ['"+host+"']"), gateway("GRPCRoute", parent, "hostnames: ['"+host+"']"),
			gateway("TLSRoute", parent, "hostnames: ['"+host+"']"), gateway("Gateway", "listeners: [{name: web, hostname: '"+host+"'}]"),
		} {
			if allowed {
				w.shopRoot.allows(t, manifest)
			} else {
				w.shopRoot.refuses(t, manifest, `host "`+host+`" is not allowed`, shopHosts)
			}
		}
	}
	w.plainRoot.refuses(t, gateway("HTTPRoute", parent, "hostnames: [www.example.org]"), "allowedHosts allows: none")
	w.shopRoot.refuses(t, gateway("HTTPRoute", parent), "a route without hostnames would claim every host")
	w.plainRoot.allows(t, gateway("HTTPRoute", "parentRefs: [{group: '', kind: Service, name: web}]"))
}

func createWithHosts(t *testing.T, hosts ...string) error {
	tenant := &v1alpha1.Tenant{ObjectMeta: metav1.ObjectMeta{Name: harness.Name("t")}}
	tenant.Spec.Policy.AllowedHosts = hosts
	_, err := harness.Admin().Tenants().Create(t.Context(), tenant, metav1.CreateOptions{})
	return err
}

func TestTenantsCannotShareANamedHost(t *testing.T) {
	t.Parallel()
	first := harness.NewTeam(t, func(spec *v1alpha1.TenantSpec) {
		spec.Policy.AllowedHosts = []string{"*.a.example.net", "www.b.example.net"}
	})
	for _, host := range []string{"*.a.example.net", "x.y.a.example.net", "*.x.a.example.net", "*.example.net", "www.b.example.net", "*.b.example.net"} {
		err := createWithHosts(t, "free.example.net", host)
		assert.ErrorContains(t, err, `allowedHosts[1]: Invalid value: "`+host+`": overlaps`)
		assert.ErrorContains(t, err, first.Name)
	}
	require.NoError(t, createWithHosts(t, "a.example.net", "*.xa.example.net", "*"))
	assert.ErrorContains(t, harness.Edit(t.Context(), harness.Admin().Tenants(), first.Name, func(tenant *v1alpha1.Tenant) {
		tenant.Spec.Policy.AllowedHosts = []string{"a.example.net"}
	}), "overlaps")

	first.Change(t, func(spec *v1alpha1.TenantSpec) {
		spec.Policy.AllowedHosts = []string{"*.a.example.net", "x.a.example.net"}
	})
	assert.NoError(t, createWithHosts(t, "www.b.example.net"))
}

func TestOneOfManyRacingTenantsGetsAHost(t *testing.T) {
	t.Parallel()
	errs := make([]error, 16)
	var racers sync.WaitGroup
	for i := range errs {
		racers.Go(func() { errs[i] = createWithHosts(t, "race.example.org") })
	}
	racers.Wait()
	winners := 0
	for _, err := range errs {
		if err == nil {
			winners++
		} else {
			assert.ErrorContains(t, err, "overlaps")
		}
	}
	assert.Equal(t, 1, winners)
}
