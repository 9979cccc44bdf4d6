package guardrails

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func (p place) pods(t require.TestingT, app string) []corev1.Pod {
	pods, err := p.Kube.CoreV1().Pods(p.namespace).List(context.Background(), metav1.ListOptions{LabelSelector: "app=" + app})
	require.NoError(t, err)
	return pods.Items
}

func TestControllersRunATenantsWorkloads(t *testing.T) {
	t.Parallel()
	p := newPlace(t, harness.NewTeam(t, func(spec *v1alpha1.TenantSpec) { spec.Policy.NodeSelector = map[string]string{"pool": "a"} }))
	plain := newPlace(t, harness.NewTeam(t))
	cluster().create(t, object("v1", "Node", "name: n1, labels: {pool: a}", "status: {conditions: [{type: Ready, status: 'True'}]}"))
	for _, where := range []place{p, plain} {
		for name, kind := range map[string]string{"web": "Deployment", "agent": "DaemonSet", "db": "StatefulSet", "once": "Job"} {
			where.create(t, workload(kind, name, mainContainer))
			harness.Eventually(t, func(c *assert.CollectT) { assert.Len(c, where.pods(c, name), 1, kind) })
		}
	}
	assert.Equal(t, map[string]string{"pool": "a"}, p.pods(t, "web")[0].Spec.NodeSelector)

	// A pod that the scheduler has placed has a nodeName, and can still be changed.
	name := p.pods(t, "agent")[0].Name
	require.NoError(t, harness.As("system:kube-scheduler").Kube.CoreV1().Pods(p.namespace).Bind(t.Context(),
		&corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: name}, Target: corev1.ObjectReference{Name: "n1"}}, metav1.CreateOptions{}))
	assert.NoError(t, harness.Edit(t.Context(), p.Kube.CoreV1().Pods(p.namespace), name, func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "nginx" }))
}

func TestAControllerWithEveryRightStillObeys(t *testing.T) {
	t.Parallel()
	p := newPlace(t, harness.NewTeam(t))
	deployer := p.as(platformController(t, "cluster-admin"))
	deployer.refuses(t, service("type: NodePort"), "type NodePort is not allowed")
	deployer.allows(t, service())
	p.as(harness.Admin()).allows(t, service("type: NodePort"))
}

func TestATightenedRuleRefusesOnlyNewViolations(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t)
	p := newPlace(t, team)
	old := "containers: [" + container("main", "busybox") + "]"
	p.create(t, object("v1", "Pod", "name: running, finalizers: [example.com/hold]", spec(old)), workload("Deployment", "web", old), service("type: LoadBalancer"))
	harness.Eventually(t, func(c *assert.CollectT) { assert.Len(c, p.pods(c, "web"), 1) })
	team.Change(t, func(spec *v1alpha1.TenantSpec) {
		spec.Policy.AllowedRegistries, spec.Policy.AllowedServiceTypes = &[]string{}, &[]v1alpha1.ServiceType{}
	})
	harness.Eventually(t, func(c *assert.CollectT) { p.refuses(c, pod(old), "allowedRegistries allows: none") })

	refused(t, p.patchPod(t, `{"spec":{"containers":[{"name":"main","image":"alpine"}]}}`), `image "alpine"`)
	refused(t, p.send(t, http.MethodPatch, core, "services/x", `{"spec":{"type":"NodePort"}}`), "allowedServiceTypes allows: none")
	assert.NoError(t, p.send(t, http.MethodPatch, core, "services/x", `{"spec":{"sessionAffinity":"ClientIP"}}`))

	deployments := p.Kube.AppsV1().Deployments(p.namespace)
	require.NoError(t, harness.Edit(t.Context(), deployments, "web", func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(2)) }))
	harness.Eventually(t, func(c *assert.CollectT) {
		sets, err := p.Kube.AppsV1().ReplicaSets(p.namespace).List(t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		require.NotEmpty(c, sets.Items[0].Status.Conditions)
		assert.Contains(c, sets.Items[0].Status.Conditions[0].Message, `image "busybox"`)
	})
	assert.Len(t, p.pods(t, "web"), 1)

	pods := p.Kube.CoreV1().Pods(p.namespace)
	require.NoError(t, pods.Delete(t.Context(), "running", metav1.DeleteOptions{}))
	require.NoError(t, harness.Edit(t.Context(), pods, "running", func(pod *corev1.Pod) { pod.Finalizers = nil }))

	team.Change(t, func(spec *v1alpha1.TenantSpec) { spec.Policy.AllowedRegistries = nil })
	harness.Eventually(t, func(c *assert.CollectT) { p.allows(c, pod(old)) })
}

