package clients

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/test/harness"
)

func manifests(role string, names ...string) (text string) {
	for _, name := range names {
		text += fmt.Sprintf(`---
apiVersion: tenancy.tenantry.dev/v1alpha1
kind: Workspace
metadata: {name: %s, labels: {source: git}}
spec:
  members: [{kind: Group, name: qa, role: %s}]
`, name, role)
	}
	return text
}

func TestGitOpsRound(t *testing.T) {
	t.Parallel()
	for _, serverSide := range []string{"--server-side=true", "--server-side=false"} {
		t.Run(serverSide, func(t *testing.T) {
			t.Parallel()
			team, neighbour := harness.NewTeam(t), harness.NewTeam(t)
			foreign, byHand := neighbour.Name+"-web", team.Workspace(t, "by-hand")
			neighbour.Owner.MustKubectl(t, manifests("view", foreign), "apply", serverSide, "-f", "-")
			web, api := team.Name+"-web", team.Name+"-api"
			both := manifests("view", web, api)

			team.Owner.MustKubectl(t, both, "apply", serverSide, "--dry-run=server", "-f", "-")
			_, err := harness.Admin().Kube.CoreV1().Namespaces().Get(t.Context(), web, metav1.GetOptions{})
			assert.True(t, apierrors.IsNotFound(err), "a dry run made the namespace: %v", err)
			assert.Equal(t, byHand, team.Owner.MustKubectl(t, "", "get", "workspaces", "-o", "jsonpath={.items[*].metadata.name}"))

			team.Owner.MustKubectl(t, both, "apply", serverSide, "-f", "-")
			team.Owner.MustKubectl(t, both, "wait", "--for=condition=Ready", "--timeout=90s", "-f", "-")
			assert.Empty(t, team.Owner.MustKubectl(t, both, "diff", serverSide, "-f", "-"))
			diff, err := team.Owner.Kubectl(t, manifests("edit", web), "diff", serverSide, "-f", "-")
			require.Error(t, err)
			assert.Contains(t, diff, "+    role: edit")

			// kubectl prunes by label only what it applied on the client side. An ApplySet keeps its record in a namespace.
			scope := []string{"--selector=source=git", "--prune-allowlist=tenancy.tenantry.dev/v1alpha1/Workspace"}
			if serverSide == "--server-side=true" {
				scope = []string{"--applyset=git", "--namespace=" + byHand}
			}
			prune := append([]string{"apply", serverSide, "-f", "-", "--prune"}, scope...)
			assert.NotContains(t, team.Owner.MustKubectl(t, both, prune...), "pruned")
			pruned := team.Owner.MustKubectl(t, manifests("view", web), prune...)
			assert.Equal(t, 1, strings.Count(pruned, "pruned"), pruned)
			harness.Eventually(t, func(c *assert.CollectT) {
				_, err := team.Owner.Workspaces().Get(t.Context(), api, metav1.GetOptions{})
				assert.True(c, apierrors.IsNotFound(err), err)
			})
			for _, kept := range []string{web, byHand, foreign} {
				assert.Nil(t, harness.WaitForReason(t, kept, "Ready").DeletionTimestamp)
			}
		})
	}
}

func TestHelmInstallsIntoANewWorkspace(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t)
	namespace := team.Workspace(t, "shop")
	team.Owner.MustHelm(t, "", "install", "app", "testdata/chart", "--namespace", namespace)
	harness.Eventually(t, func(c *assert.CollectT) {
		pods, err := team.Owner.Kube.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		assert.Len(c, pods.Items, 1)
	})
	team.Owner.MustHelm(t, "", "uninstall", "app", "--namespace", namespace)

	_, err := team.Owner.Helm(t, "", "install", "app", "testdata/chart", "--namespace", "default")
	assert.ErrorContains(t, err, "forbidden")
}
