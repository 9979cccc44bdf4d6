package plugin

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func TestDeleteTenantFollowsEachDeletionPolicy(t *testing.T) {
	admin, team := harness.Admin(), harness.NewTeam(t)
	web := team.Workspace(t, "web")
	db := team.Workspace(t, "db", func(spec *v1alpha1.WorkspaceSpec) { spec.DeletionPolicy = v1alpha1.DeletionRefuse })
	addClaim(t, web, "uploads")

	args := []string{"delete", "tenant", team.Name, "--with-workspaces"}
	fails(t, team.Owner, "only a platform admin", append(args, "--yes")...)
	fails(t, admin, "give --with-workspaces", "delete", "tenant", team.Name, "--yes")
	fails(t, admin, "is Refuse", append(args, "--yes")...)
	require.NoError(t, harness.Edit(t.Context(), admin.Workspaces(), db, func(w *v1alpha1.Workspace) { w.Spec.DeletionPolicy = v1alpha1.DeletionRetain }))
	impact := fails(t, admin, "give --yes", args...).stdout
	assertLine(t, impact, "workspace/%s info the namespace is kept, ...", db)
	assertLine(t, impact, "workspace/%s warning the namespace is destroyed, with 0 pods and 1 volume claim\n... claim uploads (3Gi)", web)
	require.Nil(t, getWorkspace(t, web).DeletionTimestamp)

	// A namespace takes long to go, so this starts before the parallel tests and runs beside them.
	var progress strings.Builder
	deletion := command(admin, append(args, "--yes")...)
	deletion.Stderr = &progress
	require.NoError(t, deletion.Start())
	t.Parallel()
	require.NoError(t, deletion.Wait(), &progress)
	assertLine(t, progress.String(), "Waiting for 1 workspace to go, such as %q: ...", web)
	assert.True(t, apierrors.IsNotFound(errOf(admin.Tenants().Get(t.Context(), team.Name, get))))
	assert.True(t, apierrors.IsNotFound(errOf(admin.Kube.CoreV1().Namespaces().Get(t.Context(), web, get))))
	assert.Nil(t, getNamespace(t, db).DeletionTimestamp)
}
