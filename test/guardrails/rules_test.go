package guardrails

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

// world is what the rules are tried in. No check changes it, so each can run twice.
type world struct {
	// plain has no policy, shop has the example's, and open allows whatever can be allowed.
	plain, shop, open place
	// These hold every verb in their namespaces.
	plainRoot, shopRoot place
	managed             managedWorld
	cordoned            cordonedWorld
}

// shopFields are what the webhook fills in, so that a pod with them does not need it.
const shopFields = "nodeSelector: {pool: shop, kubernetes.io/os: linux}, runtimeClassName: sandbox, priorityClassName: normal"

func shopPod(fields ...string) string { return pod(append(fields, shopFields)...) }

func newWorld(t *testing.T) *world {
	cluster().create(t, gatewayCRD("HTTPRoute"), gatewayCRD("GRPCRoute"), gatewayCRD("TLSRoute"), gatewayCRD("Gateway"),
		object("scheduling.k8s.io/v1", "PriorityClass", "name: normal", "value: 10", "preemptionPolicy: Never"),
		object("scheduling.k8s.io/v1", "PriorityClass", "name: urgent", "value: 20"),
		object("scheduling.k8s.io/v1", "PriorityClass", "name: everyone", "value: 5", "globalDefault: true"),
		object("node.k8s.io/v1", "RuntimeClass", "name: sandbox", "handler: runsc", "overhead: {podFixed: {memory: 1Mi}}"),
		object("node.k8s.io/v1", "RuntimeClass", "name: native", "handler: runc"),
		object("storage.k8s.io/v1", "StorageClass", "name: everyone, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}", "provisioner: example.com/none"),
		object("networking.k8s.io/v1", "IngressClass", "name: everyone, annotations: {ingressclass.kubernetes.io/is-default-class: 'true'}", spec("controller: example.com/none")))
	harness.Admin().MustKubectl(t, "", "apply", "-f", harness.Path("artifacts/examples/guardrails"))

	w := &world{
		plain: newPlace(t, harness.NewTeam(t)),
		shop:  newPlace(t, &harness.Team{Name: "shop", Owner: harness.As("sam@example.com")}),
		open: newPlace(t, harness.NewTeam(t, func(spec *v1alpha1.TenantSpec) {
			spec.Policy = v1alpha1.Policy{
				PodSecurity: v1alpha1.PodSecurityPrivileged, AllowedHosts: []string{"*"},
				Tolerations:     []v1alpha1.Toleration{{Operator: v1alpha1.TolerationOpExists}},
				PriorityClasses: &v1alpha1.Classes{Allowed: &[]string{"everyone", "system-cluster-critical"}},
			}
		})),
		managed: newManagedWorld(t), cordoned: newCordonedWorld(t),
	}
	w.plainRoot, w.shopRoot = w.plain.withEveryVerb(t), w.shop.withEveryVerb(t)
	w.plain.create(t, object("v1", "Pod", "name: running", spec(mainContainer)))
	w.shop.create(t, object("v1", "Pod", "name: running", spec(mainContainer, shopFields)))
	harness.Eventually(t, func(c *assert.CollectT) { w.shopRoot.allows(c, gateway("Gateway")) })
	return w
}

func TestRules(t *testing.T) {
	w := newWorld(t)
	checkAll := func(t *testing.T) {
		for name, check := range map[string]func(*testing.T){
			"pod security": w.podSecurity, "priority": w.priority, "node name": w.nodeName, "tolerations": w.tolerations,
			"node selector": w.nodeSelector, "runtime class": w.runtimeClass, "registries": w.registries, "pull policy": w.pullPolicy,
			"templates": w.templates, "services": w.services, "ingresses": w.ingresses, "routes": w.routes, "claims": w.claims,
			"managed objects": w.managed.cannotBeTouched, "marks": w.managed.cannotBeForged, "cordon": w.cordoned.refusesWrites,
		} {
			t.Run(name, check)
		}
	}
	t.Run("with the server running", checkAll)
	t.Run("defaults are filled in", w.defaults)

	harness.RestoreAfter(t)
	require.NoError(t, harness.Server().Stop())
	t.Run("with the server stopped", checkAll)
	t.Run("what lacks a default is refused", w.missingDefaults)
}

func (w *world) podSecurity(t *testing.T) {
	for _, manifest := range []string{
		pod("containers: [{name: main, image: app, securityContext: {privileged: true}}]"),
		pod(mainContainer, "volumes: [{name: root, hostPath: {path: /}}]"),
		pod(mainContainer, "hostPID: true"),
		pod(mainContainer, "hostNetwork: true"),
	} {
		w.plain.refuses(t, manifest, "PodSecurity")
		w.open.allows(t, manifest)
	}
	w.plain.allows(t, pod(mainContainer))
}

