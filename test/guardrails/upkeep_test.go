package guardrails

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/pkg/policy"
	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/status"
	"github.com/tenantry/tenantry/test/harness"
)

var ours = metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=tenantry,app.kubernetes.io/component=guardrails"}

// awaitGate runs a guard that writes nothing, and returns what its gate says once it has made up its mind.
func awaitGate(ctx context.Context) error {
	guard := policy.NewGuard(harness.Admin().Kube, nil)
	ctx, stop := context.WithCancel(ctx)
	var proving sync.WaitGroup
	defer proving.Wait()
	defer stop()
	proving.Go(func() { _ = guard.Prove(ctx) })
	return guard.Gate(ctx, provision.Target{})
}

func TestPoliciesAreInForceBeforeAnyoneHasAccess(t *testing.T) {
	team := harness.NewTeam(t)
	existing := newPlace(t, team)
	harness.RestoreAfter(t)
	require.NoError(t, harness.Server().Stop())
	require.NoError(t, harness.Admin().Kube.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Delete(t.Context(), "tenantry-services", metav1.DeleteOptions{}))
	harness.Eventually(t, func(c *assert.CollectT) { existing.allows(c, service("type: NodePort")) })
	assert.Equal(t, policy.ReasonNotInForce, status.Reason(awaitGate(t.Context())))

	require.NoError(t, harness.Server().Start(t.Context()))
	newPlace(t, team).refuses(t, service("type: NodePort"), "type NodePort is not allowed")
	assert.NoError(t, awaitGate(t.Context()))
}

func TestPoliciesAreRepairedAndOtherwiseNotWritten(t *testing.T) {
	group := harness.Admin().Kube.AdmissionregistrationV1()
	policies, webhooks := group.ValidatingAdmissionPolicies(), group.MutatingWebhookConfigurations()
	p := newPlace(t, harness.NewTeam(t))
	before, err := policies.List(t.Context(), ours)
	require.NoError(t, err)

	stale := &registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "tenantry-stale", Labels: before.Items[0].Labels}}
	_, err = webhooks.Create(t.Context(), stale, metav1.CreateOptions{})
	require.NoError(t, err)
	require.NoError(t, policies.Delete(t.Context(), "tenantry-pods", metav1.DeleteOptions{}))
	require.NoError(t, harness.Edit(t.Context(), policies, "tenantry-services", func(policy *registrationv1.ValidatingAdmissionPolicy) {
		policy.Labels, policy.OwnerReferences = nil, nil
		policy.Spec.MatchConditions = []registrationv1.MatchCondition{{Name: "never", Expression: "false"}}
	}))
	harness.Eventually(t, func(c *assert.CollectT) {
		after, err := policies.List(t.Context(), ours)
		require.NoError(c, err)
		require.Len(c, after.Items, len(before.Items))
		for i, repaired := range after.Items {
			assert.Equal(c, before.Items[i].Spec.MatchConditions, repaired.Spec.MatchConditions)
			require.Len(c, repaired.OwnerReferences, 1)
			assert.Equal(c, "tenantry:server", repaired.OwnerReferences[0].Name)
		}
		_, err = webhooks.Get(t.Context(), stale.Name, metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err), err)
	})
	require.NoError(t, awaitGate(t.Context()))
	p.refuses(t, service("type: NodePort"), "type NodePort is not allowed")

	writes := func() (count int) {
		events, err := harness.Plane().Writes(localcluster.ServerUser)
		require.NoError(t, err)
		for _, event := range events {
			// The proof is a dry run that is refused.
			if ref := event.ObjectRef; ref != nil && ref.APIGroup == registrationv1.GroupName && event.ResponseStatus.Code < 300 {
				count++
			}
		}
		return count
	}
	atRest := writes()
	// Only a pass that has gone over everything else deletes a stale binding.
	binding := &registrationv1.ValidatingAdmissionPolicyBinding{ObjectMeta: stale.ObjectMeta, Spec: registrationv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: "none", ValidationActions: []registrationv1.ValidationAction{registrationv1.Deny},
	}}
	_, err = group.ValidatingAdmissionPolicyBindings().Create(t.Context(), binding, metav1.CreateOptions{})
	require.NoError(t, err)
	harness.Eventually(t, func(c *assert.CollectT) {
		_, err := group.ValidatingAdmissionPolicyBindings().Get(t.Context(), stale.Name, metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err), err)
	})
	require.NoError(t, awaitGate(t.Context()))
	// That is the delete, and the probe's policy and binding following the state there and back.
	assert.LessOrEqual(t, writes()-atRest, 5)
}
