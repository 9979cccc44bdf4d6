package faults

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/generated/informers/externalversions"
	"github.com/tenantry/tenantry/pkg/recovery"
	"github.com/tenantry/tenantry/test/harness"
)

// backups are the ways to keep a store. Each returns the function that puts it back.
var backups = map[string]func(t *testing.T) (putBack func()){
	"a snapshot, restored under the running server": func(t *testing.T) func() {
		snapshot := save(t, embedded())
		return func() { restore(t, snapshot, embedded()) }
	},
	"a snapshot, restored after the server ran on an empty store": func(t *testing.T) func() {
		file := filepath.Join(t.TempDir(), "backup")
		_, err := tenantry(t, nil, append([]string{"snapshot", "save", file}, embedded()...)...)
		require.NoError(t, err)
		return func() {
			loseStore(t)
			require.NoError(t, harness.Server().Stop())
			_, err := tenantry(t, nil, append([]string{"snapshot", "restore", file}, embedded()...)...)
			require.NoError(t, err)
			require.NoError(t, harness.Server().Start(t.Context()))
		}
	},
	"a copy of the data directory": func(t *testing.T) func() {
		server, copied := harness.Server(), filepath.Join(t.TempDir(), "copy")
		require.NoError(t, server.Stop())
		require.NoError(t, os.CopyFS(copied, os.DirFS(server.DataDir())))
		require.NoError(t, server.Start(t.Context()))
		return func() {
			require.NoError(t, server.Stop())
			require.NoError(t, os.RemoveAll(server.DataDir()))
			require.NoError(t, os.CopyFS(server.DataDir(), os.DirFS(copied)))
			require.NoError(t, server.Start(t.Context()))
		}
	},
}

func waitHeld(t *testing.T, who *harness.Identity) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		_, err := who.Workspaces().List(t.Context(), list)
		require.True(c, apierrors.IsServiceUnavailable(err), "%v", err)
		require.ErrorContains(c, err, "old backup")
		assert.NotEmpty(c, markData(c)[recovery.HoldEntry])
	})
}

// confirm runs the very command that the hold names.
func confirm(t *testing.T) {
	t.Helper()
	_, command, found := strings.Cut(markData(t)[recovery.HoldEntry], "kubectl ")
	require.True(t, found)
	harness.Admin().MustKubectl(t, "", strings.Fields(command)...)
	waitGauge(t, "tenantry_recovery_hold", 0)
}

