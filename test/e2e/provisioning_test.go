package e2e

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func TestNamespaceIsUsableWhenTheCreateReturns(t *testing.T) {
	const rounds = 200
	team := harness.NewTeam(t, func(spec *v1alpha1.TenantSpec) { spec.MaxWorkspaces = new(int32(rounds)) })
	for round := range rounds {
		workspace, err := team.Owner.Workspaces().Create(t.Context(), team.Draft(strconv.Itoa(round)), create)
		require.NoError(t, err)
		require.Equal(t, "Ready", harness.Condition(workspace.Status.Conditions, "Ready").Reason)
		_, err = team.Owner.Kube.CoreV1().Pods(workspace.Name).Create(t.Context(), harness.Pod("first"), create)
		require.NoError(t, err, "round %d", round)
	}
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.EqualValues(c, rounds, getTenant(c, team.Name).Status.ReadyWorkspaces)
	})
}

func TestGuardsComeBeforeAccess(t *testing.T) {
	t.Parallel()
	viewer := harness.Person("viewer")
	team := harness.NewTeam(t, harness.With(viewer.Member("view")), func(spec *v1alpha1.TenantSpec) {
		spec.Resources = harness.Resources(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}`)
	})
	name := team.Workspace(t, "web")
	kube := harness.Admin().Kube

	namespace := getNamespace(t, name)
	assert.Equal(t, "baseline", namespace.Labels["pod-security.kubernetes.io/enforce"])
	assert.Equal(t, team.Name, namespace.Labels[v1alpha1.TenantLabel])
	assert.Empty(t, namespace.OwnerReferences)

	isolation, err := kube.NetworkingV1().NetworkPolicies(name).Get(t.Context(), "tenantry-isolation", get)
	require.NoError(t, err)
	assert.Equal(t, []networkingv1.PolicyType{"Ingress"}, isolation.Spec.PolicyTypes)
	for from, admitted := range map[string]bool{team.Name: true, "": true, "other": false} {
		source := labels.Set{}
		if from != "" {
			source[v1alpha1.TenantLabel] = from
		}
		assert.Equal(t, admitted, slices.ContainsFunc(isolation.Spec.Ingress[0].From, func(peer networkingv1.NetworkPolicyPeer) bool {
			selector, err := metav1.LabelSelectorAsSelector(peer.NamespaceSelector)
			return err == nil && selector.Matches(source)
		}), "from tenant %q", from)
	}

	account, err := kube.CoreV1().ServiceAccounts(name).Get(t.Context(), "default", get)
	require.NoError(t, err)
	settings, err := kube.CoreV1().ConfigMaps(name).Get(t.Context(), "settings", get)
	require.NoError(t, err)
	bindings, err := kube.RbacV1().RoleBindings(name).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.Len(t, bindings.Items, 2)
	for _, binding := range bindings.Items {
		for _, earlier := range []metav1.Object{isolation, account, settings} {
			order, err := resourceversion.CompareResourceVersion(earlier.GetResourceVersion(), binding.ResourceVersion)
			require.NoError(t, err)
			assert.Negative(t, order, "%s came after %s", earlier.GetName(), binding.Name)
		}
	}
	assert.True(t, viewer.Can(t, "list", "pods", name))
	assert.False(t, viewer.Can(t, "create", "pods", name))
	assert.False(t, team.Owner.Can(t, "patch", "namespaces", name))
}

func TestCreateSucceedsWhileTheClusterFailsAndTheControllerFinishes(t *testing.T) {
	t.Parallel()
	// It accepts connections and never answers.
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, silent.Close()) })
	team := harness.NewTeam(t)
	webhook := fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: slow.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 7
  clientConfig: {url: "https://%[2]s"}
  objectSelector: {matchLabels: {%[3]s: %[1]s}}
  rules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [networkpolicies], operations: [CREATE]}]
`, team.Name, silent.Addr(), v1alpha1.TenantLabel)
	harness.Admin().MustKubectl(t, webhook, "apply", "-f", "-")

	var workspace *v1alpha1.Workspace
	harness.Eventually(t, func(c *assert.CollectT) {
		workspace, err = team.Owner.Workspaces().Create(t.Context(), team.Draft(harness.Name("w")), create)
		require.NoError(c, err)
		assert.Equal(c, metav1.ConditionFalse, harness.Condition(workspace.Status.Conditions, "Ready").Status)
	})
	ready := harness.Condition(workspace.Status.Conditions, "Ready")
	assert.Equal(t, "ClusterError", ready.Reason)
	assert.Contains(t, ready.Message, `NetworkPolicy "tenantry-isolation"`)
	assert.False(t, team.Owner.Can(t, "list", "pods", workspace.Name), "access came before the guards")

	harness.Admin().MustKubectl(t, webhook, "delete", "-f", "-")
	harness.WaitForReason(t, workspace.Name, "Ready")
	assert.True(t, team.Owner.Can(t, "list", "pods", workspace.Name))
}

func TestDriftIsRepairedWithoutNewEvents(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t)
	name := team.Workspace(t, "web")
	admin := harness.Admin()
	read := func(kind, path string) string {
		output, _ := admin.Kubectl(t, "", "get", "-n", name, kind, "-o", "jsonpath="+path)
		return output
	}
	for _, drift := range []struct{ object, path, patch string }{
		{"namespace/" + name, "{.metadata.labels}", `{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"privileged"}}}`},
		{"networkpolicy/tenantry-isolation", "{.spec}", `{"spec":{"ingress":[{}]}}`},
		{"networkpolicy/tenantry-isolation", "{.spec}", `{"spec":{"podSelector":{"matchLabels":{"no":"pod"}}}}`},
		{"networkpolicy/tenantry-isolation", "{.metadata.labels}", `{"metadata":{"labels":null}}`},
		{"networkpolicy/tenantry-isolation", "{.spec}", ""},
		{"rolebinding/tenantry-admin", "{.subjects}", `{"subjects":[{"kind":"User","name":"intruder"}]}`},
		{"rolebinding/tenantry-admin", "{.subjects}", ""},
	} {
		before := read(drift.object, drift.path)
		if drift.patch == "" {
			admin.MustKubectl(t, "", "delete", "-n", name, drift.object, "--wait=false")
		} else {
			admin.MustKubectl(t, "", "patch", "-n", name, drift.object, "--type=merge", "-p", drift.patch)
		}
		harness.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, before, read(drift.object, drift.path), drift.patch) })
	}
	harness.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, []string{"Ready"}, eventReasons(c, name)) })
}

