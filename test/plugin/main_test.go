package plugin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{}) }

var (
	get    = metav1.GetOptions{}
	create = metav1.CreateOptions{}
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

// result is how a program ended.
type result struct {
	stdout, stderr string
	code           int
}

func finish(t require.TestingT, cmd *exec.Cmd) result {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	require.NotNil(t, cmd.ProcessState, "%v", err)
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// command has stock kubectl find and start the plugin.
func command(who *harness.Identity, args ...string) *exec.Cmd {
	return who.Command(context.Background(), harness.Path("bin/kubectl"), append([]string{"tenantry"}, args...)...)
}

func succeeds(t require.TestingT, who *harness.Identity, args ...string) result {
	r := finish(t, command(who, args...))
	require.Zero(t, r.code, "%s\n%s%s", args, r.stdout, r.stderr)
	return r
}

// fails expects an error that holds the text.
func fails(t require.TestingT, who *harness.Identity, text string, args ...string) result {
	r := finish(t, command(who, args...))
	require.Equal(t, 1, r.code, "%s\n%s%s", args, r.stdout, r.stderr)
	require.Contains(t, r.stderr, text, r.stdout)
	return r
}

func decoded[T any](t require.TestingT, r result) (value T) {
	require.NoError(t, json.Unmarshal([]byte(r.stdout), &value), r.stdout)
	return value
}

// pattern matches whole lines, however they are aligned. "..." stands for any text within a line.
func pattern(lines string) string {
	var patterns []string
	loosen := strings.NewReplacer(`\.\.\.`, ".*", " ", " +")
	for line := range strings.Lines(lines) {
		patterns = append(patterns, " *"+loosen.Replace(regexp.QuoteMeta(strings.Join(strings.Fields(line), " "))))
	}
	return strings.Join(patterns, "\n")
}

func assertLine(t assert.TestingT, output, format string, args ...any) {
	assert.Regexp(t, "(?m)^"+pattern(fmt.Sprintf(format, args...))+"$", output)
}

func errOf[T runtime.Object](_ T, err error) error { return err }

func getWorkspace(t require.TestingT, name string) *v1alpha1.Workspace {
	workspace, err := harness.Admin().Workspaces().Get(context.Background(), name, get)
	require.NoError(t, err)
	return workspace
}

func getNamespace(t require.TestingT, name string) *corev1.Namespace {
	namespace, err := harness.Admin().Kube.CoreV1().Namespaces().Get(context.Background(), name, get)
	require.NoError(t, err)
	return namespace
}

// plainNamespace makes a namespace that can take pods at once.
func plainNamespace(t *testing.T, metadata metav1.ObjectMeta) string {
	t.Helper()
	require.NoError(t, errOf(harness.Admin().Kube.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metadata}, create)))
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.NoError(c, errOf(harness.Admin().Kube.CoreV1().ServiceAccounts(metadata.Name).Get(t.Context(), "default", get)))
	})
	return metadata.Name
}

func addPod(t *testing.T, who *harness.Identity, namespace string, pod *corev1.Pod) {
	t.Helper()
	require.NoError(t, errOf(who.Kube.CoreV1().Pods(namespace).Create(t.Context(), pod, create)))
}

func addClaim(t *testing.T, namespace, name string) {
	t.Helper()
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: named(name)}
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("3Gi")}
	require.NoError(t, errOf(harness.Admin().Kube.CoreV1().PersistentVolumeClaims(namespace).Create(t.Context(), claim, create)))
}

func user(who *harness.Identity) rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.UserKind, Name: who.Name}
}

// bind makes a RoleBinding to edit by hand.
func bind(t *testing.T, who *harness.Identity, namespace, name string, subjects ...rbacv1.Subject) {
	t.Helper()
	binding := &rbacv1.RoleBinding{ObjectMeta: named(name), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "edit"}, Subjects: subjects}
	require.NoError(t, errOf(who.Kube.RbacV1().RoleBindings(namespace).Create(t.Context(), binding, create)))
}

func waitAccess(t *testing.T, who *harness.Identity, verb, namespace string, allowed bool) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, allowed, who.Can(c, verb, "pods", namespace), who.Name) })
}

func pods(amount string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourcePods: resource.MustParse(amount)}
}

func withPodQuota(amount string) func(*v1alpha1.TenantSpec) {
	return func(spec *v1alpha1.TenantSpec) {
		spec.Quotas = []v1alpha1.TenantQuota{{Name: "compute", Hard: v1alpha1.Amounts(pods(amount))}}
	}
}

func withMember(who *harness.Identity, role v1alpha1.Role) func(*v1alpha1.WorkspaceSpec) {
	return func(spec *v1alpha1.WorkspaceSpec) { spec.Members = append(spec.Members, who.Member(role)) }
}
