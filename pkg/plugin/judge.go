package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/policy"
	"github.com/tenantry/tenantry/pkg/render"
)

// judge runs the guardrails here, with kube-apiserver's own code. A dry run in the cluster would need a workspace
// of the tenant to run in, which a new tenant lacks, and a member to impersonate.
type judge struct {
	tenant    *v1alpha1.Tenant
	namespace *corev1.Namespace
	rules     []guardrail
}

type guardrail struct {
	resources []registrationv1.NamedRuleWithOperations
	objects   *metav1.LabelSelector
	validator func() validating.Validator
}

// newJudge judges as if the namespace were the tenant's already.
func newJudge(tenant *v1alpha1.Tenant, namespace string) *judge {
	tenant = tenant.DeepCopy()
	// A cordon would refuse everything, and hide the other reasons.
	tenant.Spec.Cordon = nil
	plan := &render.Plan{Labels: map[string]string{v1alpha1.TenantLabel: tenant.Name, v1alpha1.WorkspaceLabel: namespace}, Annotations: map[string]string{}}
	policy.Render(render.Input{Tenant: tenant}, plan)
	j := &judge{tenant: tenant, namespace: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: plan.Labels, Annotations: plan.Annotations}}}

	all := policy.Policies("server")
	for _, p := range all.Policies {
		for _, binding := range all.Bindings {
			if match := binding.Spec.MatchResources; binding.Spec.PolicyName == p.Name && selects(match.NamespaceSelector, plan.Labels) {
				j.rules = append(j.rules, guardrail{p.Spec.MatchConstraints.ResourceRules, match.ObjectSelector, sync.OnceValue(func() validating.Validator { return compile(p) })})
			}
		}
	}
	return j
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err == nil && parsed.Matches(set)
}

func compile(p *registrationv1.ValidatingAdmissionPolicy) validating.Validator {
	compiler, err := cel.NewCompositedCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
	if err != nil {
		return validating.NewValidator(nil, nil, nil, nil, nil, err)
	}
	declarations := cel.OptionalVariableDeclarations{HasAuthorizer: true}
	for _, variable := range p.Spec.Variables {
		compiler.CompileAndStoreVariable(&validating.Variable{Name: variable.Name, Expression: variable.Expression}, declarations, environment.StoredExpressions)
	}
	var conditions, validations, messages []cel.ExpressionAccessor
	for _, condition := range p.Spec.MatchConditions {
		conditions = append(conditions, new(matchconditions.MatchCondition(condition)))
	}
	for _, validation := range p.Spec.Validations {
		validations = append(validations, &validating.ValidationCondition{Expression: validation.Expression, Message: validation.Message})
		var message cel.ExpressionAccessor
		if validation.MessageExpression != "" {
			message = &validating.MessageExpressionCondition{MessageExpression: validation.MessageExpression}
		}
		messages = append(messages, message)
	}
	evaluator := func(expressions []cel.ExpressionAccessor) cel.ConditionEvaluator {
		return compiler.CompileCondition(expressions, declarations, environment.StoredExpressions)
	}
	matcher := matchconditions.NewMatcher(evaluator(conditions), nil, "policy", "validate", p.Name)
	return validating.NewValidator(evaluator(validations), matcher, evaluator(nil), evaluator(messages), nil, nil)
}

// refusals says why one of the tenant's people could not create the object.
func (j *judge) refusals(ctx context.Context, s specimen) ([]string, error) {
	if err := j.fillInDefaults(ctx, s); err != nil {
		return nil, err
	}
	request := &admission.VersionedAttributes{
		Attributes: admission.NewAttributesRecord(s.Unstructured, nil, s.GroupVersionKind(), j.namespace.Name, s.GetName(), s.resource, "",
			admission.Create, &metav1.CreateOptions{}, true, &user.DefaultInfo{Name: "member"}),
		VersionedKind: s.GroupVersionKind(), VersionedObject: admission.NewLazyObject(s.Unstructured),
	}
	noRights := authorizer.AuthorizerFunc(func(context.Context, authorizer.Attributes) (authorizer.Decision, string, error) {
		return authorizer.DecisionNoOpinion, "", nil
	})
	var refusals []string
	for _, rule := range j.rules {
		if !selects(rule.objects, s.GetLabels()) || !slices.ContainsFunc(rule.resources, func(resources registrationv1.NamedRuleWithOperations) bool {
			return (&rules.Matcher{Rule: resources.RuleWithOperations, Attr: request}).Matches()
		}) {
			continue
		}
		for _, decision := range rule.validator().Validate(ctx, s.resource, request, nil, j.namespace, celconfig.RuntimeCELCostBudget, noRights).Decisions {
			if decision.Evaluation == validating.EvalError {
				return nil, errors.New(decision.Message)
			} else if decision.Action == validating.ActionDeny {
				refusals = append(refusals, decision.Message)
			}
		}
	}
	return refusals, nil
}

// fillInDefaults does what the server's webhook would.
func (j *judge) fillInDefaults(ctx context.Context, s specimen) error {
	raw, err := json.Marshal(s.Object)
	if err != nil {
		return err
	}
	response := policy.Defaults(func(string) *v1alpha1.Tenant { return j.tenant })(ctx, &admissionv1.AdmissionRequest{
		Resource: metav1.GroupVersionResource(s.resource), Object: runtime.RawExtension{Raw: raw},
	})
	if len(response.Patch) == 0 {
		return nil
	}
	patch, err := jsonpatch.DecodePatch(response.Patch)
	if err != nil {
		return err
	}
	if raw, err = patch.Apply(raw); err != nil {
		return err
	}
	return s.UnmarshalJSON(raw)
}