func TestCordonLetsControllersWorkAndAccessBeRevoked(t *testing.T) {
	t.Parallel()
	leaver := harness.Person("leaver")
	team := harness.NewTeam(t, harness.With(leaver.Member(v1alpha1.RoleView)))
	p := newPlace(t, team)
	p.create(t, workload("Deployment", "web", mainContainer))
	cordon(t, team, p)

	require.NoError(t, harness.Edit(t.Context(), harness.Admin().Kube.AppsV1().Deployments(p.namespace), "web",
		func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(2)) }))
	harness.Eventually(t, func(c *assert.CollectT) { assert.Len(c, p.pods(c, "web"), 2) })

	require.True(t, leaver.Can(t, "list", "pods", p.namespace))
	team.Change(t, func(spec *v1alpha1.TenantSpec) { spec.Members = spec.Members[:1] })
	harness.Eventually(t, func(c *assert.CollectT) { assert.False(c, leaver.Can(c, "list", "pods", p.namespace)) })

	team.Change(t, func(spec *v1alpha1.TenantSpec) { spec.Cordon = nil })
	harness.Eventually(t, func(c *assert.CollectT) { p.allows(c, object("v1", "ConfigMap", named)) })
}

func TestACordonedNamespaceCanBeDeleted(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, func(spec *v1alpha1.TenantSpec) {
		spec.Resources = harness.Resources(t, object("v1", "ConfigMap", "name: kept"))
	})
	p := newPlace(t, team)
	p.create(t, object("v1", "ConfigMap", "name: stuck, finalizers: [example.com/hold]"))
	cordon(t, team, p)
	release := func() error {
		return harness.Edit(t.Context(), p.Kube.CoreV1().ConfigMaps(p.namespace), "stuck", func(c *corev1.ConfigMap) { c.Finalizers = nil })
	}
	refused(t, release(), cordonReason)

	require.NoError(t, harness.Admin().Workspaces().Delete(t.Context(), p.namespace, metav1.DeleteOptions{}))
	harness.Eventually(t, func(c *assert.CollectT) { assert.NoError(c, release()) })
	harness.Eventually(t, func(c *assert.CollectT) {
		_, err := harness.Admin().Kube.CoreV1().Namespaces().Get(t.Context(), p.namespace, metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err), err)
	})
}

func TestARetainedNamespaceIsLeftAlone(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, func(spec *v1alpha1.TenantSpec) { spec.Policy.AllowedRegistries = &[]string{} })
	p := place{team.Owner, harness.Admin().MustCreate(t, team.Draft("kept", func(spec *v1alpha1.WorkspaceSpec) { spec.DeletionPolicy = "Retain" }))}
	p = p.withEveryVerb(t)
	cordon(t, team, p)
	require.NoError(t, harness.Admin().Workspaces().Delete(t.Context(), p.namespace, metav1.DeleteOptions{}))
	harness.Eventually(t, func(c *assert.CollectT) {
		p.allows(c, pod(mainContainer))
		p.allows(c, service("type: NodePort"))
	})
	assert.NoError(t, p.send(t, http.MethodPatch, core, "", annotate))
	refused(t, p.send(t, http.MethodPatch, core, "", `{"metadata":{"labels":{"`+v1alpha1.TenantLabel+`":"bank"}}}`), isManaged)
}

