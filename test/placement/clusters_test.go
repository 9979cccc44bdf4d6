package placement

import (
	"cmp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func kubeconfigMustBeSelfContained(t *testing.T) {
	name := harness.Name("cluster")
	withExec := []byte(`
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "` + edge1.plane.AdminConfig().Host + `"}}]
users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: "true", interactiveMode: Never}}}]
`)
	putSecret(t, name, withExec)
	err := register(t, name)
	assert.True(t, apierrors.IsInvalid(err), err)
	assert.ErrorContains(t, err, "uses exec")

	late := harness.Name("cluster")
	require.NoError(t, register(t, late))
	waitCluster(t, late, "SecretNotFound")
	putSecret(t, late, withExec)
	waitCluster(t, late, "InvalidKubeconfig")
	require.NoError(t, clusters().Delete(t.Context(), late, remove))
	waitNotFound(t, clusters().Get, late)

	_, err = harness.NewTeam(t).Owner.Tenantry.TenancyV1alpha1().MemberClusters().Get(t.Context(), edge1.name, get)
	assert.True(t, apierrors.IsForbidden(err), err)
}

func hostAndRegisteredClustersCannotBeNewMembers(t *testing.T) {
	powerless, err := edge1.plane.UserConfig("nobody")
	require.NoError(t, err)
	for reason, kubeconfig := range map[string][]byte{
		"RunsTenantry":     kubeconfigOf(t, harness.Plane().AdminConfig()),
		"DuplicateCluster": kubeconfigOf(t, edge1.plane.AdminConfig()),
		"Forbidden":        kubeconfigOf(t, powerless),
	} {
		name := harness.Name("cluster")
		putSecret(t, name, kubeconfig)
		require.NoError(t, register(t, name))
		waitCluster(t, name, reason)
		require.NoError(t, clusters().Delete(t.Context(), name, remove))
		waitNotFound(t, clusters().Get, name)
	}
}

func restartWritesNothing(t *testing.T) {
	team := harness.NewTeam(t, bothAllowed, withSite(t, "central"), total(pods(10)))
	name := placed(t, team, "web", on(edge1.name), limited(pods(2)))
	require.NoError(t, harness.Server().Stop())
	before := len(edge1.writes(t))
	require.NoError(t, harness.Server().Start(t.Context()))

	// The queue is served in order, so this comes after the passes over everything older.
	marker := placed(t, harness.NewTeam(t, bothAllowed), "marker", on(edge1.name))
	for _, write := range edge1.writes(t)[before:] {
		if cmp.Or(write.ObjectRef.Namespace, write.ObjectRef.Name) != marker && !strings.Contains(write.RequestURI, "dryRun") {
			assert.Failf(t, "a write at rest", "%s %s", write.Verb, write.RequestURI)
		}
	}
	assert.Equal(t, "Ready", rowOf(getWorkspace(t, name), edge1.name).Reason)
}

func rotatedSecretTakesEffect(t *testing.T) {
	team := harness.NewTeam(t, bothAllowed)
	putSecret(t, edge2.name, kubeconfigOf(t, edge1.plane.AdminConfig()))
	waitCluster(t, edge2.name, "ClusterChanged")
	name := team.Workspace(t, "web", on(edge2.name))
	waitRow(t, name, edge2.name, "ClusterChanged")

	// A new account of the same name makes the old token worthless.
	require.NoError(t, edge2.admin.Kube.CoreV1().ServiceAccounts(localcluster.ServerNamespace).Delete(t.Context(), "tenantry", remove))
	config, err := edge2.plane.PrepareMember(t.Context())
	require.NoError(t, err)
	putSecret(t, edge2.name, kubeconfigOf(t, config))
	waitPlaced(t, name, "Ready")
	assert.NotNil(t, edge2.namespace(t, name))
	assert.Nil(t, edge1.namespace(t, name))
}

func deletedMemberLosesBindingsAndDeadOneIsGivenUp(t *testing.T) {
	team := harness.NewTeam(t, bothAllowed, withSite(t, "central"), total(pods(10)))
	kept := placed(t, team, "kept", on(edge1.name, edge2.name), limited(pods(2)))
	doomed := placed(t, team, "doomed", on(edge2.name))
	edge2.plane.Stop()
	require.NoError(t, team.Owner.Workspaces().Delete(t.Context(), doomed, remove))

	require.NoError(t, harness.Admin().Kube.CoreV1().Secrets(localcluster.ServerNamespace).Delete(t.Context(), edge1.name, remove))
	harness.Admin().MustKubectl(t, "", "delete", "membercluster", edge1.name)
	bindings, err := edge1.admin.Kube.RbacV1().RoleBindings("").List(t.Context(), metav1.ListOptions{LabelSelector: v1alpha1.TenantLabel + "=" + team.Name})
	require.NoError(t, err)
	assert.Empty(t, bindings.Items)
	waitRegion(t, edge1.admin, kept, "central")
	waitRow(t, kept, edge1.name, "Kept")

	waitNotFound(t, harness.Admin().Kube.CoreV1().Namespaces().Get, doomed)
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, harness.Condition(getWorkspace(c, doomed).Status.Conditions, v1alpha1.ConditionReady).Message, "kubectl delete membercluster edge-2")
	})
	harness.Admin().MustKubectl(t, "", "delete", "membercluster", edge2.name)
	waitNotFound(t, harness.Admin().Workspaces().Get, doomed)
	assert.Empty(t, waitRow(t, kept, edge2.name, "Abandoned").Quotas)
}