func (w *world) priority(t *testing.T) {
	critical := pod(mainContainer, "priorityClassName: system-cluster-critical")
	w.plain.refuses(t, critical, `pods "x"`, `priority class "system-cluster-critical" is reserved`)
	w.plain.allows(t, pod(mainContainer, "priorityClassName: urgent"))
	w.open.allows(t, critical)
	w.open.refuses(t, pod(mainContainer, "priorityClassName: urgent"), "priorityClasses allows: everyone, system-cluster-critical")
}

func (w *world) nodeName(t *testing.T) {
	w.plain.refuses(t, pod(mainContainer, "nodeName: n1"), `nodeName "n1" is not allowed`)
	w.shop.refuses(t, shopPod(mainContainer, "nodeName: n1"), `nodeName "n1" is not allowed`)
	w.plain.as(harness.Admin()).allows(t, pod(mainContainer, "nodeName: n1"))

	bind := func(who *harness.Identity) error {
		return who.Kube.CoreV1().Pods(w.plain.namespace).Bind(t.Context(), &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: "running"}, Target: corev1.ObjectReference{Name: "n1"},
		}, metav1.CreateOptions{DryRun: dryRun})
	}
	refused(t, bind(w.plainRoot.Identity), "only the cluster's schedulers")
	w.plainRoot.refuses(t, object("v1", "Binding", "name: running", "target: {name: n1}"), "only the cluster's schedulers")
	assert.NoError(t, bind(harness.As("system:kube-scheduler")))
}

func (w *world) tolerations(t *testing.T) {
	tolerating := func(toleration string) string { return mainContainer + ", tolerations: [{" + toleration + "}]" }
	for toleration, allowedInShop := range map[string]bool{
		"operator: Exists": false,
		"key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule":  false,
		"key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule":       false,
		"key: dedicated, value: shop, effect: NoSchedule":                                   true,
		"key: dedicated, operator: Equal, value: shop, effect: NoSchedule":                  true,
		"key: dedicated, value: bank, effect: NoSchedule":                                   false,
		"key: dedicated, value: shop":                                                       false,
		"key: dedicated, operator: Exists, effect: NoSchedule":                              false,
		"key: example.com/draining, value: soon, effect: NoExecute, tolerationSeconds: 60":  true,
		"key: example.com/draining, value: soon, effect: NoExecute, tolerationSeconds: 600": false,
		"key: example.com/draining, operator: Exists, effect: NoExecute":                    false,
	} {
		w.plain.refuses(t, pod(tolerating(toleration)), "tolerations allows: none")
		w.open.allows(t, pod(tolerating(toleration)))
		if allowedInShop {
			w.shop.allows(t, shopPod(tolerating(toleration)))
		} else {
			w.shop.refuses(t, shopPod(tolerating(toleration)), "tolerations allows: dedicated=shop:NoSchedule, example.com/draining:NoExecute:60")
		}
	}
	w.plain.allows(t, pod(tolerating("key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 10")))

	// The cluster adds a toleration for each extended resource, even at zero, when the pod would fit any node.
	w.plain.allows(t, pod("containers: [{name: main, image: app, resources: {limits: {example.com/gpu: 1}}}]"))
	w.plain.refuses(t, pod("containers: [{name: main, image: app, resources: {limits: {example.com/gpu: 0}}}]"), "toleration example.com/gpu:NoSchedule")

	refused(t, w.plain.patchPod(t, `{"spec":{"tolerations":[{"operator":"Exists"},`+defaultTolerations+`]}}`), "toleration *:* is not allowed")
	assert.NoError(t, w.plain.patchPod(t, `{"spec":{"tolerations":[`+defaultTolerations+`]}}`))
}

const defaultTolerations = `{"key":"node.kubernetes.io/not-ready","operator":"Exists","effect":"NoExecute","tolerationSeconds":30},
	{"key":"node.kubernetes.io/unreachable","operator":"Exists","effect":"NoExecute","tolerationSeconds":30}`

func (p place) patchPod(t *testing.T, patch string, subresource ...string) error {
	_, err := p.Kube.CoreV1().Pods(p.namespace).Patch(t.Context(), "running", types.StrategicMergePatchType, []byte(patch),
		metav1.PatchOptions{DryRun: dryRun}, subresource...)
	return err
}

func (w *world) nodeSelector(t *testing.T) {
	w.shop.refuses(t, strings.Replace(shopPod(mainContainer), "pool: shop", "pool: bank", 1), "nodeSelector must have pool=shop")
	w.shop.allows(t, strings.Replace(shopPod(mainContainer), "pool: shop", "pool: shop, disk: ssd", 1))
	w.plain.allows(t, pod(mainContainer, "nodeSelector: {pool: bank}"))
}

func (w *world) runtimeClass(t *testing.T) {
	native := strings.Replace(shopPod(mainContainer), "sandbox", "native", 1)
	w.shop.refuses(t, native, `runtime class "native" is not allowed`, "runtimeClasses allows: sandbox")
	w.plain.allows(t, native)
}

