package plugin

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenantry/tenantry/test/harness"
)

func capsuleTenant(name string, owner *harness.Identity, more string) string {
	return fmt.Sprintf("apiVersion: capsule.clastix.io/v1beta2\nkind: Tenant\nmetadata: {name: %s}\nspec:\n  owners: [{kind: User, name: %s}]\n  %s\n", name, owner.Name, more)
}

func TestImportedFilesApplyAndTheirRulesHold(t *testing.T) {
	t.Parallel()
	admin, owner := harness.Admin(), harness.As("zoë@example.com")
	plainNamespace(t, named("panels"))
	require.NoError(t, errOf(admin.Kube.RbacV1().ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: named("log-reader")}, create)))
	r := succeeds(t, admin, "import", "capsule", "-f", harness.Path("pkg/capsule/testdata"), "--kubeconfig", "/dev/null")
	assertLine(t, r.stderr, "stricter Tenant/solar spec.storageClasses.matchLabels: ...")
	admin.MustKubectl(t, r.stdout, "apply", "-f", "-")
	harness.WaitForReason(t, "panels", "Ready")

	pod := harness.Pod("app")
	assert.ErrorContains(t, errOf(owner.Kube.CoreV1().Pods("panels").Create(t.Context(), pod, create)), "images.example.org")
	pod.Spec.Containers[0].Image, pod.Spec.Containers[0].ImagePullPolicy = "images.example.org/app:1", "Always"
	created, err := owner.Kube.CoreV1().Pods("panels").Create(t.Context(), pod, create)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"pool": "solar"}, created.Spec.NodeSelector)
	assert.Equal(t, "2", created.Spec.Containers[0].Resources.Limits.Cpu().String())
	assert.Equal(t, "solar", getNamespace(t, "panels").Labels["team"])
}

func TestImportPrintsNothingIfARuleWouldBeLost(t *testing.T) {
	t.Parallel()
	who := harness.Person("anyone")
	text := "\ufeff" + strings.ReplaceAll(capsuleTenant("wind", who, "deviceClasses: {allowed: [gpu]}"), "\n", "\r\n")
	file := filepath.Join(t.TempDir(), "wind.yaml")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	refused := finish(t, command(who, "import", "capsule", "-f", file))
	assert.Equal(t, 2, refused.code)
	assert.Empty(t, refused.stdout)
	assertLine(t, refused.stderr, "looser Tenant/wind spec.deviceClasses: ...")

	cmd := command(who, "import", "capsule", "-f", "-", "--allow-looser", "-o", "json")
	cmd.Stdin = strings.NewReader(text)
	accepted := finish(t, cmd)
	assert.Zero(t, accepted.code)
	assertLine(t, accepted.stderr, "looser Tenant/wind spec.deviceClasses: ...")
	assert.Equal(t, "wind", decoded[metav1.PartialObjectMetadataList](t, accepted).Items[0].Name)
	fails(t, who, "no such file", "import", "capsule", "-f", file+"x")
}

// This follows the order of steps in docs/capsule.md.
func TestNamespacesOutliveTheirCapsuleTenant(t *testing.T) {
	t.Parallel()
	admin, owner, name := harness.Admin(), harness.Person("owner"), harness.Name("t")
	fails(t, admin, "the cluster does not serve", "import", "capsule")
	admin.MustKubectl(t, "", "create", "-f", "testdata/capsule-crd.yaml")
	var uid string
	harness.Eventually(t, func(c *assert.CollectT) {
		var err error
		uid, err = admin.Kubectl(t, capsuleTenant(name, owner, "resourceQuotas: {items: [{hard: {pods: 1}}]}"), "create", "-f", "-", "-o", "jsonpath={.metadata.uid}")
		assert.NoError(c, err)
	})
	owned := plainNamespace(t, metav1.ObjectMeta{
		Name:            harness.Name("shop"),
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "capsule.clastix.io/v1beta2", Kind: "Tenant", Name: name, UID: types.UID(uid)}},
	})
	pretender := plainNamespace(t, metav1.ObjectMeta{Name: harness.Name("pretender"), Labels: map[string]string{"capsule.clastix.io/tenant": name}})
	addPod(t, admin, owned, harness.Pod("app"))

	fails(t, owner, "forbidden", "import", "capsule")
	r := succeeds(t, admin, "import", "capsule")
	assertLine(t, r.stderr, "note Namespace/%s ... is left out", pretender)
	assert.NotContains(t, r.stdout, pretender)
	admin.MustKubectl(t, r.stdout, "apply", "-f", "-")
	admin.MustKubectl(t, r.stdout, "wait", "--for", "condition=Ready", "-f", "-")
	assertLine(t, finish(t, command(admin, "doctor")).stdout, "warning namespaces %q will be deleted, with its data, once Tenant %q ...", owned, name)

	fails(t, admin, "give --owner-references remove or keep", "adopt", owned, "--tenant", name, "--yes")
	succeeds(t, admin, "adopt", owned, "--tenant", name, "--yes", "--owner-references", "remove")
	admin.MustKubectl(t, "", "delete", "tenants.capsule.clastix.io", name)
	assert.Empty(t, getNamespace(t, owned).OwnerReferences)
	assert.NoError(t, errOf(owner.Kube.CoreV1().Pods(owned).Get(t.Context(), "app", get)))
	assert.ErrorContains(t, errOf(owner.Kube.CoreV1().Pods(owned).Create(t.Context(), harness.Pod("second"), create)), "quota")
}
