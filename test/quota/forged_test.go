package quota

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/tenantry/tenantry/pkg/quota"
	"github.com/tenantry/tenantry/test/harness"
)

// forge calls a webhook as anyone in the cluster can, with a claim that the object now uses so many pods.
func forge(t *testing.T, path string, old *corev1.ResourceQuota, used string) *admissionv1.AdmissionResponse {
	t.Helper()
	config, err := harness.Server().Direct(t.Context(), rest.AnonymousClientConfig(harness.Admin().Config))
	require.NoError(t, err)
	config.Host = "https://" + harness.Server().WebhookAddress()
	updated := old.DeepCopy()
	updated.Status.Used = amounts("pods=" + used)
	body, err := json.Marshal(admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{
		Namespace: old.Namespace, Name: old.Name, OldObject: runtime.RawExtension{Object: old}, Object: runtime.RawExtension{Object: updated},
	}})
	require.NoError(t, err)
	answer, err := harness.For(t, "anonymous", config).Kube.CoreV1().RESTClient().Post().AbsPath(path).Body(body).DoRaw(t.Context())
	require.NoError(t, err)
	var review admissionv1.AdmissionReview
	require.NoError(t, json.Unmarshal(answer, &review))
	return review.Response
}

func TestForgedCallsRaiseNothingAndLearnNothing(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, total("pods=40"))
	names := workspaces(t, team, 2)
	waitForHeadroom(t, names...)
	genuine := nativeQuota(t, names[0])

	guessed, unknown := genuine.DeepCopy(), genuine.DeepCopy()
	guessed.UID, unknown.Namespace = "guessed", "no-such-namespace"
	for _, used := range []string{"39", "41"} {
		assert.False(t, forge(t, quota.WebhookPath, guessed, used).Allowed)
		assert.Equal(t, forge(t, quota.WebhookPath, unknown, used), forge(t, quota.WebhookPath, guessed, used))
	}
	fill(t, team, names[0], 1)
	guessed.ResourceVersion = nativeQuota(t, names[0]).ResourceVersion
	// With the right UID, a recount so soon after a create would be sent back.
	assert.True(t, forge(t, quota.RecountPath, guessed, "0").Allowed)
	empty(t, names[0])
	genuine = nativeQuota(t, names[0])

	// A member can read the object, and so gets as far as the ledger.
	require.True(t, forge(t, quota.WebhookPath, nativeQuota(t, names[0]), "39").Allowed)
	assert.LessOrEqual(t, share(t, names[0]), int(new(quota.ShareOf(genuine)).Pods().Value()))
	fill(t, team, names[1], 40)
	assertFull(t, team, names[0])
}