func TestBindingsFollowTheMembers(t *testing.T) {
	t.Parallel()
	team, person := harness.NewTeam(t), harness.Person("dev")
	name := team.Workspace(t, "web")
	setRole := func(members ...v1alpha1.Member) {
		require.NoError(t, harness.Edit(t.Context(), team.Owner.Tenants(), team.Name, func(tenant *v1alpha1.Tenant) {
			tenant.Spec.Members = append([]v1alpha1.Member{team.Owner.Member("owner")}, members...)
		}))
	}
	setRole(person.Member("edit"))
	waitAccess(t, person, "create", name, true)
	setRole(person.Member("view"))
	waitAccess(t, person, "create", name, false)
	waitAccess(t, person, "list", name, true)
	setRole()
	waitAccess(t, person, "list", name, false)
}

func TestNamespaceRemovedBehindItsBackIsRecreated(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t)
	name := team.Workspace(t, "web")
	first := getNamespace(t, name).UID
	require.NoError(t, harness.Admin().Kube.CoreV1().Namespaces().Delete(t.Context(), name, remove))
	harness.WaitForReason(t, name, "NamespaceTerminating")

	workspace := harness.WaitForReason(t, name, "Ready")
	assert.NotEqual(t, first, getNamespace(t, name).UID)
	assert.Contains(t, harness.Condition(workspace.Status.Conditions, "NamespaceRecreated").Message, "created again")
	assert.True(t, team.Owner.Can(t, "create", "pods", name))
	harness.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, eventReasons(c, name), "NamespaceRecreated") })
}

func TestDefaultWorkspaceIsCreatedOnce(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, func(spec *v1alpha1.TenantSpec) { spec.DefaultWorkspace = true })
	harness.WaitForReason(t, team.Name, "Ready")
	require.NoError(t, team.Owner.Workspaces().Delete(t.Context(), team.Name, remove))
	waitWorkspaceGone(t, team.Name)
	team.Change(t, func(spec *v1alpha1.TenantSpec) { spec.DisplayName = "again" })
	assert.Empty(t, visibleWorkspaces(t, team.Owner))
}

func TestWorkspaceAppliedBeforeItsTenantWaits(t *testing.T) {
	t.Parallel()
	admin, tenant := harness.Admin(), harness.Name("t")
	admin.MustKubectl(t, manifest("Workspace", tenant+"-web", "{tenant: "+tenant+"}"), "apply", "-f", "-")
	harness.WaitForReason(t, tenant+"-web", "TenantNotFound")
	assert.True(t, apierrors.IsNotFound(errOf(admin.Kube.CoreV1().Namespaces().Get(t.Context(), tenant+"-web", get))))
	admin.MustKubectl(t, manifest("Tenant", tenant, "{}"), "apply", "-f", "-")
	harness.WaitForReason(t, tenant+"-web", "Ready")
}

func TestRestartWritesNothingToAnUnchangedCluster(t *testing.T) {
	team := harness.NewTeam(t, func(spec *v1alpha1.TenantSpec) {
		spec.Resources = harness.Resources(t, `{apiVersion: v1, kind: LimitRange, metadata: {name: limits}, spec: {limits: [{type: Container, default: {cpu: 1000m, memory: 0.5Gi}}]}}`)
	})
	name := team.Workspace(t, "web")
	writes := func() (count int) {
		events, err := harness.Plane().Writes(localcluster.ServerUser)
		require.NoError(t, err)
		for _, event := range events {
			if ref := event.ObjectRef; ref != nil && (ref.Namespace == name || ref.Name == name) {
				count++
			}
		}
		return count
	}
	harness.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, []string{"Ready"}, eventReasons(c, name)) })
	before := writes()
	require.Positive(t, before)

	require.NoError(t, harness.Server().Stop())
	require.NoError(t, harness.Server().Start(t.Context()))
	// The rollout shows that the new process has looked at the workspace.
	team.Change(t, func(spec *v1alpha1.TenantSpec) { spec.DisplayName = "restarted" })
	assert.Equal(t, before, writes())
}
