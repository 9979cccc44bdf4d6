package capsule

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func sample(t testing.TB) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/solar.yaml")
	require.NoError(t, err)
	return data
}

func translate(data []byte, names ...string) (*Result, error) {
	objects, err := Read("in.yaml", bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return Translate(objects, names...)
}

func tenantNamed(name, rest string) string {
	return fmt.Sprintf("---\napiVersion: capsule.clastix.io/v1beta2\nkind: Tenant\nmetadata: {name: %s}\n%s\n", name, rest)
}

func withSpec(spec string) string { return tenantNamed("wind", "spec: {"+spec+"}") }

func ownedNamespace(name, metadata string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s, ownerReferences: [{apiVersion: capsule.clastix.io/v1beta2, kind: Tenant, name: wind}], %s}}\n", name, metadata)
}

func assertYAML[T any](t *testing.T, want string, got T) {
	t.Helper()
	wanted, err := yaml.YAMLToJSON([]byte(want))
	require.NoError(t, err)
	encoded, err := json.Marshal(got)
	require.NoError(t, err)
	assert.JSONEq(t, string(wanted), string(encoded))
}

func TestAWholeTenant(t *testing.T) {
	result, err := translate(sample(t))
	require.NoError(t, err)
	assert.Zero(t, result.Loosened())
	require.Len(t, result.Tenants, 1)
	assertYAML(t, `
members:
- {kind: User, name: zoë@example.com, role: owner}
- {kind: ServiceAccount, namespace: flux, name: solar, role: owner}
- {kind: Group, name: support, role: view}
maxWorkspaces: 5
allowAnyWorkspaceName: true
quotas: [{name: imported-0, hard: {pods: "12"}, scopes: [NotTerminating]}]
namespaceMetadata: {labels: {team: "${tenant}"}}
resources:
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {name: imported-0}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: log-reader}
  subjects: [{kind: Group, name: on-call}]
- {apiVersion: v1, kind: LimitRange, metadata: {name: imported-0}, spec: {limits: [{type: Container, max: {cpu: "2"}}]}}
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata: {name: imported-0}
  spec: {podSelector: {}, ingress: [{from: [{namespaceSelector: {matchLabels: {tenancy.tenantry.dev/tenant: solar}}}]}]}
policy:
  podSecurity: restricted
  networkIsolation: None
  nodeSelector: {pool: solar}
  allowedRegistries: [images.example.org]
  imagePullPolicy: Always
  allowedServiceTypes: [ClusterIP, ExternalName]
  allowedExternalIPs: [192.0.2.7/32]
  allowedHosts: [solar.example.org]
  storageClasses: {allowed: [fast, slow], default: slow}
`, result.Tenants[0].Spec)
	require.Len(t, result.Workspaces, 1)
	assert.Equal(t, "panels", result.Workspaces[0].Name)
	assertYAML(t, `{tenant: solar, adopt: true, deletionPolicy: Retain}`, result.Workspaces[0].Spec)
}

