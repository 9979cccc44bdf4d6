package install

import (
	"crypto/tls"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/test/harness"
)

// site is a cluster that starts without Tenantry. Its controllers create pods, and the test runs them as a kubelet would.
type site struct {
	plane        *localcluster.ControlPlane
	admin, owner *harness.Identity
}

func newSite(t *testing.T) *site {
	plane := harness.BarePlane(t)
	owner, err := plane.UserConfig("alice@example.com")
	require.NoError(t, err)
	return &site{plane, harness.For(t, localcluster.AdminUser, plane.AdminConfig()), harness.For(t, "alice@example.com", owner)}
}

func (s *site) helmInstall(t *testing.T, namespace, values string) {
	t.Helper()
	s.admin.MustHelm(t, values, "install", "tenantry", harness.Path("artifacts/chart"), "--namespace", namespace, "--values=-")
}

// pods waits for the pods of a component, which exist only if the namespace's Pod Security level admits them.
func (s *site) pods(t *testing.T, namespace, component string, count int) (pods []corev1.Pod) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		list, err := s.admin.Kube.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=" + component})
		require.NoError(c, err)
		pods = slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
		assert.Len(c, pods, count)
	})
	return pods
}

// running is a server, and the folders that stand in for its pod's Secret and ConfigMap volumes, by name.
type running struct {
	*localcluster.Tenantry
	volumes map[string]string
}

// run starts the server with the pod's arguments and ServiceAccount, and checks the pod's probes. It ends with the test.
func (s *site) run(t *testing.T, pod corev1.Pod) running {
	t.Helper()
	container, volumes := pod.Spec.Containers[0], map[string]string{}
	var replacements []string
	for _, mount := range container.VolumeMounts {
		if files := s.filesOf(t, pod, mount.Name); files != nil {
			volumes[mount.Name] = t.TempDir()
			writeFiles(t, volumes[mount.Name], files)
			replacements = append(replacements, "="+mount.MountPath+"/", "="+volumes[mount.Name]+"/")
		}
	}
	assertRelayed(t, pod)
	var args []string
	for _, arg := range container.Args {
		args = append(args, strings.NewReplacer(replacements...).Replace(arg))
	}
	server, err := s.plane.StartInstalled(t.Context(), pod.Namespace, pod.Spec.ServiceAccountName, args...)
	require.NoError(t, err)
	t.Cleanup(server.Kill)

	// A kubelet has no credentials and verifies no certificate.
	kubelet := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.ReadinessProbe, container.LivenessProbe} {
		harness.Eventually(t, func(c *assert.CollectT) {
			response, err := kubelet.Get(strings.ToLower(string(probe.HTTPGet.Scheme)) + "://" + server.Address() + probe.HTTPGet.Path)
			require.NoError(c, err)
			defer response.Body.Close()
			assert.Equal(c, http.StatusOK, response.StatusCode)
		})
	}
	return running{server, volumes}
}

// assertRelayed checks the ports that run replaces: the Service's leads to the relay, and the relay to the server.
func assertRelayed(t *testing.T, pod corev1.Pod) {
	t.Helper()
	server, relay := pod.Spec.Containers[0], pod.Spec.InitContainers[0]
	assert.Equal(t, new(corev1.ContainerRestartPolicyAlways), relay.RestartPolicy)
	var taken []string
	for _, port := range server.Ports {
		taken = append(taken, strconv.Itoa(int(port.ContainerPort)))
	}
	assert.Equal(t, "webhook", server.Ports[1].Name)
	assert.Equal(t, "--listen=:"+taken[1], relay.Args[0])
	behind := strings.TrimPrefix(relay.Args[1], "--server=127.0.0.1:")
	assert.Contains(t, server.Args, "--webhook-port="+behind)
	assert.NotContains(t, taken, behind)
}

func volumeOf(pod corev1.Pod, name string) corev1.Volume {
	return pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == name })]
}

func (s *site) filesOf(t *testing.T, pod corev1.Pod, volumeName string) map[string][]byte {
	t.Helper()
	switch volume := volumeOf(pod, volumeName); {
	case volume.Secret != nil:
		secret, err := s.admin.Kube.CoreV1().Secrets(pod.Namespace).Get(t.Context(), volume.Secret.SecretName, metav1.GetOptions{})
		require.NoError(t, err)
		return secret.Data
	case volume.ConfigMap != nil:
		config, err := s.admin.Kube.CoreV1().ConfigMaps(pod.Namespace).Get(t.Context(), volume.ConfigMap.Name, metav1.GetOptions{})
		require.NoError(t, err)
		files := map[string][]byte{}
		for name, content := range config.Data {
			files[name] = []byte(content)
		}
		return files
	default:
		return nil
	}
}

// dataClaim returns the claim that the pod's --data-dir is on.
func (s *site) dataClaim(t *testing.T, pod corev1.Pod) *corev1.PersistentVolumeClaim {
	t.Helper()
	container := pod.Spec.Containers[0]
	i := slices.IndexFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool {
		return slices.Contains(container.Args, "--data-dir="+mount.MountPath)
	})
	require.GreaterOrEqual(t, i, 0, "no volume is mounted at --data-dir")
	name := volumeOf(pod, container.VolumeMounts[i].Name).PersistentVolumeClaim.ClaimName
	claim, err := s.admin.Kube.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	return claim
}

func (s *site) createSecret(t *testing.T, namespace, name string, data map[string][]byte) {
	t.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}
	_, err := s.admin.Kube.CoreV1().Secrets(namespace).Create(t.Context(), secret, metav1.CreateOptions{})
	require.NoError(t, err)
}

func (s *site) createPod(t *testing.T, namespace string) error {
	_, err := s.owner.Kube.CoreV1().Pods(namespace).Create(t.Context(), harness.Pod(harness.Name("pod")), metav1.CreateOptions{})
	return err
}

// createWorkspace has the owner create a workspace, and waits until it is Ready.
func (s *site) createWorkspace(t *testing.T, name string) {
	t.Helper()
	s.owner.MustKubectl(t, "{apiVersion: tenancy.tenantry.dev/v1alpha1, kind: Workspace, metadata: {name: "+name+"}}", "create", "-f", "-")
	s.owner.MustKubectl(t, "", "wait", "--for=condition=Ready", "--timeout=90s", "workspace/"+name)
}

func writeFiles(t *testing.T, dir string, files map[string][]byte) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), files[name], 0o600))
	}
}
