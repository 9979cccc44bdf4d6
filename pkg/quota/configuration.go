package quota

import (
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

const (
	// WebhookPath is where Review is served, and RecountPath where ReviewRecount is.
	WebhookPath = "/quota"
	RecountPath = "/recount"
	webhookName = "quota." + v1alpha1.GroupName

	// kube-apiserver charges the quotas of all namespaces on five workers, and each waits this long for a server
	// that cannot be reached. No less can be set; the relay cuts it short for one that is hung.
	webhookTimeoutSeconds = 1

	// The quota controller reports what exists. Any other caller is taken for a charge.
	theQuotaController = `request.userInfo.username in ['system:serviceaccount:kube-system:resourcequota-controller', 'system:kube-controller-manager']`
	holdsAShare        = `request.name.startsWith('` + ObjectName + `')`
	oldUsage           = `quantity(oldObject.?status.?used[?name].orValue('0'))`
	beyondTheShare     = `has(object.status.used) && has(object.status.hard) && object.status.used.exists(name, name in object.status.hard &&
  quantity(object.status.used[name]).isGreaterThan(` + oldUsage + `) &&
  !oldObject.metadata.?annotations[?'` + ShareAnnotation + `'].orValue('').split(',').exists(part, part.startsWith(name + '=') &&
    !quantity(part.split('=')[1]).isLessThan(quantity(object.status.used[name]))))`
	lowersUsage = `has(object.status.used) && object.status.used.exists(name, quantity(object.status.used[name]).isLessThan(` + oldUsage + `))`
)

// Webhooks returns the configuration that sends a charge to Review only if it passes the workspace's share, and a
// recount to ReviewRecount only if it frees something. The second fails open, so that quota is freed during an outage.
func Webhooks(clientFor func(path string) registrationv1.WebhookClientConfig) []*registrationv1.MutatingWebhookConfiguration {
	webhook := func(name, path string, onFailure registrationv1.FailurePolicyType, condition registrationv1.MatchCondition) registrationv1.MutatingWebhook {
		return registrationv1.MutatingWebhook{
			Name: name, ClientConfig: clientFor(path), AdmissionReviewVersions: []string{"v1"},
			FailurePolicy: &onFailure, SideEffects: new(registrationv1.SideEffectClassNoneOnDryRun),
			TimeoutSeconds: new(int32(webhookTimeoutSeconds)),
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"resourcequotas/status"}},
			}},
			ObjectSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: v1alpha1.TenantLabel, Operator: metav1.LabelSelectorOpExists},
			}},
			// One expression stops at its first false term. Several would all be evaluated, for every create.
			MatchConditions: []registrationv1.MatchCondition{condition},
		}
	}
	return []*registrationv1.MutatingWebhookConfiguration{{
		ObjectMeta: metav1.ObjectMeta{Name: ObjectName},
		Webhooks: []registrationv1.MutatingWebhook{
			webhook(webhookName, WebhookPath, registrationv1.Fail, registrationv1.MatchCondition{
				Name: "charges-beyond-the-share", Expression: `!(` + theQuotaController + `) && ` + holdsAShare + ` && ` + beyondTheShare,
			}),
			webhook("recount."+v1alpha1.GroupName, RecountPath, registrationv1.Ignore, registrationv1.MatchCondition{
				Name: "recounts-and-frees", Expression: theQuotaController + ` && ` + holdsAShare + ` && ` + lowersUsage,
			}),
		},
	}}
}