func TestNoTranslationAllowsMoreThanCapsuleDid(t *testing.T) {
	for name, c := range map[string]struct{ spec, want string }{
		"only a registry pattern allows no registry": {`containerRegistries: {allowedRegex: ".*"}`, `{policy: {allowedRegistries: []}}`},
		"a registry path never matched":              {`containerRegistries: {allowed: [a.example.org/team]}`, `{policy: {allowedRegistries: []}}`},
		"a selector that finds no class allows none": {`priorityClasses: {matchLabels: {a: b}}`, `{policy: {priorityClasses: {allowed: []}}}`},
		"a wildcard host was no pattern":             {`ingressOptions: {allowedHostnames: {allowed: ["*.example.org"]}}`, `{}`},
		"two pull policies become one":               {`imagePullPolicies: [Never, IfNotPresent]`, `{policy: {imagePullPolicy: IfNotPresent}}`},
		"all pull policies are no rule":              {`imagePullPolicies: [Never, IfNotPresent, Always]`, `{}`},
		"a viewing owner is no owner":                {`owners: [{kind: User, name: a, clusterRoles: [view]}]`, `{members: [{kind: User, name: a, role: view}]}`},
		"an owner with no roles gets none":           {`owners: [{kind: User, name: a, clusterRoles: []}]`, `{}`},
		"a cordon stays":                             {`cordoned: true`, `{cordon: {reason: cordoned in Capsule}}`},
		"a quota for each namespace stays one": {
			`resourceQuotas: {scope: Namespace, items: [{hard: {pods: 2}}]}`,
			`{resources: [{apiVersion: v1, kind: ResourceQuota, metadata: {name: imported-0}, spec: {hard: {pods: "2"}}}]}`,
		},
		"a rule's quota keeps its selector": {
			`rules: [{quota: [{name: gold, hard: {pods: 2}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [gold]}]}}]}]`,
			`{quotas: [{name: gold, hard: {pods: "2"}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [gold]}]}}]}`,
		},
		"an excluded tenant is kept out under both labels": {
			`networkPolicies: {items: [{policyTypes: [Egress], egress: [{to: [{namespaceSelector: {matchExpressions: [{key: capsule.clastix.io/tenant, operator: DoesNotExist}]}}]}]}]}`,
			`{resources: [{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: imported-0}, spec: {podSelector: {}, policyTypes: [Egress], egress: [{to: [{namespaceSelector: {matchExpressions:
  [{key: tenancy.tenantry.dev/tenant, operator: DoesNotExist}, {key: capsule.clastix.io/tenant, operator: DoesNotExist}]}}]}]}}]}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := translate([]byte(withSpec(c.spec)))
			require.NoError(t, err)
			assert.Zero(t, result.Loosened())
			assertYAML(t, c.want, result.Tenants[0].Spec)
		})
	}
}

func TestCountAnnotationsBecomeAQuota(t *testing.T) {
	result, err := translate([]byte(tenantNamed(`wind, annotations: {quota.resources.capsule.clastix.io/dbs.example.org_v1: "3", quota.resources.capsule.clastix.io/dbs.example.org_v2: "2"}`, "")))
	require.NoError(t, err)
	assertYAML(t, `[{name: imported-counts, hard: {count/dbs.example.org: "2"}}]`, result.Tenants[0].Spec.Quotas)
}

func TestWhatIsNotTranslatedIsListed(t *testing.T) {
	for _, c := range []struct {
		effect       Effect
		where, input string
	}{
		{Looser, "spec.newRule", withSpec(`newRule: true`)},
		{Looser, "spec.NodeSelector", withSpec(`NodeSelector: {a: b}`)},
		{Looser, "spec.owners[0].role", withSpec(`owners: [{kind: User, name: a, role: b}]`)},
		{Looser, "spec.resourceQuotas.items[0].hrad", withSpec(`resourceQuotas: {items: [{hrad: {pods: 1}}]}`)},
		{Looser, "spec.deviceClasses", withSpec(`deviceClasses: {}`)},
		{Looser, "spec.gatewayOptions.allowedClasses", withSpec(`gatewayOptions: {allowedClasses: {allowed: [a]}}`)},
		{Looser, "spec.ingressOptions.hostnameCollisionScope", withSpec(`ingressOptions: {hostnameCollisionScope: Tenant}`)},
		{Looser, "spec.podOptions.additionalMetadata", withSpec(`podOptions: {additionalMetadata: {labels: {a: b}}}`)},
		{Looser, "spec.serviceOptions.additionalMetadata", withSpec(`serviceOptions: {additionalMetadata: {labels: {a: b}}}`)},
		{Looser, "spec.serviceOptions.forbiddenLabels", withSpec(`serviceOptions: {forbiddenLabels: {denied: [a]}}`)},
		{Looser, "spec.serviceOptions.forbiddenAnnotations", withSpec(`serviceOptions: {forbiddenAnnotations: {deniedRegex: a}}`)},
		{Looser, "spec.namespaceOptions.requiredMetadata", withSpec(`namespaceOptions: {requiredMetadata: {labels: {a: ""}}}`)},
		{Looser, "spec.namespaceOptions.additionalMetadataList[0]", withSpec(`namespaceOptions: {additionalMetadataList: [{namespaceSelector: {matchLabels: {a: b}}, labels: {c: d}}]}`)},
		{Looser, "spec.namespaceOptions.additionalMetadataList[0].labels[a]", withSpec(`namespaceOptions: {additionalMetadataList: [{labels: {a: "{{ other }}"}}]}`)},
		{Looser, "spec.networkPolicies.items[0].podSelector", withSpec(`networkPolicies: {items: [{podSelector: {matchLabels: {capsule.clastix.io/managed-by: wind}}}]}`)},
		{Looser, "spec.rules[0].enforce", withSpec(`rules: [{enforce: {action: deny}}]`)},
		{Looser, "spec.rules[0].quota", withSpec(`rules: [{namespaceSelector: {matchLabels: {a: b}}, quota: [{name: a, hard: {pods: 1}}]}]`)},
		{Looser, "spec.namespaceOptions.quota", withSpec(`namespaceOptions: {quota: 1}`) + ownedNamespace("a", "") + ownedNamespace("b", "")},
		{Looser, "status.namespaces[a]", withSpec("") + ownedNamespace("a", "labels: {pod-security.kubernetes.io/enforce: restricted}")},
		{Looser, "status.namespaces[a]", withSpec("") + ownedNamespace("a", `labels: {projectcapsule.dev/cordoned: "true"}`)},
		{Looser, "status.namespaces[a]", withSpec("") + ownedNamespace("a", `annotations: {scheduler.alpha.kubernetes.io/node-selector: pool=a}`)},
		{Looser, "status.namespaces[kube-system]", withSpec("") + ownedNamespace("kube-system", "")},
		{Looser, "metadata.annotations[capsule.clastix.io/deny-wildcard]", tenantNamed(`wind, annotations: {capsule.clastix.io/deny-wildcard: "true"}`, "")},
		{Looser, "ResourcePool/p", withSpec("") + "---\n{apiVersion: capsule.clastix.io/v1beta2, kind: ResourcePool, metadata: {name: p}}"},
		{Looser, "CapsuleConfiguration/c", withSpec("") + "---\n{apiVersion: capsule.clastix.io/v1beta2, kind: CapsuleConfiguration, metadata: {name: c}, spec: {protectedNamespaceRegex: a}}"},
		{Looser, "CapsuleConfiguration/c", withSpec("") + "---\n{apiVersion: capsule.clastix.io/v1beta2, kind: CapsuleConfiguration, metadata: {name: c}, spec: {nodeMetadata: {forbiddenLabels: {denied: [a]}}}}"},
		{Stricter, "spec.containerRegistries.allowedRegex", withSpec(`containerRegistries: {allowedRegex: a}`)},
		{Stricter, "spec.ingressOptions.allowedHostnames.allowedRegex", withSpec(`ingressOptions: {allowedHostnames: {allowedRegex: a}}`)},
		{Stricter, "spec.runtimeClasses.allowedRegex", withSpec(`runtimeClasses: {allowedRegex: a}`)},
		{Stricter, "spec.owners[0].proxySettings", withSpec(`owners: [{kind: User, name: a, proxySettings: [{kind: Nodes}]}]`)},
		{Stricter, "spec.permissions.matchOwners", withSpec(`permissions: {matchOwners: [{}]}`)},
		{Stricter, "status.owners[0]", tenantNamed("wind", `status: {owners: [{kind: User, name: a}]}`)},
		{Note, "spec.preventDeletion", withSpec(`preventDeletion: true`)},
		{Note, "metadata.labels[a]", tenantNamed(`wind, labels: {a: b}`, "")},
		{Note, "Namespace/a", withSpec("") + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: a, labels: {capsule.clastix.io/tenant: wind}}}"},
	} {
		t.Run(c.where, func(t *testing.T) {
			result, err := translate([]byte(c.input))
			require.NoError(t, err)
			var effects []Effect
			for _, finding := range result.Findings {
				if finding.Field == c.where || finding.Object == c.where {
					effects = append(effects, finding.Effect)
				}
			}
			assert.Equal(t, []Effect{c.effect}, effects, result.Findings)
			assert.Equal(t, c.effect == Looser, result.Loosened() > 0)
		})
	}
}

func TestWhatCapsuleFillsInLosesNothing(t *testing.T) {
	result, err := translate([]byte(withSpec(`cordoned: false, ingressOptions: {hostnameCollisionScope: Disabled}, gatewayOptions: {}, nodeSelector: {pool: a},
  serviceOptions: {forbiddenLabels: {}, additionalMetadata: {}}, resourceQuotas: {scope: Tenant}, permissions: {allowOwnerPromotion: true}`) +
		ownedNamespace("a", "annotations: {scheduler.alpha.kubernetes.io/node-selector: pool=a}") +
		`---
{apiVersion: capsule.clastix.io/v1beta2, kind: CapsuleConfiguration, spec: {protectedNamespaceRegex: "", nodeMetadata: {forbiddenLabels: {denied: [], deniedRegex: ""}}}}`))
	require.NoError(t, err)
	assert.Zero(t, result.Loosened(), result.Findings)
}

func TestOnlyTheNamedTenantsAreTranslated(t *testing.T) {
	input := []byte(withSpec("") + tenantNamed("other", "spec: {newRule: true}"))
	result, err := translate(input, "wind")
	require.NoError(t, err)
	assert.Len(t, result.Tenants, 1)
	assert.Zero(t, result.Loosened())
	_, err = translate(input, "wnid")
	assert.EqualError(t, err, `found no Capsule Tenant "wnid"`)
}

func TestFaultsAreNamed(t *testing.T) {
	for want, input := range map[string]string{
		"found no Tenant":                                    "",
		`has the apiVersion "capsule.io/v1beta2"`:            strings.Replace(withSpec(""), "clastix.", "", 1),
		"only v1beta2 can be imported":                       strings.Replace(withSpec(""), "v1beta2", "v1beta1", 1),
		`Tenant "wind" is already defined in in.yaml`:        withSpec("") + withSpec(""),
		"spec.resourceQuotas.scope: must be Tenant or":       withSpec(`resourceQuotas: {scope: tenant, items: [{}]}`),
		"spec.imagePullPolicies[0]: must be one of":          withSpec(`imagePullPolicies: [always]`),
		"spec.owners[0].name: must have the form":            withSpec(`owners: [{kind: ServiceAccount, name: robot}]`),
		"spec.storageClasses.allowedRegex: error parsing":    withSpec(`storageClasses: {allowedRegex: "("}`),
		"not a valid Tenantry Tenant: metadata.name":         tenantNamed("wind.farm", ""),
		"spec.cordoned of type bool":                         withSpec(`cordoned: "true"`),
		`status.namespaces[a]: also belongs to Tenant "sun"`: withSpec("") + ownedNamespace("a", "") + tenantNamed("sun", "status: {namespaces: [a]}"),
	} {
		t.Run(want, func(t *testing.T) {
			_, err := translate([]byte(input))
			assert.ErrorContains(t, err, want)
		})
	}
}
