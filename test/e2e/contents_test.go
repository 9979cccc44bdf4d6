package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func configMap(name, value string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {key: %q}}`, name, value)
}

func withResources(t *testing.T, manifests ...string) func(*v1alpha1.TenantSpec) {
	return func(spec *v1alpha1.TenantSpec) { spec.Resources = harness.Resources(t, manifests...) }
}

func waitForData(t *testing.T, namespace, name string, data map[string]string) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		found, err := harness.Admin().Kube.CoreV1().ConfigMaps(namespace).Get(t.Context(), name, get)
		require.NoError(c, err)
		assert.Equal(c, data, found.Data)
	})
}

func TestContentsRollOutWithOneWriteEach(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, withResources(t, configMap("settings", "one")))
	names := []string{team.Workspace(t, "a"), team.Workspace(t, "b"), team.Workspace(t, "c")}
	team.Change(t, withResources(t, configMap("settings", "${workspace} of ${tenant}")))
	assert.EqualValues(t, 3, getTenant(t, team.Name).Status.UpdatedWorkspaces)

	events, err := harness.Plane().Writes(localcluster.ServerUser)
	require.NoError(t, err)
	for _, name := range names {
		waitForData(t, name, "settings", map[string]string{"key": name + " of " + team.Name})
		written := map[string]int{}
		for _, event := range events {
			if ref := event.ObjectRef; ref != nil && (ref.Namespace == name || ref.Resource == "namespaces" && ref.Name == name) {
				written[ref.Resource]++
			}
		}
		assert.Equal(t, map[string]int{"namespaces": 1, "serviceaccounts": 1, "networkpolicies": 1, "rolebindings": 1, "configmaps": 2}, written)
	}
}

func TestDriftIsRepairedAndOthersFieldsStay(t *testing.T) {
	t.Parallel()
	admin := harness.Admin()
	account := func(name, label string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s, labels: {%s: "yes"}}}`, name, label)
	}
	team := harness.NewTeam(t, withResources(t, account("deployer", "first"), account("default", "first"),
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {key: right, dropped: soon}}`))
	name := team.Workspace(t, "web")
	admin.MustKubectl(t, "", "patch", "-n", name, "serviceaccount/deployer", "-p", `{"imagePullSecrets":[{"name":"added"}]}`)
	admin.MustKubectl(t, "", "patch", "-n", name, "configmap/settings", "-p", `{"data":{"key":"wrong","extra":"theirs"}}`)
	waitForData(t, name, "settings", map[string]string{"key": "right", "dropped": "soon", "extra": "theirs"})

	team.Change(t, withResources(t, account("deployer", "second"), account("default", "second"), configMap("settings", "right")))
	waitForData(t, name, "settings", map[string]string{"key": "right", "extra": "theirs"})
	for accountName, secrets := range map[string]int{"deployer": 1, "default": 0} {
		found, err := admin.Kube.CoreV1().ServiceAccounts(name).Get(t.Context(), accountName, get)
		require.NoError(t, err)
		assert.Len(t, found.ImagePullSecrets, secrets)
		assert.Contains(t, found.Labels, "second")
		assert.NotContains(t, found.Labels, "first")
	}
}

func TestPruningSparesVolumesAndUsersObjects(t *testing.T) {
	claim := `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	team := harness.NewTeam(t, withResources(t, configMap("ours", "x"), claim))
	name := team.Workspace(t, "web")
	team.Owner.MustKubectl(t, configMap("theirs", "x"), "create", "-n", name, "-f", "-")
	// After a restart only the namespace says which kinds it holds.
	require.NoError(t, harness.Server().Stop())
	require.NoError(t, harness.Server().Start(t.Context()))

	team.Change(t, withResources(t))
	left := team.Owner.MustKubectl(t, "", "get", "-n", name, "configmaps,pvc", "-o", "name")
	assert.NotContains(t, left, "configmap/ours")
	assert.Contains(t, left, "configmap/theirs")
	assert.Contains(t, left, "persistentvolumeclaim/data")
	team.Owner.MustKubectl(t, "", "delete", "-n", name, "pvc/data", "--wait=false")
}

func TestUsersObjectIsAConflictThatHoldsUpNothingElse(t *testing.T) {
	t.Parallel()
	leaver := harness.Person("leaver")
	team := harness.NewTeam(t, harness.With(leaver.Member("edit")))
	clashing, clean := team.Workspace(t, "clashing"), team.Workspace(t, "clean")
	team.Owner.MustKubectl(t, configMap("settings", "theirs"), "create", "-n", clashing, "-f", "-")

	team.Change(t, func(spec *v1alpha1.TenantSpec) {
		spec.Members, spec.Resources = spec.Members[:1], harness.Resources(t, configMap("settings", "ours"), configMap("other", "ours"))
	})
	assert.Contains(t, harness.Condition(harness.WaitForReason(t, clashing, "ResourceConflict").Status.Conditions, "Ready").Message, `ConfigMap "settings"`)
	waitForData(t, clashing, "settings", map[string]string{"key": "theirs"})
	waitForData(t, clashing, "other", map[string]string{"key": "ours"})
	waitForData(t, clean, "settings", map[string]string{"key": "ours"})
	waitAccess(t, leaver, "list", clashing, false)
	assert.EqualValues(t, 1, getTenant(t, team.Name).Status.UpdatedWorkspaces)

	team.Owner.MustKubectl(t, "", "delete", "-n", clashing, "configmap/settings", "--wait=false")
	harness.WaitForReason(t, clashing, "Ready")
}

