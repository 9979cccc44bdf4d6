package placement

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/client-go/rest"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	tenancyclient "github.com/tenantry/tenantry/pkg/generated/clientset/versioned/typed/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

const serverUser = "system:serviceaccount:tenantry-system:tenantry"

var (
	get    = metav1.GetOptions{}
	create = metav1.CreateOptions{}
	remove = metav1.DeleteOptions{}
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func clusters() tenancyclient.MemberClusterInterface {
	return harness.Admin().Tenantry.TenancyV1alpha1().MemberClusters()
}

// as returns the same person with credentials for the member.
func (m *member) as(t *testing.T, who *harness.Identity) *harness.Identity {
	t.Helper()
	config, err := m.plane.UserConfig(who.Name)
	require.NoError(t, err)
	return harness.For(t, who.Name, config)
}

func (m *member) namespace(t require.TestingT, name string) *corev1.Namespace {
	namespace, err := m.admin.Kube.CoreV1().Namespaces().Get(context.Background(), name, get)
	if apierrors.IsNotFound(err) {
		return nil
	}
	require.NoError(t, err)
	return namespace
}

func (m *member) writes(t require.TestingT) []auditv1.Event {
	writes, err := m.plane.Writes(serverUser)
	require.NoError(t, err)
	return writes
}

func (m *member) waitAccess(t *testing.T, who *harness.Identity, namespace string, allowed bool) {
	t.Helper()
	there := m.as(t, who)
	harness.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, allowed, there.Can(c, "list", "pods", namespace)) })
}

func bothAllowed(spec *v1alpha1.TenantSpec) { spec.AllowedClusters = []string{edge1.name, edge2.name} }

func on(names ...string) func(*v1alpha1.WorkspaceSpec) {
	return func(spec *v1alpha1.WorkspaceSpec) {
		if spec.Placement == nil {
			spec.Placement = &v1alpha1.Placement{}
		}
		spec.Placement.Clusters = names
	}
}

func pods(count int64) v1alpha1.Amounts {
	return v1alpha1.Amounts{corev1.ResourcePods: *resource.NewQuantity(count, resource.DecimalSI)}
}

func total(hard v1alpha1.Amounts) func(*v1alpha1.TenantSpec) {
	return func(spec *v1alpha1.TenantSpec) { spec.Quotas = []v1alpha1.TenantQuota{{Name: "compute", Hard: hard}} }
}

// limited follows on.
func limited(hard v1alpha1.Amounts) func(*v1alpha1.WorkspaceSpec) {
	return func(spec *v1alpha1.WorkspaceSpec) {
		spec.Placement.Quotas = []v1alpha1.PlacementQuota{{Name: "compute", Hard: hard}}
	}
}

func edit(t *testing.T, who *harness.Identity, name string, changes ...func(*v1alpha1.WorkspaceSpec)) error {
	return harness.Edit(t.Context(), who.Workspaces(), name, func(workspace *v1alpha1.Workspace) {
		for _, change := range changes {
			change(&workspace.Spec)
		}
	})
}

func getWorkspace(t require.TestingT, name string) *v1alpha1.Workspace {
	workspace, err := harness.Admin().Workspaces().Get(context.Background(), name, get)
	require.NoError(t, err)
	return workspace
}

func rowOf(workspace *v1alpha1.Workspace, cluster string) v1alpha1.ClusterStatus {
	if i := slices.IndexFunc(workspace.Status.Clusters, func(row v1alpha1.ClusterStatus) bool { return row.Name == cluster }); i >= 0 {
		return workspace.Status.Clusters[i]
	}
	return v1alpha1.ClusterStatus{}
}

// waitRow waits for a workspace's row to have a reason, which is "" for no row.
func waitRow(t *testing.T, name, cluster, reason string) (row v1alpha1.ClusterStatus) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		row = rowOf(getWorkspace(c, name), cluster)
		assert.Equal(c, reason, row.Reason, row.Message)
	})
	return row
}

// waitPlaced waits for the Placed condition of a workspace's current spec to have a reason.
func waitPlaced(t *testing.T, name, reason string) (workspace *v1alpha1.Workspace) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		workspace = getWorkspace(c, name)
		placed := harness.Condition(workspace.Status.Conditions, v1alpha1.ConditionPlaced)
		assert.Equal(c, reason, placed.Reason, placed.Message)
		assert.Equal(c, workspace.Generation, placed.ObservedGeneration)
	})
	return workspace
}

// placed has the owner create a workspace, and returns its name once all its clusters have it.
func placed(t *testing.T, team *harness.Team, suffix string, changes ...func(*v1alpha1.WorkspaceSpec)) string {
	t.Helper()
	return waitPlaced(t, team.Workspace(t, suffix, changes...), "Ready").Name
}

func waitCluster(t *testing.T, name, reason string) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		cluster, err := clusters().Get(t.Context(), name, get)
		require.NoError(c, err)
		ready := harness.Condition(cluster.Status.Conditions, v1alpha1.ConditionReady)
		assert.Equal(c, reason, ready.Reason, ready.Message)
	})
}

func waitNotFound[T metav1.Object](t *testing.T, read func(context.Context, string, metav1.GetOptions) (T, error), name string) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		_, err := read(t.Context(), name, get)
		assert.True(c, apierrors.IsNotFound(err), "%s is still there: %v", name, err)
	})
}

// putSecret creates or replaces the Secret of a MemberCluster.
func putSecret(t *testing.T, name string, kubeconfig []byte) {
	t.Helper()
	secrets := harness.Admin().Kube.CoreV1().Secrets(localcluster.ServerNamespace)
	secret := &corev1.Secret{ObjectMeta: named(name), Data: map[string][]byte{"kubeconfig": kubeconfig}}
	_, err := secrets.Update(t.Context(), secret, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = secrets.Create(t.Context(), secret, create)
	}
	require.NoError(t, err)
}

func kubeconfigOf(t *testing.T, config *rest.Config) []byte {
	t.Helper()
	kubeconfig, err := localcluster.Kubeconfig(config)
	require.NoError(t, err)
	return kubeconfig
}

func register(t *testing.T, name string) error {
	_, err := clusters().Create(t.Context(), &v1alpha1.MemberCluster{
		ObjectMeta: named(name), Spec: v1alpha1.MemberClusterSpec{KubeconfigSecretRef: v1alpha1.SecretKeyReference{Name: name, Key: "kubeconfig"}},
	}, create)
	return err
}

func createPod(t *testing.T, who *harness.Identity, namespace string) error {
	_, err := who.Kube.CoreV1().Pods(namespace).Create(t.Context(), harness.Pod(harness.Name("p")), create)
	return err
}