func TestOldBackupChangesNothingUntilAnAdminConfirms(t *testing.T) {
	for name, backUp := range backups {
		t.Run(name, func(t *testing.T) {
			reviveAfter(t)
			admin, revoked := harness.Admin(), harness.Person("revoked")
			team := harness.NewTeam(t, withQuota, harness.With(revoked.Member(v1alpha1.RoleView)))
			witness := watchTenant(t, team.Name)
			kept, deleted := team.Workspace(t, "kept"), team.Workspace(t, "deleted")
			putBack := backUp(t)

			require.NoError(t, team.Owner.Workspaces().Delete(t.Context(), deleted, remove))
			team.Change(t, func(spec *v1alpha1.TenantSpec) {
				spec.Members = spec.Members[:1]
				spec.Resources = harness.Resources(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: newer}}`)
			})
			newer := team.Workspace(t, "newer")
			waitAccess(t, revoked, kept, false)
			log := logFromNow(t, harness.Server())
			putBack()

			waitHeld(t, team.Owner)
			waitGauge(t, "tenantry_recovery_hold", 1)
			waitEvent(t, recovery.ConfigMapName, "RecoveryHold")
			assert.Contains(t, log(), "the store is older than the cluster")
			health, _ := harness.Server().Get(t.Context(), "/healthz")
			assert.Contains(t, health, "[-]recovery failed")
			_, err := team.Owner.Workspaces().Create(t.Context(), team.Draft("refused"), create)
			assert.True(t, apierrors.IsServiceUnavailable(err), "%v", err)

			// These take the old tenant's generation past the cluster's, so that only the hold protects the namespace.
			for _, displayName := range []string{"one", "two", "three"} {
				require.NoError(t, harness.Edit(t.Context(), admin.Tenants(), team.Name, func(tenant *v1alpha1.Tenant) { tenant.Spec.DisplayName = displayName }))
			}
			// An admin's write to a workspace would provision it before the answer.
			require.NoError(t, harness.Edit(t.Context(), admin.Workspaces(), kept, func(workspace *v1alpha1.Workspace) { workspace.Spec.Members = viewer(joiner) }))
			waitEvent(t, newer, "Orphaned")
			_, err = admin.Kube.CoreV1().ConfigMaps(kept).Get(t.Context(), "newer", get)
			require.NoError(t, err, "pruned during the hold")
			assert.False(t, revoked.Can(t, "list", "pods", kept))
			witness.verify(t, kept, newer)

			confirm(t)
			waitAccess(t, revoked, kept, true)
			harness.Eventually(t, func(c *assert.CollectT) {
				_, err := admin.Kube.CoreV1().ConfigMaps(kept).Get(t.Context(), "newer", get)
				assert.True(c, apierrors.IsNotFound(err), "%v", err)
			})
			team.Workspace(t, "allowed")
			assert.Nil(t, getNamespace(t, newer).DeletionTimestamp)
			assert.NotContains(t, markData(t), recovery.HoldEntry)
		})
	}
}

func TestHoldEndsOnlyByAConfirmationOrACurrentSnapshot(t *testing.T) {
	reviveAfter(t)
	server, admin, team := harness.Server(), harness.Admin(), harness.NewTeam(t)
	name := team.Workspace(t, "web", func(spec *v1alpha1.WorkspaceSpec) { spec.Members = viewer(leaver) })
	old := save(t, embedded())
	// This deletes a binding, and so leaves no later generation behind in the namespace.
	require.NoError(t, harness.Edit(t.Context(), team.Owner.Workspaces(), name, func(workspace *v1alpha1.Workspace) { workspace.Spec.Members = nil }))
	current := save(t, embedded())
	require.NoError(t, server.Stop())
	restore(t, old, embedded())
	admin.MustKubectl(t, "", "-n", localcluster.ServerNamespace, "annotate", "configmap", recovery.ConfigMapName, recovery.ConfirmAnnotation+"=true")
	require.NoError(t, server.Start(t.Context()))
	waitHeld(t, team.Owner)

	restore(t, current, embedded())
	waitGauge(t, "tenantry_recovery_hold", 0)
	team.Workspace(t, "allowed")

	restore(t, old, embedded())
	waitHeld(t, team.Owner)
	harness.NewTeam(t)
	require.NoError(t, server.Stop())
	require.NoError(t, admin.Kube.CoreV1().ConfigMaps(localcluster.ServerNamespace).Delete(t.Context(), recovery.ConfigMapName, remove))
	require.NoError(t, server.Start(t.Context()))
	waitHeld(t, team.Owner)
	assert.False(t, harness.As(leaver).Can(t, "list", "pods", name))
	confirm(t)
	waitAccess(t, harness.As(leaver), name, true)
}

// recordedTenant creates a tenant, and waits until the cluster knows that the store has changed.
func recordedTenant(t *testing.T) string {
	t.Helper()
	before, name := markData(t), harness.NewTeam(t).Name
	harness.Eventually(t, func(c *assert.CollectT) { assert.NotEqual(c, before, markData(c)) })
	return name
}

func TestWatchesAndInformersRecoverFromARestore(t *testing.T) {
	for name, backUp := range backups {
		t.Run(name, func(t *testing.T) {
			reviveAfter(t)
			admin, kept := harness.Admin(), recordedTenant(t)
			putBack := backUp(t)
			lost := recordedTenant(t)

			ctx, stop := context.WithCancel(t.Context())
			factory := externalversions.NewSharedInformerFactory(admin.Tenantry, 0)
			defer factory.Shutdown()
			defer stop()
			tenants := factory.Tenancy().V1alpha1().Tenants().Lister()
			factory.Start(ctx.Done())
			factory.WaitForCacheSync(ctx.Done())
			_, err := tenants.Get(lost)
			require.NoError(t, err)
			before, err := admin.Tenants().List(ctx, list)
			require.NoError(t, err)

			putBack()
			waitHeld(t, harness.Person("anyone"))
			confirm(t)
			// With these, revisions that went backwards would have caught up.
			var added string
			for range 10 {
				added = harness.NewTeam(t).Name
			}
			resumed, err := admin.Tenants().Watch(ctx, metav1.ListOptions{ResourceVersion: before.ResourceVersion})
			if err == nil {
				defer resumed.Stop()
				event := <-resumed.ResultChan()
				require.Equal(t, watch.Error, event.Type, "a watch resumed from the lost history")
				err = apierrors.FromObject(event.Object)
			}
			assert.True(t, apierrors.IsResourceExpired(err), "%v", err)

			harness.Eventually(t, func(c *assert.CollectT) {
				cached, err := tenants.List(labels.Everything())
				require.NoError(c, err)
				var names []string
				for _, tenant := range cached {
					names = append(names, tenant.Name)
				}
				assert.Subset(c, names, []string{kept, added})
				assert.NotContains(c, names, lost)
			})
		})
	}
}
