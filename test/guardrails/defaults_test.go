package guardrails

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenantry/tenantry/test/harness"
)

func (p place) admittedPod(t *testing.T, manifest string) corev1.PodSpec {
	var pod corev1.Pod
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(p.allows(t, manifest).Object, &pod))
	return pod.Spec
}

func (p place) admittedClass(t *testing.T, manifest, field string) string {
	class, _, err := unstructured.NestedString(p.allows(t, manifest).Object, "spec", field)
	require.NoError(t, err)
	return class
}

// The cluster has a default of its own, "everyone", for each class but the runtime's.
func (w *world) defaults(t *testing.T) {
	dedicated := corev1.Toleration{Key: "dedicated", Value: "shop", Effect: corev1.TaintEffectNoSchedule}
	bare := w.shop.admittedPod(t, pod(mainContainer, "nodeSelector: {disk: ssd}"))
	assert.Equal(t, map[string]string{"pool": "shop", "kubernetes.io/os": "linux", "disk": "ssd"}, bare.NodeSelector)
	assert.Contains(t, bare.Tolerations, dedicated)
	assert.Equal(t, "normal", bare.PriorityClassName)
	assert.Equal(t, new(int32(10)), bare.Priority)
	assert.Equal(t, new(corev1.PreemptNever), bare.PreemptionPolicy)
	assert.Equal(t, new("sandbox"), bare.RuntimeClassName)
	assert.Equal(t, "1Mi", bare.Overhead.Memory().String())

	chosen := w.shop.admittedPod(t, pod(mainContainer, "priorityClassName: urgent", "tolerations: [{key: dedicated, value: shop, effect: NoSchedule}]"))
	assert.Equal(t, "urgent", chosen.PriorityClassName)
	assert.ElementsMatch(t, bare.Tolerations, chosen.Tolerations)

	assert.Equal(t, "standard", w.shop.admittedClass(t, claim(named), "storageClassName"))
	assert.Equal(t, "fast", w.shop.admittedClass(t, claim(named, "storageClassName: fast"), "storageClassName"))
	assert.Equal(t, "public", w.shop.admittedClass(t, ingress(named, shopRule), "ingressClassName"))
	assert.Equal(t, "everyone", w.plain.admittedClass(t, claim(named), "storageClassName"))
	assert.Empty(t, w.plain.admittedPod(t, pod(mainContainer)).NodeSelector)

	namespace, err := harness.Admin().Kube.CoreV1().Namespaces().Get(t.Context(), w.shop.namespace, metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, "kubernetes.io/os=linux,pool=shop", namespace.Annotations["scheduler.alpha.kubernetes.io/node-selector"])
}

func (w *world) missingDefaults(t *testing.T) {
	const selector, classes = "nodeSelector: {pool: shop, kubernetes.io/os: linux}", "priorityClassName: normal, runtimeClassName: sandbox"
	w.shop.refuses(t, pod(mainContainer, classes), "nodeSelector must have kubernetes.io/os=linux")
	w.shop.refuses(t, pod(mainContainer, selector, "priorityClassName: normal"), "must name a runtime class")
	w.shop.refuses(t, claim(named), "storageClasses allows: fast, standard")
	w.shop.refuses(t, ingress(named, shopRule), "ingressClasses allows: public")
	w.shop.allows(t, pod(mainContainer, selector, classes))
}
