package install

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/test/harness"
)

const (
	home           = localcluster.ServerNamespace
	admissionKinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings"

	acme = `
apiVersion: tenancy.tenantry.dev/v1alpha1
kind: Tenant
metadata: {name: acme}
spec:
  members: [{kind: User, name: alice@example.com, role: owner}]
  quotas: [{name: compute, hard: {pods: "10"}}]
`
	// blocker keeps its namespace from being deleted.
	blocker = "{apiVersion: v1, kind: ConfigMap, metadata: {name: blocker, finalizers: [example.com/hold]}}"
)

// One cluster goes through every kind of installation, each on what the one before it left.
func TestInstallations(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.admin.MustKubectl(t, "", "apply", "-f", harness.Path("artifacts/deploy/namespace.yaml"))
	var claim *corev1.PersistentVolumeClaim

	require.True(t, t.Run("helm installs and uninstalls", func(t *testing.T) {
		s.helmInstall(t, home, "")
		pod := s.pods(t, home, "server", 1)[0]
		claim = s.dataClaim(t, pod)
		s.run(t, pod)
		s.admin.MustKubectl(t, acme, "create", "-f", "-")
		s.createWorkspace(t, "acme-web")
		s.owner.MustKubectl(t, "", "create", "configmap", "data", "-n", "acme-web")
		s.beginStuckDeletion(t, "acme-leaving")

		var uninstall errgroup.Group
		uninstall.Go(func() error {
			_, err := s.admin.Helm(t, "", "uninstall", "tenantry", "--namespace", home)
			return err
		})
		job := s.pods(t, home, "uninstall", 1)[0]
		s.assertNothingBlocks(t)
		s.runToCompletion(t, job)
		require.NoError(t, uninstall.Wait())
		assert.NotContains(t, s.admin.MustKubectl(t, "", "get", "clusterroles,clusterrolebindings,flowschemas", "-o", "name"), "tenantry")
		assert.Empty(t, s.admin.MustKubectl(t, "", "get", "rolebindings", "-n", "acme-leaving", "-o", "name"))
	}))

	require.True(t, t.Run("plain manifests find the data and uninstall", func(t *testing.T) {
		s.admin.MustKubectl(t, "", "apply", "-k", harness.Path("artifacts/deploy"))
		pod := s.pods(t, home, "server", 1)[0]
		assert.Equal(t, claim.UID, s.dataClaim(t, pod).UID)
		s.run(t, pod)
		assert.Contains(t, s.owner.MustKubectl(t, "", "get", "workspaces"), "acme-web")
		s.createWorkspace(t, "acme-api")
		s.assertLeastPrivilege(t)

		output, err := s.admin.Command(t.Context(), harness.Path("bin/tenantry"), "uninstall").CombinedOutput()
		require.Error(t, err)
		assert.Contains(t, string(output), "still exists")
		assert.Contains(t, s.admin.MustKubectl(t, "", "get", admissionKinds, "-o", "name"), "mutatingwebhookconfiguration")

		s.admin.MustKubectl(t, "", "delete", "-k", harness.Path("artifacts/deploy"))
		s.assertNothingBlocks(t)
		s.pods(t, home, "server", 0)
		left := s.dataClaim(t, pod)
		assert.Equal(t, claim.UID, left.UID)
		assert.Nil(t, left.DeletionTimestamp)
	}))

	t.Run("uninstall removes only Tenantry's leftovers", func(t *testing.T) {
		const webhooks = "apiVersion: admissionregistration.k8s.io/v1\nkind: MutatingWebhookConfiguration\nmetadata: "
		s.admin.MustKubectl(t, webhooks+"{name: left, labels: {app.kubernetes.io/managed-by: tenantry}}\n---\n"+webhooks+"{name: foreign}", "create", "-f", "-")
		output, err := s.admin.Command(t.Context(), harness.Path("bin/tenantry"), "uninstall").CombinedOutput()
		require.NoError(t, err, string(output))
		assert.Equal(t, "foreign", s.admin.MustKubectl(t, "", "get", admissionKinds, "-o", "jsonpath={.items[*].metadata.name}"))
	})

	t.Run("a large installation", func(t *testing.T) { testLargeInstallation(t, s) })
}

// beginStuckDeletion leaves a workspace whose namespace is terminating, with its bindings held by the server.
func (s *site) beginStuckDeletion(t *testing.T, name string) {
	t.Helper()
	s.createWorkspace(t, name)
	s.owner.MustKubectl(t, blocker, "create", "-n", name, "-f", "-")
	require.NoError(t, s.owner.Workspaces().Delete(t.Context(), name, metav1.DeleteOptions{}))
	harness.Eventually(t, func(c *assert.CollectT) {
		binding, err := s.admin.Kube.RbacV1().RoleBindings(name).Get(t.Context(), "tenantry-admin", metav1.GetOptions{})
		require.NoError(c, err)
		assert.NotNil(c, binding.DeletionTimestamp)
	})
	harness.Eventually(t, func(c *assert.CollectT) {
		list, err := s.admin.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations().List(t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		assert.NotEmpty(c, list.Items)
	})
}

// assertNothingBlocks checks the cluster after an uninstall, while the old server process is still alive.
func (s *site) assertNothingBlocks(t *testing.T) {
	t.Helper()
	assert.NotContains(t, s.admin.MustKubectl(t, "", "get", "apiservices", "-o", "name"), "tenantry")
	harness.Eventually(t, func(c *assert.CollectT) {
		left, err := s.admin.Kubectl(t, "", "get", admissionKinds, "-o", "name")
		require.NoError(c, err)
		assert.Empty(c, left)
	})
	harness.Eventually(t, func(c *assert.CollectT) { assert.NoError(c, s.createPod(t, "acme-web")) })
	s.owner.MustKubectl(t, "", "get", "configmap", "data", "-n", "acme-web")
	for _, name := range []string{home, "acme-web"} {
		namespace, err := s.admin.Kube.CoreV1().Namespaces().Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, corev1.NamespaceActive, namespace.Status.Phase)
	}
}

// runToCompletion runs a Job's pod under its ServiceAccount, and reports its success as a kubelet would.
func (s *site) runToCompletion(t *testing.T, pod corev1.Pod) {
	t.Helper()
	config, err := s.plane.ServiceAccountConfig(t.Context(), pod.Namespace, pod.Spec.ServiceAccountName)
	require.NoError(t, err)
	account := harness.For(t, pod.Spec.ServiceAccountName, config)
	output, err := account.Command(t.Context(), harness.Path("bin/tenantry"), pod.Spec.Containers[0].Args...).CombinedOutput()
	require.NoError(t, err, string(output))
	s.admin.MustKubectl(t, "", "patch", "pod", pod.Name, "-n", pod.Namespace, "--subresource=status", "-p", `{"status":{"phase":"Succeeded"}}`)
}

func (s *site) assertLeastPrivilege(t *testing.T) {
	t.Helper()
	config, err := s.plane.ServiceAccountConfig(t.Context(), home, "tenantry")
	require.NoError(t, err)
	server := harness.For(t, localcluster.ServerUser, config)
	assert.True(t, server.Can(t, "create", "namespaces", ""))
	for _, denied := range [][2]string{{"create", "pods"}, {"get", "nodes"}, {"impersonate", "users"}, {"delete", "persistentvolumes"}} {
		assert.False(t, server.Can(t, denied[0], denied[1], ""), denied)
	}
}