func TestSharedSecretsAreCopiedBeforeAccess(t *testing.T) {
	t.Parallel()
	admin, secret := harness.Admin(), harness.Name("login")
	source := []string{"-n", localcluster.ServerNamespace, "secret/" + secret}
	admin.MustKubectl(t, "", "create", "secret", "generic", secret, "-n", localcluster.ServerNamespace, "--from-literal=token=one")
	team := harness.NewTeam(t, func(spec *v1alpha1.TenantSpec) { spec.Secrets = []string{secret} })
	workspace, err := team.Owner.Workspaces().Create(t.Context(), team.Draft("web"), create)
	require.NoError(t, err)
	harness.WaitForReason(t, workspace.Name, "SecretNotShared")
	assert.False(t, team.Owner.Can(t, "list", "pods", workspace.Name))

	waitForToken := func(token string) {
		harness.Eventually(t, func(c *assert.CollectT) {
			copied, err := team.Owner.Kube.CoreV1().Secrets(workspace.Name).Get(t.Context(), secret, get)
			require.NoError(c, err)
			assert.Equal(c, token, string(copied.Data["token"]))
		})
	}
	admin.MustKubectl(t, "", slices.Concat([]string{"label"}, source, []string{v1alpha1.SharedLabel + "=true"})...)
	waitForToken("one")
	admin.MustKubectl(t, "", slices.Concat([]string{"patch"}, source, []string{"-p", `{"stringData":{"token":"two"}}`})...)
	waitForToken("two")
	admin.MustKubectl(t, "", slices.Concat([]string{"label"}, source, []string{v1alpha1.SharedLabel + "-"})...)
	waitGone(t, func() error { return errOf(admin.Kube.CoreV1().Secrets(workspace.Name).Get(t.Context(), secret, get)) })
}

func TestNamespaceMetadataFollowsTheSpec(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, func(spec *v1alpha1.TenantSpec) {
		spec.NamespaceMetadata = &v1alpha1.NamespaceMetadata{Labels: map[string]string{"cost-center": "42"}, Annotations: map[string]string{"team": "${tenant}"}}
		spec.Policy.AllowedNamespaceMetadata = []string{"istio-injection"}
	})
	label := func(key string) func(*v1alpha1.WorkspaceSpec) {
		return func(spec *v1alpha1.WorkspaceSpec) {
			spec.NamespaceMetadata = &v1alpha1.NamespaceMetadata{Labels: map[string]string{key: "privileged"}}
		}
	}
	for _, key := range []string{"cost-center", "pod-security.kubernetes.io/enforce", v1alpha1.TenantLabel} {
		assert.Contains(t, invalidFields(t, errOf(team.Owner.Workspaces().Create(t.Context(), team.Draft("web", label(key)), create))), "spec.namespaceMetadata")
	}
	name := team.Workspace(t, "web", label("istio-injection"))
	assert.Subset(t, getNamespace(t, name).Labels, map[string]string{"cost-center": "42", "istio-injection": "privileged"})
	assert.Equal(t, team.Name, getNamespace(t, name).Annotations["team"])

	harness.Admin().MustKubectl(t, "", "label", "namespace", name, "added=by-hand")
	team.Change(t, func(spec *v1alpha1.TenantSpec) {
		spec.NamespaceMetadata, spec.Policy.AllowedNamespaceMetadata = nil, nil
	})
	namespace := getNamespace(t, name)
	assert.NotContains(t, namespace.Labels, "cost-center")
	assert.NotContains(t, namespace.Labels, "istio-injection")
	assert.NotContains(t, namespace.Annotations, "team")
	assert.Contains(t, namespace.Labels, "added")
}