func TestAVolumeStaysWithTheWorkspaceThatUsedIt(t *testing.T) {
	t.Parallel()
	first, second := newPlace(t, harness.NewTeam(t)), newPlace(t, harness.NewTeam(t))
	const class = "storageClassName: static"
	cluster().create(t, object("v1", "PersistentVolume", "name: ledger", spec(class, "capacity: {storage: 1Gi}", "accessModes: [ReadWriteOnce]",
		"persistentVolumeReclaimPolicy: Retain", "csi: {driver: example.com, volumeHandle: ledger}")))
	volumes := harness.Admin().Kube.CoreV1().PersistentVolumes()
	awaitVolume := func(phase corev1.PersistentVolumePhase, user string) {
		harness.Eventually(t, func(c *assert.CollectT) {
			volume, err := volumes.Get(t.Context(), "ledger", metav1.GetOptions{})
			require.NoError(c, err)
			assert.Equal(c, phase, volume.Status.Phase)
			assert.Equal(c, user, volume.Labels["tenancy.tenantry.dev/used-by"])
		})
	}
	awaitVolume(corev1.VolumeAvailable, "")
	first.create(t, claim(named, class))
	awaitVolume(corev1.VolumeBound, first.namespace)
	require.NoError(t, first.Kube.CoreV1().PersistentVolumeClaims(first.namespace).Delete(t.Context(), "x", metav1.DeleteOptions{}))
	awaitVolume(corev1.VolumeReleased, first.namespace)
	require.NoError(t, harness.Edit(t.Context(), volumes, "ledger", func(volume *corev1.PersistentVolume) { volume.Spec.ClaimRef = nil }))
	awaitVolume(corev1.VolumeAvailable, first.namespace)

	second.refuses(t, claim(named, class, "volumeName: ledger"), "may not pick a volume")
	second.create(t, claim(named, class))
	harness.Eventually(t, func(c *assert.CollectT) {
		writes, err := harness.Plane().Writes("system:serviceaccount:kube-system:persistent-volume-binder")
		require.NoError(c, err)
		var answers string
		for _, write := range writes {
			answers += write.ResponseStatus.Message
		}
		assert.Contains(c, answers, "the volume holds data of another workspace")
	})
	awaitVolume(corev1.VolumeAvailable, first.namespace)

	require.NoError(t, harness.Edit(t.Context(), volumes, "ledger", func(volume *corev1.PersistentVolume) {
		volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: second.namespace, Name: "x"}
	}))
	awaitVolume(corev1.VolumeBound, second.namespace)
}

func TestABadPolicyIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	create := func(policy string) error {
		tenant := &v1alpha1.Tenant{ObjectMeta: metav1.ObjectMeta{Name: harness.Name("t")}}
		require.NoError(t, yaml.UnmarshalStrict([]byte(policy), &tenant.Spec.Policy))
		_, err := harness.Admin().Tenants().Create(t.Context(), tenant, metav1.CreateOptions{DryRun: dryRun})
		return err
	}
	for policy, cause := range map[string]string{
		"allowedRegistries: ['https://quay.io']":              "no scheme",
		"allowedRegistries: ['quay.io/a docker.io']":          "allowedRegistries[0]",
		"allowedRegistries: [nginx]":                          "docker.io/library/nginx",
		"allowedRegistries: ['*']":                            "wildcard",
		"allowedHosts: ['a.example.com *']":                   "allowedHosts[0]",
		"allowedHosts: ['*example.com']":                      "allowedHosts[0]",
		"allowedExternalIPs: [192.0.2.1]":                     "must be a CIDR",
		"allowedExternalIPs: [192.0.2.1/24]":                  "192.0.2.0/24",
		"allowedServiceTypes: [Headless]":                     `"ClusterIP"`,
		"imagePullPolicy: always":                             `"Always"`,
		"nodeSelector: {pool: 'a,b=c'}":                       "nodeSelector",
		"tolerations: [{value: a}]":                           "tolerations[0].key",
		"tolerations: [{key: a, operator: Exists, value: b}]": "takes no value",
		"tolerations: [{key: a, tolerationSeconds: 1}]":       "NoExecute",
		"storageClasses: {allowed: [a], default: b}":          "one of the allowed",
		"ingressClasses: {allowed: ['*']}":                    "ingressClasses.allowed[0]",
		"priorityClasses: {default: system-cluster-critical}": "must be listed",
	} {
		err := create(policy)
		assert.True(t, apierrors.IsInvalid(err), policy)
		assert.ErrorContains(t, err, cause)
	}
	assert.NoError(t, create("{allowedRegistries: ['localhost:5000/a_b/c', localhost], allowedExternalIPs: ['2001:db8::/64']}"))
}
