package plugin

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/recovery"
	"github.com/tenantry/tenantry/test/harness"
)

func waitHealthy(t *testing.T) {
	t.Helper()
	type diagnosis struct{ Check, Verdict, Message string }
	harness.Eventually(t, func(c *assert.CollectT) {
		diagnoses := decoded[[]diagnosis](c, succeeds(c, harness.Admin(), "doctor", "-o", "json"))
		assert.Len(c, diagnoses, 8)
		for _, d := range diagnoses {
			assert.Equal(c, "ok", d.Verdict, d)
		}
	})
}

// This is the first test that is not parallel, so it has the cluster to itself before the others leave faults in it.
func TestDoctorFindsFaultsOfTheInstallation(t *testing.T) {
	admin := harness.Admin()
	// The server records its store in the cluster once there is something in it.
	harness.NewTeam(t).Workspace(t, "web")
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.NoError(c, errOf(admin.Kube.CoreV1().ConfigMaps("tenantry-system").Get(t.Context(), recovery.ConfigMapName, get)))
	})
	waitHealthy(t)
	assertLine(t, succeeds(t, harness.Person("anyone"), "doctor").stdout, "skipped webhooks it needs a cluster admin")

	t.Run("while the server is down", func(t *testing.T) {
		harness.RestoreAfter(t)
		require.NoError(t, harness.Server().Stop())
		admin.MustKubectl(t, "", "patch", "mutatingwebhookconfiguration/tenantry-quota", "--type=json", `--patch=[{"op":"remove","path":"/webhooks/0"}]`)
		require.NoError(t, admin.Kube.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Delete(t.Context(), "tenantry-workloads", metav1.DeleteOptions{}))
		expired, _, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{Host: "localhost", MaxAge: time.Minute})
		require.NoError(t, err)
		require.NoError(t, harness.Edit(t.Context(), admin.Kube.CoreV1().Secrets("tenantry-system"), "tenantry-tls", func(secret *corev1.Secret) {
			secret.Data[corev1.TLSCertKey] = expired
		}))

		edit := func(change func(*corev1.ConfigMap)) {
			require.NoError(t, harness.Edit(t.Context(), admin.Kube.CoreV1().ConfigMaps("tenantry-system"), recovery.ConfigMapName, change))
		}
		edit(func(store *corev1.ConfigMap) { store.Data[recovery.HoldEntry] = "the backup is old" })
		defer edit(func(store *corev1.ConfigMap) { delete(store.Data, recovery.HoldEntry) })

		report := fails(t, admin, "found 5 problems", "doctor").stdout
		assertLine(t, report, "problem store ... the backup is old\nfix: ... %s=true", recovery.ConfirmAnnotation)
		assertLine(t, report, "problem APIService ...\nfix: ...kubectl -n tenantry-system logs ...")
		assertLine(t, report, "problem certificates the serving certificate expired at ...\nfix: ...")
		assertLine(t, report, "problem webhooks MutatingWebhookConfiguration tenantry-quota is missing or incomplete, ...\nfix: ...")
		assertLine(t, report, "problem policies guardrails are off, ... tenantry-workloads\nfix: ...")
		fails(t, admin, `"kubectl tenantry doctor" says which`, "tree")
	})
	waitHealthy(t)
}

func TestDoctorsFixMendsAnOrphan(t *testing.T) {
	t.Parallel()
	admin, team := harness.Admin(), harness.NewTeam(t)
	orphan := plainNamespace(t, metav1.ObjectMeta{
		Name:        team.Name + "-lost",
		Labels:      map[string]string{v1alpha1.TenantLabel: team.Name, v1alpha1.WorkspaceLabel: team.Name + "-lost"},
		Annotations: map[string]string{v1alpha1.WorkspaceUIDAnnotation: "of-a-lost-workspace"},
	})
	assertLine(t, fails(t, admin, "problem", "doctor").stdout, "problem namespaces %q is an orphan...\nfix: ... kubectl tenantry adopt %[1]s --tenant %s", orphan, team.Name)
	succeeds(t, admin, "adopt", orphan, "--tenant", team.Name, "--yes")
	assert.NotContains(t, finish(t, command(admin, "doctor")).stdout, orphan)
}

func TestDoctorShowsAnOwnerWhatHoldsADeletion(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t)
	web := team.Workspace(t, "web")
	held := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "held", Finalizers: []string{"example.com/backup"}}}
	require.NoError(t, errOf(team.Owner.Kube.CoreV1().ConfigMaps(web).Create(t.Context(), held, create)))
	require.NoError(t, team.Owner.Workspaces().Delete(t.Context(), web, metav1.DeleteOptions{}))
	assertLine(t, succeeds(t, team.Owner, "doctor").stdout, "ok deletions none is stuck")

	harness.Eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, harness.Condition(getWorkspace(c, web).Status.Conditions, v1alpha1.ConditionReady).Message, "example.com/backup")
	})
	assertLine(t, fails(t, team.Owner, "found 1 problem", "doctor", "--stuck-after", "1s").stdout,
		"problem deletions workspace %q has been deleting since ...example.com/backup...\nfix: ...", web)
}
