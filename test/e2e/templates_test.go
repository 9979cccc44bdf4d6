package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func newTemplate(t *testing.T, spec string) string {
	name := harness.Name("tpl")
	harness.Admin().MustKubectl(t, manifest("WorkspaceTemplate", name, spec), "apply", "-f", "-")
	return name
}

func allowing(templates ...string) func(*v1alpha1.TenantSpec) {
	return func(spec *v1alpha1.TenantSpec) { spec.Templates = &v1alpha1.TenantTemplates{Allowed: templates} }
}

func choosing(template string, values map[string]string) func(*v1alpha1.WorkspaceSpec) {
	return func(spec *v1alpha1.WorkspaceSpec) {
		spec.Templates = []v1alpha1.TemplateReference{{Name: template, Parameters: values}}
	}
}

func TestTemplateExampleGivesContentsAndARole(t *testing.T) {
	t.Parallel()
	admin, operator := harness.Admin(), harness.Person("operator", "on-call")
	admin.MustKubectl(t, "", "apply", "-f", harness.Path("artifacts/examples/templates"))
	harness.WaitForReason(t, "shop-front", "Ready")
	waitForData(t, "shop-front", "site", map[string]string{"url": "https://store.shop.example.com"})
	waitAccess(t, operator, "delete", "shop-front", true)
	assert.False(t, operator.Can(t, "create", "pods", "shop-front"))
	assert.Equal(t, []string{"shop-front"}, visibleWorkspaces(t, operator))
}

func TestParametersStayText(t *testing.T) {
	t.Parallel()
	template := newTemplate(t, `{parameters: [{name: strict}, {name: any, default: "", pattern: "(?s).*"}, {name: either, default: a, pattern: "a|ab"}, {name: cpu, default: "1", pattern: ".+"}],
  resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: "for-${strict}"}, data: {any: "${any}", script: "echo ${HOME} ${1:-x} $strict ${either}"}},
  {apiVersion: v1, kind: LimitRange, metadata: {name: limits}, spec: {limits: [{type: Container, default: {cpu: "${cpu}"}}]}}]}`)
	team := harness.NewTeam(t, allowing(template))
	for _, values := range []map[string]string{
		{}, {"strict": "a b"}, {"strict": "a\n"}, {"strict": "a", "either": "abc"}, {"strict": "a", "unknown": "x"}, {"strict": "a", "cpu": "lots"},
	} {
		_, err := team.Owner.Workspaces().Create(t.Context(), team.Draft("web", choosing(template, values)), create)
		assert.Contains(t, invalidFields(t, err)[0], "spec.templates[0].parameters", values)
	}
	tricky := "x\"}, \"kind\": \"Secret\"\n---\n${tenant} $1 \\"
	name := team.Workspace(t, "web", choosing(template, map[string]string{"strict": "me", "any": tricky, "either": "ab"}))
	waitForData(t, name, "for-me", map[string]string{"any": tricky, "script": "echo ${HOME} ${1:-x} $strict ab"})

	other := harness.NewTeam(t)
	require.ErrorContains(t, errOf(other.Owner.Workspaces().Create(t.Context(), other.Draft("web", choosing(template, nil)), create)), "allows only the templates")
}

func TestRequiredTemplateMayComeLateAndCannotLeave(t *testing.T) {
	t.Parallel()
	admin, template := harness.Admin(), harness.Name("tpl")
	team := harness.NewTeam(t, func(spec *v1alpha1.TenantSpec) {
		spec.Templates = &v1alpha1.TenantTemplates{Required: []string{template}}
	})
	workspace, err := team.Owner.Workspaces().Create(t.Context(), team.Draft("web"), create)
	require.NoError(t, err)
	assert.Equal(t, "TemplateNotFound", harness.Condition(workspace.Status.Conditions, "Ready").Reason)
	assert.False(t, team.Owner.Can(t, "list", "pods", workspace.Name))

	for _, value := range []string{"one", "two"} {
		admin.MustKubectl(t, manifest("WorkspaceTemplate", template, "{resources: ["+configMap("base", value)+"]}"), "apply", "-f", "-")
		waitForData(t, workspace.Name, "base", map[string]string{"key": value})
	}
	admin.MustKubectl(t, "", "wait", "--for=jsonpath={.status.updatedWorkspaces}=1", "workspacetemplate/"+template)
	waitAccess(t, team.Owner, "list", workspace.Name, true)

	_, err = admin.Kubectl(t, "", "delete", "workspacetemplate", template)
	require.ErrorContains(t, err, "in use by tenant "+team.Name)
	team.Change(t, allowing(template))
	waitGone(t, func() error {
		return errOf(admin.Kube.CoreV1().ConfigMaps(workspace.Name).Get(t.Context(), "base", get))
	})

	chosen := team.Workspace(t, "chosen", choosing(template, nil))
	_, err = admin.Kubectl(t, "", "delete", "workspacetemplate", template)
	require.ErrorContains(t, err, "in use by workspace "+chosen)
	require.NoError(t, team.Owner.Workspaces().Delete(t.Context(), chosen, remove))
	admin.MustKubectl(t, "", "delete", "workspacetemplate", template)
}
