package policy

import (
	"fmt"
	"strconv"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/admission"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
)

// definition is one policy with its bindings.
type definition struct {
	name  string
	match []registrationv1.NamedRuleWithOperations
	// when is a match condition. It sees neither variables nor the namespace, and is the cheapest way out.
	when      string
	variables []registrationv1.Variable
	// admit decides. The message is evaluated for admitted requests too, and cannot use the authorizer.
	admit, message string
	// summary replaces a message that is too long to show.
	summary string
	// Selectors go in the bindings: on the policy, each would be parsed for every write in the cluster.
	bindings []binding
}

type binding struct {
	suffix              string
	namespaces, objects *metav1.LabelSelector
}

// Policies returns the policies and bindings for a cluster that knows Tenantry by the user name server.
func Policies(server string) admission.Objects {
	isServer := "request.userInfo.username == " + strconv.Quote(server)
	var objects admission.Objects
	for _, group := range [][]definition{podPolicies(isServer), networkPolicies(isServer), storagePolicies(isServer), writerPolicies(isServer)} {
		for _, d := range group {
			d.addTo(&objects)
		}
	}
	return objects
}

func (d definition) addTo(objects *admission.Objects) {
	name := validation.ReservedNamePrefix + d.name
	policy := &registrationv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}}
	policy.Spec.MatchConstraints = &registrationv1.MatchResources{ResourceRules: d.match}
	policy.Spec.Variables = d.variables
	policy.Spec.Validations = []registrationv1.Validation{{
		Expression: d.admit, MessageExpression: d.message, Message: d.summary, Reason: new(metav1.StatusReasonForbidden),
	}}
	if d.when != "" {
		policy.Spec.MatchConditions = []registrationv1.MatchCondition{{Name: "applies", Expression: d.when}}
	}
	objects.Policies = append(objects.Policies, policy)
	for _, b := range d.bindings {
		objects.Bindings = append(objects.Bindings, &registrationv1.ValidatingAdmissionPolicyBinding{
			ObjectMeta: metav1.ObjectMeta{Name: name + b.suffix},
			Spec: registrationv1.ValidatingAdmissionPolicyBindingSpec{
				PolicyName: name, ValidationActions: []registrationv1.ValidationAction{registrationv1.Deny},
				MatchResources: &registrationv1.MatchResources{NamespaceSelector: b.namespaces, ObjectSelector: b.objects},
			},
		})
	}
}

// content is a policy about what an object says.
type content struct {
	name  string
	match []registrationv1.NamedRuleWithOperations
	// spec finds, in obj, what the rules know as spec. The default is obj.spec.
	spec string
	// Each rule gives a list of messages, one for each violation in obj.
	rules    []string
	settings []setting
	// when narrows the requests that are looked at.
	when string
	// exempt is evaluated only after a violation is found.
	exempt     string
	namespaces *metav1.LabelSelector
}

// define refuses only violations that the old object did not have. After a rule is tightened, an object that
// breaks it can still be scaled, lose its finalizers and be put right step by step.
func (c content) define() definition {
	spec := c.spec
	if spec == "" {
		spec = "obj.spec"
	}
	violations := func(object string) string {
		return let("obj", object, let("spec", spec, "("+strings.Join(c.rules, ") +\n(")+")"))
	}
	d := definition{
		name: c.name, match: c.match, when: c.when, bindings: []binding{{namespaces: c.namespaces}},
		admit: "size(variables.refused) == 0 || " + c.exempt,
		message: `size(variables.refused) == 0 ? '' : variables.refused[0] +
			(size(variables.refused) > 1 ? ' (and ' + string(size(variables.refused) - 1) + ' more)' : '')`,
		summary: "the tenant's spec.policy does not allow this",
	}
	// Rules that read no setting can run as the match condition, which ends an innocent request's evaluation.
	if len(c.settings) == 0 {
		d.when = "size(" + violations("object") + ") > 0"
		if c.when != "" {
			d.when = "(" + c.when + ") && " + d.when
		}
	}
	for _, s := range c.settings {
		text := fmt.Sprintf("namespaceObject.metadata.?annotations[?'%s'].orValue('%s')", keyPrefix+s.name, s.absent)
		d.variables = append(d.variables, variable(s.name, text+" == '' ? [] : "+text+".split(' ')"))
	}
	d.variables = append(d.variables,
		variable("found", violations("object")),
		variable("known", violations("oldObject")),
		variable("refused", "oldObject == null ? variables.found : variables.found.filter(v, !(v in variables.known))"))
	return d
}

// let names a value within an expression, which Kubernetes' CEL has no macro for.
func let(name, value, body string) string {
	return "[" + value + "].map(" + name + ", " + body + ")[0]"
}

func variable(name, expression string) registrationv1.Variable {
	return registrationv1.Variable{Name: name, Expression: expression}
}

// list is the setting's items, in CEL.
func (s setting) list() string { return "variables." + s.name }

// permits tests a value against the setting, in CEL.
func (s setting) permits(value string) string {
	return fmt.Sprintf("('*' in %[1]s || %[2]s in %[1]s)", s.list(), value)
}

// explain ends a message with the rule and what it allows, in CEL. Kubernetes drops a message of over 5 KiB.
func (s setting) explain() string {
	shown := let("text", s.list()+".join(', ')", "text == '' ? 'none' : size(text) > 2000 ? text.substring(0, 2000) + '...' : text")
	return "'; the tenant policy " + s.name + " allows: ' + " + shown
}

var (
	onCreate = []registrationv1.OperationType{registrationv1.Create}
	onWrite  = []registrationv1.OperationType{registrationv1.Create, registrationv1.Update}
	onAny    = []registrationv1.OperationType{registrationv1.OperationAll}
)

func rule(scope registrationv1.ScopeType, operations []registrationv1.OperationType, group string, resources ...string) registrationv1.NamedRuleWithOperations {
	return registrationv1.NamedRuleWithOperations{RuleWithOperations: registrationv1.RuleWithOperations{
		Operations: operations,
		Rule:       registrationv1.Rule{APIGroups: []string{group}, APIVersions: []string{"*"}, Resources: resources, Scope: &scope},
	}}
}

// namespaced matches resources of one API group in namespaces.
func namespaced(operations []registrationv1.OperationType, group string, resources ...string) []registrationv1.NamedRuleWithOperations {
	return []registrationv1.NamedRuleWithOperations{rule(registrationv1.NamespacedScope, operations, group, resources...)}
}

// clusterScoped matches resources of one API group outside namespaces.
func clusterScoped(operations []registrationv1.OperationType, group string, resources ...string) []registrationv1.NamedRuleWithOperations {
	return []registrationv1.NamedRuleWithOperations{rule(registrationv1.ClusterScope, operations, group, resources...)}
}

// having selects by label keys. A key that starts with "!" must be absent.
func having(keys ...string) *metav1.LabelSelector {
	selector := &metav1.LabelSelector{}
	for _, key := range keys {
		requirement := metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpExists}
		if absent, found := strings.CutPrefix(key, "!"); found {
			requirement = metav1.LabelSelectorRequirement{Key: absent, Operator: metav1.LabelSelectorOpDoesNotExist}
		}
		selector.MatchExpressions = append(selector.MatchExpressions, requirement)
	}
	return selector
}

// workspaces leaves out a retained namespace, which keeps its settings but not the workspace label.
func workspaces(keys ...string) *metav1.LabelSelector {
	return having(append(keys, v1alpha1.WorkspaceLabel)...)
}