func TestAnyKindCanBeManagedOnceTheAdminAllowsIt(t *testing.T) {
	t.Parallel()
	admin, group := harness.Admin(), harness.Name("g")+".example.com"
	admin.MustKubectl(t, fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%[1]s}, spec: {
  group: %[1]s, scope: Namespaced, names: {plural: widgets, kind: Widget}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}}]}}`, group), "create", "-f", "-")
	team := harness.NewTeam(t)
	name := team.Workspace(t, "web")
	want := func() error {
		return harness.Edit(t.Context(), admin.Tenants(), team.Name, func(tenant *v1alpha1.Tenant) {
			withResources(t, `{apiVersion: `+group+`/v1, kind: Widget, metadata: {name: w}, size: 3}`)(&tenant.Spec)
		})
	}
	harness.Eventually(t, func(c *assert.CollectT) { assert.ErrorContains(c, want(), "aggregate-to-server=true") })
	admin.MustKubectl(t, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole,
  metadata: {name: %[1]s, labels: {tenancy.tenantry.dev/aggregate-to-server: "true"}}, rules: [{apiGroups: [%[1]s], resources: [widgets], verbs: ["*"]}]}`, group), "create", "-f", "-")
	harness.Eventually(t, func(c *assert.CollectT) { assert.NoError(c, want()) })

	widgets := admin.Dynamic.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: "widgets"}).Namespace(name)
	waitForSize := func() {
		harness.Eventually(t, func(c *assert.CollectT) {
			widget, err := widgets.Get(t.Context(), "w", get)
			require.NoError(c, err)
			assert.EqualValues(c, 3, widget.Object["size"])
		})
	}
	waitForSize()
	require.NoError(t, errOf(widgets.Patch(t.Context(), "w", types.MergePatchType, []byte(`{"size":4}`), metav1.PatchOptions{})))
	waitForSize()
	team.Change(t, withResources(t))
	waitGone(t, func() error { return errOf(widgets.Get(t.Context(), "w", get)) })
}

func TestBadManifestsAreRefusedWhenWritten(t *testing.T) {
	t.Parallel()
	author := holderOf(t, "tenantry:platform-admin")
	harness.Admin().MustKubectl(t, "", "create", "clusterrolebinding", harness.Name("b"), "--clusterrole=view", "--user="+author.Name)
	waitAccess(t, author, "list", "default", true)
	const rbac = "apiVersion: rbac.authorization.k8s.io/v1, "
	binding := func(role string) string {
		return `{` + rbac + `kind: RoleBinding, metadata: {name: x}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ` + role + `}, subjects: [{kind: Group, name: g}]}`
	}
	role := func(resourceName string) string {
		return `{` + rbac + `kind: Role, metadata: {name: x}, rules: [{apiGroups: [""], resources: [` + resourceName + `], verbs: [get]}]}`
	}
	for _, attempt := range []struct{ item, refusal string }{
		{`{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, dta: {}}`, `unknown field "dta"`},
		{`{apiVersion: v1, kind: ConfigMap, metadata: {name: X_}}`, "RFC 1123"},
		{`{apiVersion: v1, kind: LimitRange, metadata: {name: x}, spec: {limits: [{type: Pod, min: {cpu: 2}, max: {cpu: 1}}]}}`, "greater than max"},
		{`{apiVersion: v1, kind: Namespace, metadata: {name: x}}`, "cluster-scoped"},
		{`{apiVersion: v1, kind: Gadget, metadata: {name: x}}`, `no kind "Gadget"`},
		{`{apiVersion: v1, kind: ConfigMap, metadata: {name: x, namespace: kube-system}}`, "must be left out"},
		{`{apiVersion: v1, kind: ConfigMap, metadata: {name: tenantry-x}}`, "Tenantry's own"},
		{`{apiVersion: v1, kind: Secret, metadata: {name: x}}`, "spec.secrets"},
		{configMap("fine", "again"), "Duplicate"},
		{binding("cluster-admin"), "rights that you do not hold"},
		{role("secrets"), "rights that you do not hold"},
		{role("pods"), ""},
		{binding("system:public-info-viewer"), ""},
	} {
		for _, kind := range []string{"Tenant", "WorkspaceTemplate"} {
			obj := &unstructured.Unstructured{}
			require.NoError(t, yaml.Unmarshal([]byte(manifest(kind, harness.Name("n"), "{resources: ["+configMap("fine", "x")+", "+attempt.item+"]}")), obj))
			_, err := client(author, strings.ToLower(kind)+"s").Create(t.Context(), obj, create)
			if attempt.refusal == "" {
				require.NoError(t, err)
				continue
			}
			require.ErrorContains(t, err, attempt.refusal, attempt.item)
			assert.Contains(t, invalidFields(t, err)[0], "spec.resources[1]")
		}
	}
	for spec, refusal := range map[string]string{
		`{roles: [{name: r, rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]}]}`:   "spec.roles[0]: Forbidden: grants rights",
		`{parameters: [{name: role, default: view}], resources: [` + binding(`"${role}"`) + `]}`: "cannot hold parameters",
		`{parameters: [{name: p, pattern: "("}]}`:                                                "missing closing )",
	} {
		_, err := author.Kubectl(t, manifest("WorkspaceTemplate", harness.Name("n"), spec), "create", "-f", "-")
		require.ErrorContains(t, err, refusal)
	}
}
