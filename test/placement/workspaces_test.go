package placement

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"sigs.k8s.io/yaml"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func withSite(t *testing.T, region string) func(*v1alpha1.TenantSpec) {
	return func(spec *v1alpha1.TenantSpec) {
		spec.Resources = harness.Resources(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: site}, data: {region: `+region+`}}`)
	}
}

func waitRegion(t *testing.T, cluster *harness.Identity, namespace, region string) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		site, err := cluster.Kube.CoreV1().ConfigMaps(namespace).Get(t.Context(), "site", get)
		require.NoError(c, err)
		assert.Equal(c, region, site.Data["region"])
	})
}

func exampleIsPlacedWithItsOverride(t *testing.T) {
	admin := harness.Admin()
	admin.MustKubectl(t, "", "apply", "--server-side", "-f", harness.Path("artifacts/examples/placement"))
	admin.MustKubectl(t, "", "wait", "--for=condition=Placed", "--timeout=90s", "workspace/shop-web")
	waitRegion(t, edge1.admin, "shop-web", "north")
	waitRegion(t, admin, "shop-web", "central")
	assert.Contains(t, harness.As("alice@example.com").MustKubectl(t, "", "get", "workspaces", "-o", "wide"), "edge-1=Ready")
	assert.Regexp(t, `edge-1\s+v1\.\d+\.\d+\S*\s+True`, admin.MustKubectl(t, "", "get", "memberclusters"))
}

func membersGetTheHostsContentsGuardsFirst(t *testing.T) {
	viewer := harness.Person("viewer")
	team := harness.NewTeam(t, bothAllowed, withSite(t, "central"), total(pods(10)), harness.With(viewer.Member(v1alpha1.RoleView),
		v1alpha1.Member{Kind: v1alpha1.ServiceAccountKind, Namespace: "ci", Name: "deployer", Role: v1alpha1.RoleEdit},
	), func(spec *v1alpha1.TenantSpec) { spec.Policy.NodeSelector = map[string]string{"pool": "shop"} })
	name := placed(t, team, "web", on(edge1.name, edge2.name), limited(pods(2)))
	hostOnly := team.Workspace(t, "plain")
	assert.Empty(t, getWorkspace(t, hostOnly).Status.Clusters)

	for _, m := range []*member{edge1, edge2} {
		owner := m.as(t, team.Owner)
		waitRegion(t, owner, name, "central")
		assert.Nil(t, m.namespace(t, hostOnly))
		assert.True(t, m.as(t, viewer).Can(t, "list", "pods", name))
		assert.False(t, m.as(t, viewer).Can(t, "create", "pods", name))
		_, err := m.admin.Kube.RbacV1().RoleBindings(name).Get(t.Context(), "tenantry-edit", get)
		assert.True(t, apierrors.IsNotFound(err), "the member's namespace ci is not the host's: %v", err)

		assert.ErrorContains(t, createPod(t, owner, name), "nodeSelector must have pool=shop")
		pod := harness.Pod("selected")
		pod.Spec.NodeSelector, pod.Spec.HostNetwork = map[string]string{"pool": "shop"}, true
		_, err = owner.Kube.CoreV1().Pods(name).Create(t.Context(), pod, create)
		assert.ErrorContains(t, err, "PodSecurity")
		pod.Spec.HostNetwork = false
		_, err = owner.Kube.CoreV1().Pods(name).Create(t.Context(), pod, create)
		assert.NoError(t, err)

		// The member's own controller may be the first to put the quota into force.
		writes, err := m.plane.Writes("system:serviceaccount:kube-system:resourcequota-controller")
		require.NoError(t, err)
		writes = append(writes, m.writes(t)...)
		slices.SortFunc(writes, func(a, b auditv1.Event) int {
			return a.RequestReceivedTimestamp.Compare(b.RequestReceivedTimestamp.Time)
		})
		var order []string
		for _, write := range writes {
			if write.ObjectRef != nil && write.ObjectRef.Namespace == name {
				order = append(order, write.ObjectRef.Resource+"/"+write.ObjectRef.Subresource)
			}
		}
		require.Contains(t, order, "rolebindings/")
		assert.Subset(t, order[:slices.Index(order, "rolebindings/")], []string{"networkpolicies/", "resourcequotas/", "resourcequotas/status", "configmaps/"})
	}

	require.NoError(t, edge1.admin.Kube.CoreV1().ConfigMaps(name).Delete(t.Context(), "site", remove))
	waitRegion(t, edge1.admin, name, "central")
	team.Change(t, withSite(t, "south"))
	waitRegion(t, edge2.admin, name, "south")
}

func onlyOwnersPlaceAndOnlyOnAllowedClusters(t *testing.T) {
	creator := harness.Person("creator")
	team := harness.NewTeam(t, harness.With(creator.Member(v1alpha1.RoleCreator)), func(spec *v1alpha1.TenantSpec) {
		spec.AllowedClusters = []string{edge1.name, "unregistered"}
	})
	name := creator.MustCreate(t, team.Draft("web"))
	assert.ErrorContains(t, edit(t, creator, name, on(edge1.name)), "only an owner")
	assert.ErrorContains(t, edit(t, team.Owner, name, on(edge2.name)), "allows only the clusters")
	require.NoError(t, edit(t, team.Owner, name, on(edge1.name, "unregistered")))
	waitRow(t, name, "unregistered", "ClusterNotFound")
	waitRow(t, name, edge1.name, "Ready")
	edge1.waitAccess(t, creator, name, true)

	team.Change(t, func(spec *v1alpha1.TenantSpec) { spec.AllowedClusters = nil })
	waitRow(t, name, edge1.name, "Kept")
	waitRow(t, name, "unregistered", "")
	waitPlaced(t, name, "ClusterNotAllowed")
	edge1.waitAccess(t, creator, name, false)
	assert.NoError(t, edit(t, team.Owner, name, func(spec *v1alpha1.WorkspaceSpec) {
		spec.Members = []v1alpha1.Member{{Kind: v1alpha1.GroupKind, Name: "qa", Role: v1alpha1.RoleView}}
	}), "a tightened rule must not block an unrelated change")
}

func selectorFollowsLabelsAndAListWins(t *testing.T) {
	admin, team := harness.Admin(), harness.NewTeam(t, bothAllowed, withSite(t, "central"))
	name := team.Workspace(t, "web", on(), func(spec *v1alpha1.WorkspaceSpec) {
		spec.Placement.ClusterSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"zone": "north"}}
	})
	waitPlaced(t, name, "NoClusterMatches")
	admin.MustKubectl(t, "", "label", "membercluster", edge1.name, "zone=north")
	waitPlaced(t, name, "Ready")
	_, err := edge1.as(t, team.Owner).Kube.CoreV1().ConfigMaps(name).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: named("data")}, create)
	require.NoError(t, err)

	admin.MustKubectl(t, "", "label", "--overwrite", "membercluster", edge1.name, "zone=south")
	assert.Contains(t, waitRow(t, name, edge1.name, "Kept").Message, "data are kept")
	edge1.waitAccess(t, team.Owner, name, false)
	waitRegion(t, edge1.admin, name, "central")

	admin.MustKubectl(t, "", "label", "--overwrite", "membercluster", edge1.name, "zone=north")
	waitRow(t, name, edge1.name, "Ready")
	_, err = edge1.as(t, team.Owner).Kube.CoreV1().ConfigMaps(name).Get(t.Context(), "data", get)
	require.NoError(t, err)

	require.NoError(t, edit(t, team.Owner, name, on(edge2.name)))
	workspace := waitPlaced(t, name, "Ready")
	assert.Equal(t, "Kept", rowOf(workspace, edge1.name).Reason)
	assert.Equal(t, "Ready", rowOf(workspace, edge2.name).Reason)
}

func overridesAreCheckedWhenWritten(t *testing.T) {
	team := harness.NewTeam(t, bothAllowed, withSite(t, "central"))
	name := placed(t, team, "web", on(edge1.name, edge2.name))
	override := func(object, patch string) func(*v1alpha1.WorkspaceSpec) {
		return func(spec *v1alpha1.WorkspaceSpec) {
			require.NoError(t, yaml.Unmarshal([]byte(`[{cluster: edge-1, `+object+`, patch: [`+patch+`]}]`), &spec.Placement.Overrides))
		}
	}
	const site, north = "kind: ConfigMap, name: site", "{op: replace, path: /data/region, value: north}"
	for _, bad := range []struct{ object, patch, refusal string }{
		{site, "{op: add, path: /metadata/namespace, value: kube-system}", "cannot change an object's"},
		{site, "{op: replace, path: /metadata, value: {name: site, namespace: kube-system}}", "cannot change an object's"},
		{site, "{op: copy, from: /data/region, path: /metadata/name}", "cannot change an object's"},
		{site, "{op: remove, path: /data/absent}", "does not fit"},
		{site, "{op: add, path: /datum, value: {}}", "unknown field"},
		{site, "{op: add, path: /metadata/labels, value: {tenancy.tenantry.dev/tenant: other}}", "set by Tenantry"},
		{site, "{op: merge, path: /data}", "Unsupported value"},
		{"kind: ConfigMap, name: absent", north, "neither the tenant nor a template"},
		{"kind: NetworkPolicy, name: tenantry-isolation", "{op: remove, path: /spec/policyTypes}", "cannot be overridden"},
	} {
		err := edit(t, harness.Admin(), name, override(bad.object, bad.patch))
		assert.True(t, apierrors.IsInvalid(err), "%s: %v", bad.patch, err)
		assert.ErrorContains(t, err, bad.refusal)
		assert.ErrorContains(t, err, "spec.placement.overrides[0]")
	}
	assert.ErrorContains(t, edit(t, team.Owner, name, override(site, north)), "only a platform admin")
	require.NoError(t, edit(t, harness.Admin(), name, override(site, north)))
	waitPlaced(t, name, "Ready")
	waitRegion(t, edge1.admin, name, "north")
	waitRegion(t, edge2.admin, name, "central")

	team.Change(t, func(spec *v1alpha1.TenantSpec) {
		spec.Resources = harness.Resources(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: site}}`)
	})
	waitRow(t, name, edge1.name, "InvalidOverride")
	waitRegion(t, edge2.admin, name, "")
	waitRegion(t, edge1.admin, name, "north")
}

