package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func TestDeletingAWorkspaceWaitsForItsNamespaceAndKeepsAccess(t *testing.T) {
	t.Parallel()
	guest := harness.Person("guest")
	team := harness.NewTeam(t)
	name := team.Workspace(t, "web", func(spec *v1alpha1.WorkspaceSpec) { spec.Members = []v1alpha1.Member{guest.Member("view")} })
	configMaps := team.Owner.Kube.CoreV1().ConfigMaps(name)
	_, err := configMaps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "stuck", Finalizers: []string{"example.com/hold"}}}, create)
	require.NoError(t, err)

	require.NoError(t, team.Owner.Workspaces().Delete(t.Context(), name, remove))
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, harness.Condition(getWorkspace(c, name).Status.Conditions, "Ready").Message, "example.com/hold")
	})
	assert.Equal(t, []string{name}, visibleWorkspaces(t, team.Owner))
	assert.True(t, guest.Can(t, "list", "pods", name))
	require.NoError(t, harness.Edit(t.Context(), team.Owner.Workspaces(), name, func(workspace *v1alpha1.Workspace) { workspace.Spec.Members = nil }))
	waitAccess(t, guest, "list", name, false)

	// The tenant may be deleted now, and stays until the workspace is gone.
	require.NoError(t, harness.Admin().Tenants().Delete(t.Context(), team.Name, remove))
	require.NoError(t, harness.Edit(t.Context(), configMaps, "stuck", func(stuck *corev1.ConfigMap) { stuck.Finalizers = nil }))
	waitWorkspaceGone(t, name)
	assert.True(t, apierrors.IsNotFound(errOf(harness.Admin().Kube.CoreV1().Namespaces().Get(t.Context(), name, get))))
	waitGone(t, func() error { return errOf(harness.Admin().Tenants().Get(t.Context(), team.Name, get)) })
}

func TestRetainAndOrphanKeepTheNamespace(t *testing.T) {
	t.Parallel()
	admin := harness.Admin()
	for how, policy := range map[string]v1alpha1.DeletionPolicy{"background": "Retain", "orphan": "Delete"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			team := harness.NewTeam(t)
			name := admin.MustCreate(t, team.Draft("web", func(spec *v1alpha1.WorkspaceSpec) { spec.DeletionPolicy = policy }))
			admin.MustKubectl(t, "", "delete", "workspace", name, "--cascade="+how)

			namespace := getNamespace(t, name)
			assert.Nil(t, namespace.DeletionTimestamp)
			assert.NotContains(t, namespace.Annotations, v1alpha1.WorkspaceUIDAnnotation)
			assert.Equal(t, team.Name, namespace.Labels[v1alpha1.TenantLabel], "other tenants would admit its traffic")
			assert.Equal(t, "networkpolicy.networking.k8s.io/tenantry-isolation\n", admin.MustKubectl(t, "", "get", "-n", name, "networkpolicies,rolebindings", "-o", "name"))

			_, err := team.Owner.Workspaces().Create(t.Context(), team.Draft("web"), create)
			require.ErrorContains(t, err, "already exists")
			admin.MustCreate(t, team.Draft("web", func(spec *v1alpha1.WorkspaceSpec) { spec.Adopt = true }))
			assert.Equal(t, namespace.UID, getNamespace(t, name).UID)
		})
	}
}

func TestRefuseRejectsTheDelete(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t)
	name := team.Workspace(t, "db", func(spec *v1alpha1.WorkspaceSpec) { spec.DeletionPolicy = "Refuse" })
	for _, who := range []*harness.Identity{team.Owner, harness.Admin()} {
		require.ErrorContains(t, who.Workspaces().Delete(t.Context(), name, remove), "deletionPolicy is Refuse")
	}
	team.Owner.MustKubectl(t, manifest("Workspace", name, "{}"), "replace", "-f", "-")
	require.Error(t, team.Owner.Workspaces().Delete(t.Context(), name, remove), "a manifest without the field lifted it")
	team.Owner.MustKubectl(t, manifest("Workspace", name, "{deletionPolicy: Delete}"), "replace", "-f", "-")
	require.NoError(t, team.Owner.Workspaces().Delete(t.Context(), name, remove))
}

func TestTenantWithWorkspacesCannotBeDeleted(t *testing.T) {
	t.Parallel()
	admin, team := harness.Admin(), harness.NewTeam(t)
	name := team.Workspace(t, "web")
	for _, policy := range []metav1.DeletionPropagation{"Background", "Foreground", "Orphan"} {
		require.ErrorContains(t, admin.Tenants().Delete(t.Context(), team.Name, metav1.DeleteOptions{PropagationPolicy: &policy}), name)
	}
	assert.Nil(t, getTenant(t, team.Name).DeletionTimestamp)

	empty := harness.NewTeam(t)
	require.NoError(t, admin.Tenants().Delete(t.Context(), empty.Name, remove))
	assert.True(t, apierrors.IsNotFound(errOf(admin.Tenants().Get(t.Context(), empty.Name, get))))
}

func TestForeignNamespaceIsLeftAloneUnlessAdopted(t *testing.T) {
	t.Parallel()
	admin, team := harness.Admin(), harness.NewTeam(t)
	name := team.Name + "-legacy"
	// Labels alone make no claim.
	foreign, err := admin.Kube.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{v1alpha1.TenantLabel: team.Name, v1alpha1.WorkspaceLabel: name},
	}}, create)
	require.NoError(t, err)
	harness.Eventually(t, func(c *assert.CollectT) {
		_, err := team.Owner.Workspaces().Create(t.Context(), team.Draft("legacy"), metav1.CreateOptions{DryRun: []string{"All"}})
		assert.ErrorContains(c, err, "already exists")
	})

	assert.Contains(t, admin.MustKubectl(t, manifest("Workspace", name, "{deletionPolicy: Delete}"), "apply", "-f", "-"), "left alone")
	harness.WaitForReason(t, name, "NamespaceConflict")
	admin.MustKubectl(t, "", "delete", "workspace", name)
	assert.Equal(t, foreign.ResourceVersion, getNamespace(t, name).ResourceVersion)

	admin.MustKubectl(t, manifest("Workspace", name, "{}"), "apply", "-f", "-")
	assert.False(t, team.Owner.Can(t, "list", "pods", name))
	admin.MustKubectl(t, manifest("Workspace", name, "{adopt: true}"), "apply", "-f", "-")
	assert.Equal(t, v1alpha1.DeletionRetain, harness.WaitForReason(t, name, "Ready").Spec.DeletionPolicy)
	assert.True(t, team.Owner.Can(t, "list", "pods", name))

	for _, reserved := range []string{"default", "kube-system", "kube-new", localcluster.ServerNamespace} {
		_, err := admin.Workspaces().Create(t.Context(), &v1alpha1.Workspace{ObjectMeta: named(reserved), Spec: v1alpha1.WorkspaceSpec{Tenant: team.Name, Adopt: true}}, create)
		assert.True(t, apierrors.IsInvalid(err), "%s: %v", reserved, err)
	}
}
