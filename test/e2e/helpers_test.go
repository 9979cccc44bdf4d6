package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

var (
	get    = metav1.GetOptions{}
	create = metav1.CreateOptions{}
	remove = metav1.DeleteOptions{}
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func manifest(kind, name, spec string) string {
	return fmt.Sprintf("apiVersion: tenancy.tenantry.dev/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: %s\n", kind, name, spec)
}

func getNamespace(t require.TestingT, name string) *corev1.Namespace {
	namespace, err := harness.Admin().Kube.CoreV1().Namespaces().Get(context.Background(), name, get)
	require.NoError(t, err)
	return namespace
}

func getWorkspace(t require.TestingT, name string) *v1alpha1.Workspace {
	workspace, err := harness.Admin().Workspaces().Get(context.Background(), name, get)
	require.NoError(t, err)
	return workspace
}

func getTenant(t require.TestingT, name string) *v1alpha1.Tenant {
	tenant, err := harness.Admin().Tenants().Get(context.Background(), name, get)
	require.NoError(t, err)
	return tenant
}

func plainNamespace(t *testing.T, name string) *corev1.Namespace {
	t.Helper()
	namespace, err := harness.Admin().Kube.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: named(name)}, create)
	require.NoError(t, err)
	return namespace
}

func visibleWorkspaces(t require.TestingT, who *harness.Identity) []string {
	list, err := who.Workspaces().List(context.Background(), metav1.ListOptions{})
	require.NoError(t, err)
	names := []string{}
	for _, workspace := range list.Items {
		names = append(names, workspace.Name)
	}
	return names
}

func waitGone(t *testing.T, read func() error) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		err := read()
		assert.True(c, apierrors.IsNotFound(err), "still there: %v", err)
	})
}

func waitWorkspaceGone(t *testing.T, name string) {
	t.Helper()
	waitGone(t, func() error { return errOf(harness.Admin().Workspaces().Get(t.Context(), name, get)) })
}

func errOf[T runtime.Object](_ T, err error) error { return err }

func waitAccess(t *testing.T, who *harness.Identity, verb, namespace string, allowed bool) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, allowed, who.Can(c, verb, "pods", namespace)) })
}

// eventReasons returns the reason of each Event on a Tenantry object, once for each time that it was recorded.
func eventReasons(t require.TestingT, name string) []string {
	events, err := harness.Admin().Kube.CoreV1().Events("").List(context.Background(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + name})
	require.NoError(t, err)
	var reasons []string
	for _, event := range events.Items {
		for range event.Count {
			reasons = append(reasons, event.Reason)
		}
	}
	return reasons
}

// holderOf returns a new user who holds a ClusterRole everywhere, once the cluster's authorizer knows it.
func holderOf(t *testing.T, role string) *harness.Identity {
	t.Helper()
	who := harness.Person("platform")
	_, err := harness.Admin().Kube.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: named(harness.Name("grant")),
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: who.Name}},
	}, create)
	require.NoError(t, err)
	harness.Eventually(t, func(c *assert.CollectT) {
		output, _ := who.Kubectl(t, "", "auth", "can-i", "--list")
		assert.Regexp(c, `(\*|/all)\S*\.tenancy\.tenantry\.dev|tenantry\.dev/all`, output)
	})
	return who
}
