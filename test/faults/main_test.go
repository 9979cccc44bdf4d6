// Package faults breaks the server, its store and its cluster. The tests share one cluster, and so run one at a time.
package faults

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/recovery"
	"github.com/tenantry/tenantry/test/harness"
)

func TestMain(m *testing.M) {
	localcluster.ServeEtcdIfAsked()
	harness.Main(m, harness.Options{})
}

var (
	get    = metav1.GetOptions{}
	list   = metav1.ListOptions{}
	create = metav1.CreateOptions{}
	remove = metav1.DeleteOptions{}
)

// tenantry runs the program to its end, and returns its standard output. An error includes its standard error.
func tenantry(t *testing.T, stdin []byte, args ...string) ([]byte, error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), harness.Timeout)
	defer cancel()
	var stderr bytes.Buffer
	command := harness.Admin().Command(ctx, harness.Path("bin/tenantry"), args...)
	command.Stdin, command.Stderr = bytes.NewReader(stdin), &stderr
	stdout, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &stderr)
	}
	return stdout, err
}

func embedded() []string { return []string{"--data-dir=" + harness.Server().DataDir()} }

func save(t *testing.T, store []string) []byte {
	t.Helper()
	snapshot, err := tenantry(t, nil, append([]string{"snapshot", "save", "-"}, store...)...)
	require.NoError(t, err)
	return snapshot
}

func restore(t *testing.T, snapshot []byte, store []string) {
	t.Helper()
	_, err := tenantry(t, snapshot, append([]string{"snapshot", "restore", "--force", "-"}, store...)...)
	require.NoError(t, err)
}

// loseStore restarts the server with nothing in its data directory.
func loseStore(t *testing.T) {
	t.Helper()
	require.NoError(t, harness.Server().Stop())
	require.NoError(t, os.RemoveAll(harness.Server().DataDir()))
	require.NoError(t, harness.Server().Start(t.Context()))
}

// reviveAfter is harness.RestoreAfter without the restart of a server that a passing test leaves in order.
func reviveAfter(t *testing.T) {
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		ctx := context.WithoutCancel(t.Context())
		require.NoError(t, harness.Plane().Start(ctx))
		_ = harness.Server().Stop()
		require.NoError(t, os.RemoveAll(harness.Server().DataDir()))
		require.NoError(t, harness.Server().Start(ctx))
	})
}

func getNamespace(t require.TestingT, name string) *corev1.Namespace {
	namespace, err := harness.Admin().Kube.CoreV1().Namespaces().Get(context.Background(), name, get)
	require.NoError(t, err)
	return namespace
}

func waitNamespaceGone(t *testing.T, name string) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		_, err := harness.Admin().Kube.CoreV1().Namespaces().Get(t.Context(), name, get)
		assert.True(c, apierrors.IsNotFound(err), "namespace %s is still there: %v", name, err)
	})
}

func waitAccess(t *testing.T, who *harness.Identity, namespace string, allowed bool) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, allowed, who.Can(c, "list", "pods", namespace)) })
}

func waitEvent(t *testing.T, name, reason string) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		events, err := harness.Admin().Kube.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + name + ",reason=" + reason})
		require.NoError(c, err)
		assert.NotEmpty(c, events.Items)
	})
}

func waitGauge(t *testing.T, name string, want int) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		metrics, err := harness.Server().Get(t.Context(), "/metrics")
		require.NoError(c, err)
		_, value, _ := strings.Cut(metrics, "\n"+name+" ")
		value, _, _ = strings.Cut(value, "\n")
		assert.Equal(c, fmt.Sprint(want), value, name)
	})
}

// logFromNow returns a function that reads what the server has logged since this call.
func logFromNow(t *testing.T, server *localcluster.Tenantry) func() string {
	t.Helper()
	read := func() string {
		content, err := os.ReadFile(server.LogPath())
		require.NoError(t, err)
		return string(content)
	}
	earlier := len(read())
	return func() string { return read()[earlier:] }
}

func markData(t require.TestingT) map[string]string {
	mark, err := harness.Admin().Kube.CoreV1().ConfigMaps(localcluster.ServerNamespace).Get(context.Background(), recovery.ConfigMapName, get)
	if apierrors.IsNotFound(err) {
		return nil
	}
	require.NoError(t, err)
	return mark.Data
}

func viewer(name string) []v1alpha1.Member {
	return []v1alpha1.Member{{Kind: v1alpha1.UserKind, Name: name, Role: v1alpha1.RoleView}}
}