func existingNamespaceNeedsAdopt(t *testing.T) {
	team := harness.NewTeam(t, bothAllowed)
	adopted, refused := team.Name+"-adopted", team.Name+"-refused"
	for _, name := range []string{adopted, refused} {
		_, err := edge1.admin.Kube.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: named(name)}, create)
		require.NoError(t, err)
	}
	before := edge1.namespace(t, refused)
	for _, suffix := range []string{"adopted", "refused"} {
		waitRow(t, team.Workspace(t, suffix, on(edge1.name)), edge1.name, "NamespaceConflict")
	}
	assert.False(t, edge1.as(t, team.Owner).Can(t, "list", "pods", adopted))

	require.NoError(t, edit(t, harness.Admin(), adopted, func(spec *v1alpha1.WorkspaceSpec) { spec.Adopt = true }))
	waitPlaced(t, adopted, "Ready")
	assert.True(t, edge1.as(t, team.Owner).Can(t, "list", "pods", adopted))
	assert.ErrorContains(t, edit(t, team.Owner, adopted, on(edge1.name, edge2.name)), "spec.adopt")
	assert.NoError(t, edit(t, team.Owner, adopted, on()))

	require.NoError(t, team.Owner.Workspaces().Delete(t.Context(), refused, remove))
	waitNotFound(t, harness.Admin().Workspaces().Get, refused)
	assert.Equal(t, before, edge1.namespace(t, refused))
}

