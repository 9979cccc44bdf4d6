package quota

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/quota"
	"github.com/tenantry/tenantry/test/harness"
)

func TestMain(m *testing.M) {
	harness.Main(m, harness.Options{})
}

// amounts reads "pods=5,requests.cpu=2".
func amounts(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for part := range strings.SplitSeq(text, ",") {
		if name, amount, found := strings.Cut(part, "="); found {
			list[corev1.ResourceName(name)] = resource.MustParse(amount)
		}
	}
	return list
}

// total sets the tenant's only quota, "compute".
func total(hard string) func(*v1alpha1.TenantSpec) {
	return func(spec *v1alpha1.TenantSpec) {
		spec.Quotas = []v1alpha1.TenantQuota{{Name: "compute", Hard: v1alpha1.Amounts(amounts(hard))}}
	}
}

func part(hard, reserved string) func(*v1alpha1.WorkspaceSpec) {
	return func(spec *v1alpha1.WorkspaceSpec) {
		spec.Quotas = []v1alpha1.WorkspaceQuota{{Name: "compute", Hard: v1alpha1.Amounts(amounts(hard)), Reserved: v1alpha1.Amounts(amounts(reserved))}}
	}
}

func workspaces(t *testing.T, team *harness.Team, count int) []string {
	t.Helper()
	names := make([]string, count)
	for i := range names {
		names[i] = team.Workspace(t, strconv.Itoa(i))
	}
	return names
}

func requesting(requests string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Requests = amounts(requests) }
}

func createPod(ctx context.Context, who *harness.Identity, namespace string, changes ...func(*corev1.Pod)) error {
	pod := harness.Pod(harness.Name("pod"))
	for _, change := range changes {
		change(pod)
	}
	_, err := who.Kube.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{})
	return err
}

// fill creates pods one by one, and fails on any refusal.
func fill(t *testing.T, team *harness.Team, namespace string, count int) {
	t.Helper()
	for i := range count {
		require.NoError(t, createPod(t.Context(), team.Owner, namespace), "pod %d of %d", i+1, count)
	}
}

// race starts all tries at once, and returns how many succeeded.
func race(count int, try func(i int) error) int {
	var succeeded atomic.Int32
	var racers sync.WaitGroup
	start := make(chan struct{})
	for i := range count {
		racers.Go(func() {
			<-start
			if try(i) == nil {
				succeeded.Add(1)
			}
		})
	}
	close(start)
	racers.Wait()
	return int(succeeded.Load())
}

func pods(t require.TestingT, namespaces ...string) (all []corev1.Pod) {
	for _, namespace := range namespaces {
		list, err := harness.Admin().Kube.CoreV1().Pods(namespace).List(context.Background(), metav1.ListOptions{})
		require.NoError(t, err)
		all = append(all, list.Items...)
	}
	return all
}

func nativeQuota(t require.TestingT, namespace string) *corev1.ResourceQuota {
	found, err := harness.Admin().Kube.CoreV1().ResourceQuotas(namespace).Get(context.Background(), quota.ObjectName, metav1.GetOptions{})
	require.NoError(t, err)
	return found
}

// share sums the namespaces' shares of pods.
func share(t require.TestingT, namespaces ...string) (sum int) {
	for _, namespace := range namespaces {
		share := quota.ShareOf(nativeQuota(t, namespace))
		sum += int(share.Pods().Value())
	}
	return sum
}

func waitForHeadroom(t *testing.T, namespaces ...string) {
	t.Helper()
	for _, namespace := range namespaces {
		harness.Eventually(t, func(c *assert.CollectT) {
			assert.Greater(c, share(c, namespace), len(pods(c, namespace)), namespace)
		})
	}
}

// empty deletes all pods, and waits until the quota controller has noticed.
func empty(t *testing.T, namespaces ...string) {
	t.Helper()
	for _, namespace := range namespaces {
		require.NoError(t, harness.Admin().Kube.CoreV1().Pods(namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
	for _, namespace := range namespaces {
		harness.Eventually(t, func(c *assert.CollectT) {
			for name, used := range nativeQuota(c, namespace).Status.Used {
				assert.True(c, used.IsZero(), "%s still uses %s", namespace, name)
			}
		})
	}
}

// eventuallyAdmitted is for quota that was freed a moment ago.
func eventuallyAdmitted(t *testing.T, team *harness.Team, namespace string, changes ...func(*corev1.Pod)) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) { assert.NoError(c, createPod(t.Context(), team.Owner, namespace, changes...)) })
}

func assertFull(t *testing.T, team *harness.Team, namespace string, changes ...func(*corev1.Pod)) {
	t.Helper()
	assert.ErrorContains(t, createPod(t.Context(), team.Owner, namespace, changes...), "is full")
}
