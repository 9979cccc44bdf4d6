package policy

import (
	"slices"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

const specChanged = "oldObject == null || object.spec != oldObject.spec"

const nodeNameRule = `has(spec.nodeName) ?
	['nodeName ' + strings.quote(spec.nodeName) + ' is not allowed; leave it out, and the scheduler picks a node'] : []`

const systemPriorityRule = `has(spec.priorityClassName) && spec.priorityClassName.startsWith('system-') ?
	['priority class ' + strings.quote(spec.priorityClassName) +
	' is reserved for the cluster; the tenant policy priorityClasses allows any that does not start with "system-"'] : []`

// kubernetesAdds tells whether the toleration t is one that Kubernetes itself would give the pod. The DaemonSet
// controller is known by its name, since anyone can write an ownerReference.
const kubernetesAdds = `has(t.key) && has(t.effect) && (
	t.effect == 'NoExecute' && t.key in ['node.kubernetes.io/not-ready', 'node.kubernetes.io/unreachable'] ||
	t.effect == 'NoSchedule' && (
		request.userInfo.username in ['system:serviceaccount:kube-system:daemon-set-controller', 'system:kube-controller-manager'] &&
			t.key in ['node.kubernetes.io/disk-pressure', 'node.kubernetes.io/memory-pressure', 'node.kubernetes.io/pid-pressure',
				'node.kubernetes.io/unschedulable', 'node.kubernetes.io/network-unavailable'] ||
		t.key == 'node.kubernetes.io/memory-pressure' && obj.?status.?qosClass.orValue('BestEffort') != 'BestEffort' ||
		t.key.contains('/') && !t.key.contains('kubernetes.io/') &&
			(spec.containers + spec.?initContainers.orValue([])).exists(c, c.?resources.?limits[?t.key].orValue('0') != '0')))`

// tenantTolerates tells whether t tolerates no more than one of the tenant's tolerations, as tolerationText wrote them.
var tenantTolerates = tolerations.list() + `.exists(text, ` + let("a", "text.split(':')", `
	(a[0] == '*' || a[0] == t.?key.orValue('') ||
		t.?operator.orValue('Equal') == 'Equal' && a[0] == t.?key.orValue('') + '=' + t.?value.orValue('')) &&
	(a[1] == '*' || a[1] == t.?effect.orValue('')) &&
	(size(a) == 2 || has(t.tolerationSeconds) && t.tolerationSeconds <= int(a[2]))`) + `)`

func tolerationRule(allowed, explanation string) string {
	return `spec.?tolerations.orValue([]).map(t, !(` + allowed + `), 'toleration ' + t.?key.orValue('*') +
		(t.?operator.orValue('Equal') == 'Exists' ? '' : '=' + t.?value.orValue('')) + ':' + t.?effect.orValue('*') +
		(has(t.tolerationSeconds) ? ':' + string(t.tolerationSeconds) : '') + ' is not allowed' + ` + explanation + `)`
}

// fullName spells an image out as container runtimes do, without its digest.
func fullName(image string) string {
	return let("name", image+".split('@')[0]", let("parts", "name.split('/')", `
		size(parts) == 1 ? 'docker.io/library/' + name :
		parts[0] in ['docker.io', 'index.docker.io'] ? 'docker.io' + (size(parts) == 2 ? '/library' : '') + name.substring(size(parts[0])) :
		parts[0] == 'localhost' || parts[0].matches('[.:A-Z]') ? name : 'docker.io/' + name`))
}

// fromAllowedRegistry tries the image as written first. After a bare host, a colon starts a port and not a tag.
func fromAllowedRegistry(image string) string {
	return `!` + image + `.contains('..') && (` + registries.list() + `.exists(r, ` + image + `.startsWith(r + '/')) || ` +
		let("full", fullName(image), registries.list()+`.exists(r,
			full == r || full.startsWith(r + '/') || r.contains('/') && full.startsWith(r + ':'))`) + `)`
}

const (
	containers   = `(spec.containers + spec.?initContainers.orValue([]) + spec.?ephemeralContainers.orValue([]))`
	imageVolumes = `spec.?volumes.orValue([]).filter(v, has(v.image) && has(v.image.reference))`
)

// tenantPodRules hold for pods and templates alike. What the webhook would fill in may be missing.
var tenantPodRules = []string{
	nodeNameRule,
	tolerationRule(kubernetesAdds+" || "+tenantTolerates, tolerations.explain()),
	`!has(spec.priorityClassName) || spec.priorityClassName in ` + priorityClasses.list() + ` ? [] :
		'*' in ` + priorityClasses.list() + ` ? (` + systemPriorityRule + `) :
		['priority class ' + strings.quote(spec.priorityClassName) + ' is not allowed' + ` + priorityClasses.explain() + `]`,
	`!has(spec.runtimeClassName) || ` + runtimeClasses.permits("spec.runtimeClassName") + ` ? [] :
		['runtime class ' + strings.quote(spec.runtimeClassName) + ' is not allowed' + ` + runtimeClasses.explain() + `]`,
	`'*' in ` + registries.list() + ` ? [] :
		` + containers + `.map(c, !(` + fromAllowedRegistry("c.image") + `),
			'image ' + strings.quote(c.image) + ' of container ' + strings.quote(c.name) + ' is not allowed' + ` + registries.explain() + `) +
		` + imageVolumes + `.map(v, !(` + fromAllowedRegistry("v.image.reference") + `),
			'image ' + strings.quote(v.image.reference) + ' of volume ' + strings.quote(v.name) + ' is not allowed' + ` + registries.explain() + `)`,
	`'*' in ` + pullPolicies.list() + ` ? [] :
		` + containers + `.map(c, !(c.imagePullPolicy in ` + pullPolicies.list() + `),
			'pull policy ' + c.imagePullPolicy + ' for image ' + strings.quote(c.image) + ' of container ' + strings.quote(c.name) +
			' is not allowed' + ` + pullPolicies.explain() + `) +
		` + imageVolumes + `.map(v, !(v.image.?pullPolicy.orValue('') in ` + pullPolicies.list() + `),
			'the pull policy of volume ' + strings.quote(v.name) + ' is not allowed' + ` + pullPolicies.explain() + `)`,
}

// nodeSelectorRule reads a missing key as ifMissing, which may use the wanted pair.
func nodeSelectorRule(ifMissing string) string {
	return nodeSelector.list() + `.map(text, ` + let("pair", "text.split('=')", `spec.?nodeSelector[?pair[0]].orValue(`+ifMissing+`) != pair[1]`) + `,
		'nodeSelector must have ' + text + ', as the tenant policy nodeSelector requires')`
}

// While the webhook is down, a pod without a class would leave the sandbox that the default puts it in.
var requiredRuntimeRule = `has(spec.runtimeClassName) || size(` + requiredRuntime.list() + `) == 0 ? [] :
	['the pod must name a runtime class' + ` + runtimeClasses.explain() + `]`

const (
	podTemplate    = `(has(obj.spec.jobTemplate) ? obj.spec.jobTemplate.spec.template : obj.spec.template)`
	claimTemplates = `(obj.spec.?volumeClaimTemplates.orValue([]) +
		spec.?volumes.orValue([]).map(v, has(v.ephemeral), v.ephemeral.volumeClaimTemplate))`
)

// templateRules stop what a controller would otherwise do on the tenant's behalf, or fail to do in an event.
var templateRules = []string{
	nodeSelectorRule("pair[1]"),
	`([` + podTemplate + `, obj.spec.?jobTemplate.orValue(` + podTemplate + `)] + ` + claimTemplates + `).exists(t,
		t.?metadata.?labels.orValue({}).exists(key, key in ['` + v1alpha1.TenantLabel + `', '` + v1alpha1.WorkspaceLabel + `'])) ?
		['a template may not have the labels ` + v1alpha1.TenantLabel + ` and ` + v1alpha1.WorkspaceLabel + `, which mark what Tenantry manages'] : []`,
	claimTemplates + `.map(t, has(t.spec.storageClassName) && !` + storageClasses.permits("t.spec.storageClassName") + `,
		'storage class ' + strings.quote(t.spec.storageClassName) + ' is not allowed' + ` + storageClasses.explain() + `)`,
	claimTemplates + `.map(t, has(t.spec.volumeName) || has(t.spec.selector), 'a claim template ` + picksVolume + `')`,
}

// podPolicies give each pod to exactly one policy. The one for tenants without pod rules reads no settings.
func podPolicies(isServer string) []definition {
	exempt := isServer + " || " + adminInPerson
	settings := []setting{tolerations, priorityClasses, runtimeClasses, registries, pullPolicies, nodeSelector}
	return []definition{
		content{
			name: "pods", match: namespaced(onWrite, "", "pods"), namespaces: workspaces("!" + podRulesLabel), when: specChanged, exempt: exempt,
			rules: []string{nodeNameRule, systemPriorityRule, tolerationRule(kubernetesAdds, "'; the tenant policy tolerations allows: none'")},
		}.define(),
		content{
			name: "pod-rules", match: namespaced(onWrite, "", "pods", "pods/ephemeralcontainers"), namespaces: workspaces(podRulesLabel), exempt: exempt,
			rules:    slices.Concat(tenantPodRules, []string{nodeSelectorRule("'*'"), requiredRuntimeRule}),
			settings: slices.Concat(settings, []setting{requiredRuntime}),
		}.define(),
		content{
			name: "workloads", namespaces: workspaces(), when: specChanged, exempt: exempt,
			match: slices.Concat(
				namespaced(onWrite, "apps", "deployments", "replicasets", "statefulsets", "daemonsets"),
				namespaced(onWrite, "batch", "jobs", "cronjobs"),
				namespaced(onWrite, "", "replicationcontrollers")),
			spec:     podTemplate + ".spec",
			rules:    slices.Concat(tenantPodRules, templateRules),
			settings: slices.Concat(settings, []setting{storageClasses}),
		}.define(),
		byPlatformOnly(definition{
			name: "pod-bindings", match: namespaced(onCreate, "", "bindings", "pods/binding"), bindings: []binding{{namespaces: workspaces()}},
			when:    "request.userInfo.username != 'system:kube-scheduler'",
			summary: "only the cluster's schedulers may assign a pod to a node",
		}),
	}
}
