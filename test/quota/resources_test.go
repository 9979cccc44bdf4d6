package quota

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func claim(name, class, size string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s},
		spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}}`, name, class, size)
}

func createManifest(t *testing.T, team *harness.Team, namespace, manifest string) error {
	t.Helper()
	_, err := team.Owner.Kubectl(t, "---\n"+strings.ReplaceAll(manifest, "\t", " "), "create", "--validate=false", "-n", namespace, "-f", "-")
	return err
}

func TestEveryKindOfResourceIsShared(t *testing.T) {
	t.Parallel()
	pod := func(spec, resources string) string {
		return `{apiVersion: v1, kind: Pod, metadata: {generateName: p}, spec: {` + spec + `containers: [{name: c, image: app, resources: {` + resources + `}}]}}`
	}
	for name, test := range map[string]struct {
		hard             string
		scopes           []v1alpha1.QuotaScope
		counted, ignored string
	}{
		"storage of one class": {hard: "fast.storageclass.storage.k8s.io/requests.storage=15Gi", counted: claim("a", "fast", "10Gi"), ignored: claim("b", "slow", "10Gi")},
		"an extended resource": {hard: "requests.example.com/gpu=3", counted: pod("", "limits: {example.com/gpu: 2}"), ignored: pod("", "")},
		"a count of any kind":  {hard: "count/roles.rbac.authorization.k8s.io=1", counted: `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r}}`, ignored: pod("", "")},
		"a scope":              {hard: "pods=1", scopes: []v1alpha1.QuotaScope{v1alpha1.ScopeTerminating}, counted: pod("activeDeadlineSeconds: 600, ", ""), ignored: pod("", "")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			team := harness.NewTeam(t, total(test.hard), func(spec *v1alpha1.TenantSpec) { spec.Quotas[0].Scopes = test.scopes })
			names := workspaces(t, team, 2)
			require.NoError(t, createManifest(t, team, names[0], test.counted))
			assert.ErrorContains(t, createManifest(t, team, names[1], test.counted), "is full")
			assert.NoError(t, createManifest(t, team, names[1], test.ignored))
		})
	}
}

func TestVolumeExpansionIsCharged(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, total("requests.storage=10Gi"))
	names := workspaces(t, team, 2)
	harness.Admin().MustKubectl(t, fmt.Sprintf(`---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %[1]s}, provisioner: example.com/disk, allowVolumeExpansion: true}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {storageClassName: %[1]s, accessModes: [ReadWriteOnce],
  capacity: {storage: 1Gi}, csi: {driver: disk.example.com, volumeHandle: one}}}`, team.Name), "create", "-f", "-")
	require.NoError(t, createManifest(t, team, names[1], claim("other", "slow", "3Gi")))
	require.NoError(t, createManifest(t, team, names[0], claim("data", team.Name, "1Gi")))
	team.Owner.MustKubectl(t, "", "wait", "-n", names[0], "pvc/data", "--for=jsonpath={.status.phase}=Bound", "--timeout=90s")

	expand := func(size string) error {
		_, err := team.Owner.Kubectl(t, "", "patch", "-n", names[0], "pvc/data", "-p", `{"spec":{"resources":{"requests":{"storage":"`+size+`"}}}}`)
		return err
	}
	assert.ErrorContains(t, expand("8Gi"), "is full")
	assert.NoError(t, expand("7Gi"))
}

func TestPodResizeIsCharged(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, total("requests.cpu=4"))
	names := workspaces(t, team, 2)
	for _, name := range names {
		require.NoError(t, createPod(t.Context(), team.Owner, name, requesting("cpu=1")))
	}
	resize := func(requests string) error {
		pod := &pods(t, names[0])[0]
		requesting(requests)(pod)
		// The built-in roles do not include this subresource.
		_, err := harness.Admin().Kube.CoreV1().Pods(names[0]).UpdateResize(t.Context(), pod.Name, pod, metav1.UpdateOptions{})
		return err
	}
	assert.ErrorContains(t, resize("cpu=3100m"), "is full")
	assert.NoError(t, resize("cpu=3"))
}

func TestPodsWithoutRequestsGetDefaults(t *testing.T) {
	t.Parallel()
	ownDefaults := func(spec *v1alpha1.TenantSpec) {
		spec.Resources = harness.Resources(t, `{apiVersion: v1, kind: LimitRange, metadata: {name: own},
  spec: {limits: [{type: Container, defaultRequest: {cpu: 7m}, default: {memory: 9Mi}}]}}`)
	}
	for want, change := range map[string]func(*v1alpha1.TenantSpec){"100m 512Mi": func(*v1alpha1.TenantSpec) {}, "7m 9Mi": ownDefaults} {
		team := harness.NewTeam(t, total("requests.cpu=2,limits.memory=4Gi"), change)
		name := team.Workspace(t, "web")
		fill(t, team, name, 1)
		resources := pods(t, name)[0].Spec.Containers[0].Resources
		assert.Equal(t, want, fmt.Sprint(resources.Requests.Cpu(), resources.Limits.Memory()))
	}
}