func namespaceThatOthersTrustNeedsAdopt(t *testing.T) {
	team := harness.NewTeam(t, bothAllowed)
	_, err := edge1.admin.Kube.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: named(team.Name), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: team.Name + "-agent", Name: "agent"}},
	}, create)
	require.NoError(t, err)
	placed(t, team, "web", on(edge1.name))
	name := team.Workspace(t, "agent", on(edge1.name))
	waitRow(t, name, edge1.name, "NamespaceTrusted")
	assert.Nil(t, edge1.namespace(t, name))
	require.NoError(t, edit(t, harness.Admin(), name, func(spec *v1alpha1.WorkspaceSpec) { spec.Adopt = true }))
	waitPlaced(t, name, "Ready")
}

func deletingTheWorkspaceWaitsForEachCluster(t *testing.T) {
	team := harness.NewTeam(t, bothAllowed)
	name := placed(t, team, "web", on(edge1.name, edge2.name))
	require.NoError(t, edit(t, team.Owner, name, on(edge1.name)))
	waitRow(t, name, edge2.name, "Kept")
	configMaps := edge1.as(t, team.Owner).Kube.CoreV1().ConfigMaps(name)
	_, err := configMaps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "stuck", Finalizers: []string{"example.com/hold"}}}, create)
	require.NoError(t, err)

	require.NoError(t, team.Owner.Workspaces().Delete(t.Context(), name, remove))
	waitNotFound(t, edge2.admin.Kube.CoreV1().Namespaces().Get, name)
	waitNotFound(t, harness.Admin().Kube.CoreV1().Namespaces().Get, name)
	harness.Eventually(t, func(c *assert.CollectT) {
		workspace := getWorkspace(c, name)
		waiting := harness.Condition(workspace.Status.Conditions, v1alpha1.ConditionReady).Message
		assert.Contains(c, waiting, `cluster "edge-1"`)
		assert.NotContains(c, waiting, "edge-2")
		assert.Contains(c, rowOf(workspace, edge1.name).Message, "example.com/hold")
	})
	require.NoError(t, harness.Edit(t.Context(), configMaps, "stuck", func(stuck *corev1.ConfigMap) { stuck.Finalizers = nil }))
	waitNotFound(t, harness.Admin().Workspaces().Get, name)
	assert.Nil(t, edge1.namespace(t, name))
}

func retainKeepsTheMembersNamespace(t *testing.T) {
	team := harness.NewTeam(t, bothAllowed, withSite(t, "central"))
	name := placed(t, team, "web", on(edge1.name))
	harness.Admin().MustKubectl(t, "", "delete", "workspace", name, "--cascade=orphan")
	edge1.waitAccess(t, team.Owner, name, false)
	assert.Nil(t, edge1.namespace(t, name).DeletionTimestamp)
	waitRegion(t, edge1.admin, name, "central")
}