func (w *world) registries(t *testing.T) {
	const rule = "allowedRegistries allows: docker.io/library/nginx, mirror.example.com, registry.example.com/shop"
	digest := "@sha256:" + strings.Repeat("a", 64)
	for image, allowed := range map[string]bool{
		"registry.example.com/shop/team/app:1": true, "registry.example.com/shop:1": true, "registry.example.com/shop" + digest: true,
		"mirror.example.com/any/app": true, "nginx": true, "nginx:1.27" + digest: true, "library/nginx": true,
		"docker.io/nginx": true, "index.docker.io/library/nginx:1": true,

		"registry.example.com/shopping/app": false, "registry.example.com/app": false, "registry.example.com/shop/../bank/app": false,
		"mirror.example.com.example.org/app": false, "mirror.example.com:5000/app": false, "mirror.example.com": false,
		"example.org/mirror.example.com/app": false, "nginx-unofficial": false, "nginx/nginx": false, "nginx:5000/app": false,
		"someone/nginx": false, "localhost/nginx": false,
	} {
		manifest := shopPod("containers: [" + container("main", image) + "]")
		if allowed {
			w.shop.allows(t, manifest)
		} else {
			w.shop.refuses(t, manifest, `image "`+image+`" of container "main"`, rule)
		}
	}
	w.plain.allows(t, pod("containers: ["+container("main", "someone/nginx")+"]"))

	for name, use := range map[string]func(image string) error{
		`container "init"`: func(image string) error {
			_, err := w.shop.try(t, shopPod(mainContainer, "initContainers: ["+container("init", image)+"]"))
			return err
		},
		`volume "data"`: func(image string) error {
			_, err := w.shop.try(t, shopPod(mainContainer, "volumes: [{name: data, image: {reference: "+image+"}}]"))
			return err
		},
		`container "main"`: func(image string) error {
			return w.shop.patchPod(t, `{"spec":{"containers":[{"name":"main","image":"`+image+`"}]}}`)
		},
		`container "debug"`: func(image string) error {
			return w.shopRoot.patchPod(t, `{"spec":{"ephemeralContainers":[{"name":"debug","image":"`+image+`"}]}}`, "ephemeralcontainers")
		},
	} {
		refused(t, use("busybox"), `image "busybox" of `+name, rule)
		assert.NoError(t, use("nginx"), name)
	}
}

func (w *world) pullPolicy(t *testing.T) {
	cached := shopPod("containers: [{name: main, image: 'nginx:1'}]")
	w.shop.refuses(t, cached, "pull policy IfNotPresent", "imagePullPolicy allows: Always")
	w.shop.refuses(t, shopPod(mainContainer, "volumes: [{name: data, image: {reference: 'nginx:1'}}]"), `pull policy of volume "data"`)
	w.plain.allows(t, cached)
}

func (w *world) templates(t *testing.T) {
	for _, kind := range workloadKinds {
		w.shop.allows(t, workload(kind, "x", mainContainer))
		w.shop.refuses(t, workload(kind, "x", "containers: ["+container("main", "busybox")+"]"), `"x" is forbidden`, `image "busybox"`)
		w.plain.allows(t, workload(kind, "x", mainContainer))
		w.plain.refuses(t, workload(kind, "x", mainContainer, "nodeName: n1"), `nodeName "n1"`)
	}
	w.plain.refuses(t, workload("DaemonSet", "x", mainContainer, "tolerations: [{operator: Exists}]", "priorityClassName: system-node-critical"),
		"toleration *:* is not allowed", "(and 1 more)")
	w.shop.refuses(t, workload("Job", "x", mainContainer, "nodeSelector: {pool: bank}"), "nodeSelector must have pool=shop")

	withClaim := func(field string) string {
		return strings.Replace(workload("StatefulSet", "x", mainContainer), "selector:", "volumeClaimTemplates: [{metadata: {name: data}, "+spec(claimSize, field)+"}], selector:", 1)
	}
	w.shop.allows(t, withClaim("storageClassName: fast"))
	w.shop.refuses(t, withClaim("storageClassName: gold"), `storage class "gold"`)
	w.plain.refuses(t, withClaim("volumeName: pv1"), "may not pick a volume")
}

func (w *world) claims(t *testing.T) {
	w.plain.allows(t, claim(named, "storageClassName: gold"))
	w.plain.refuses(t, claim(named, "volumeName: pv1"), `names "pv1"`, "claimRef")
	w.plain.refuses(t, claim(named, "selector: {matchLabels: {team: bank}}"), "may not pick a volume")

	w.shop.allows(t, claim(named, "storageClassName: fast"))
	for _, manifest := range []string{
		claim(named, "storageClassName: everyone"),
		claim(named, "storageClassName: ''"),
		claim(named + ", annotations: {volume.beta.kubernetes.io/storage-class: gold}"),
	} {
		w.shop.refuses(t, manifest, "storageClasses allows: fast, standard")
	}
}
