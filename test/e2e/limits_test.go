package e2e

import (
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func TestMaxWorkspacesIsExact(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, func(spec *v1alpha1.TenantSpec) { spec.MaxWorkspaces = new(int32(4)) })
	taken := team.Workspace(t, "taken")
	// Creates that fail at each stage take no place.
	require.True(t, apierrors.IsAlreadyExists(errOf(team.Owner.Workspaces().Create(t.Context(), team.Draft("taken"), create))))
	require.Error(t, errOf(team.Owner.Workspaces().Create(t.Context(), team.Draft("Bad"), create)))
	require.NoError(t, errOf(team.Owner.Workspaces().Create(t.Context(), team.Draft("dry"), metav1.CreateOptions{DryRun: []string{"All"}})))

	var racers sync.WaitGroup
	for i := range 50 {
		racers.Go(func() {
			if _, err := team.Owner.Workspaces().Create(t.Context(), team.Draft(strconv.Itoa(i)), create); err != nil {
				assert.ErrorContains(t, err, "has 4 of 4 workspaces")
			}
		})
	}
	racers.Wait()
	assert.Len(t, visibleWorkspaces(t, team.Owner), 4)

	require.NoError(t, team.Owner.Workspaces().Delete(t.Context(), taken, remove))
	waitWorkspaceGone(t, taken)
	team.Workspace(t, "successor")
}

func TestWorkspaceNamesNeedTheLongestPrefix(t *testing.T) {
	t.Parallel()
	admin, team := harness.Admin(), harness.NewTeam(t)
	labs := team.Name + "-labs"
	admin.MustKubectl(t, manifest("Tenant", labs, "{}"), "create", "-f", "-")
	try := func(name string) error {
		return errOf(team.Owner.Workspaces().Create(t.Context(), &v1alpha1.Workspace{ObjectMeta: named(name), Spec: v1alpha1.WorkspaceSpec{Tenant: team.Name}}, create))
	}
	free := harness.Name("free")
	require.ErrorContains(t, try(free), fmt.Sprintf(`needs your tenant's prefix; try "%s-%s"`, team.Name, free))
	require.ErrorContains(t, try(team.Name+"x"), "prefix")
	require.ErrorContains(t, try(labs+"-web"), "prefix of another tenant")
	require.NoError(t, try(team.Name))
	require.NoError(t, try(labs+"x"))
	assert.Equal(t, labs, getWorkspace(t, admin.MustCreate(t, team.Draft("labs-web"))).Spec.Tenant)

	team.Change(t, func(spec *v1alpha1.TenantSpec) { spec.AllowAnyWorkspaceName = true })
	require.NoError(t, try(free+"-web"))
	require.ErrorContains(t, try(labs+"-api"), "prefix of another tenant")

	for _, covering := range []string{free, free + "-web", labs + "x"} {
		_, err := admin.Kubectl(t, manifest("Tenant", covering, "{}"), "create", "-f", "-")
		require.ErrorContains(t, err, "covers other tenants' workspaces")
	}
	admin.MustKubectl(t, manifest("Tenant", free+"-we", "{}"), "create", "-f", "-")
}

func TestRacingTenantAndWorkspaceCannotShareAPrefix(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t)
	for i := range 15 {
		var tenantErr, workspaceErr error
		var racers sync.WaitGroup
		racers.Go(func() {
			_, tenantErr = harness.Admin().Tenants().Create(t.Context(), &v1alpha1.Tenant{ObjectMeta: team.Draft(fmt.Sprintf("n%d", i)).ObjectMeta}, create)
		})
		racers.Go(func() {
			_, workspaceErr = team.Owner.Workspaces().Create(t.Context(), team.Draft(fmt.Sprintf("n%d-web", i)), create)
		})
		racers.Wait()
		require.NotEqual(t, tenantErr == nil, workspaceErr == nil, "%v, %v", tenantErr, workspaceErr)
	}
}

func TestNameWhoseServiceAccountsHoldRightsIsRefused(t *testing.T) {
	t.Parallel()
	creator := harness.Person("creator")
	admin, team := harness.Admin(), harness.NewTeam(t, harness.With(creator.Member("creator")))
	account := func(suffix string) v1alpha1.Member {
		return v1alpha1.Member{Kind: "ServiceAccount", Namespace: team.Name + "-" + suffix, Name: "ci", Role: "admin"}
	}
	admin.MustKubectl(t, "", "create", "clusterrolebinding", harness.Name("b"), "--clusterrole=view", "--serviceaccount="+team.Name+"-bound:ci")
	admin.MustKubectl(t, "", "create", "clusterrolebinding", harness.Name("b"), "--clusterrole=view", "--group=system:serviceaccounts:"+team.Name+"-group")
	admin.MustKubectl(t, "", "create", "rolebinding", harness.Name("b"), "-n", "default", "--clusterrole=view", "--user=system:serviceaccount:"+team.Name+"-user:ci")
	harness.NewTeam(t, harness.With(account("member")))
	harness.NewTeam(t).Workspace(t, "web", func(spec *v1alpha1.WorkspaceSpec) { spec.Members = []v1alpha1.Member{account("guest")} })
	team.Change(t, harness.With(account("own")))

	try := func(who *harness.Identity, suffix string) error {
		return errOf(who.Workspaces().Create(t.Context(), team.Draft(suffix), metav1.CreateOptions{DryRun: []string{"All"}}))
	}
	for _, suffix := range []string{"bound", "group", "user", "member", "guest"} {
		harness.Eventually(t, func(c *assert.CollectT) {
			assert.ErrorContains(c, try(team.Owner, suffix), "already hold rights elsewhere", suffix)
		})
		require.NoError(t, try(admin, suffix))
	}
	require.ErrorContains(t, try(creator, "own"), "already hold rights elsewhere")
	require.NoError(t, try(team.Owner, "own"))
	require.NoError(t, try(creator, "plain"))
}

func TestCordonRefusesNewWorkspacesButNotRevocations(t *testing.T) {
	t.Parallel()
	guest, team := harness.Person("guest"), harness.NewTeam(t)
	name := team.Workspace(t, "web", func(spec *v1alpha1.WorkspaceSpec) { spec.Members = []v1alpha1.Member{guest.Member("view")} })
	team.Change(t, func(spec *v1alpha1.TenantSpec) { spec.Cordon = &v1alpha1.Cordon{Reason: "unpaid invoice"} })
	require.ErrorContains(t, errOf(team.Owner.Workspaces().Create(t.Context(), team.Draft("new"), create)), "cordoned: unpaid invoice")
	require.NoError(t, harness.Edit(t.Context(), team.Owner.Workspaces(), name, func(w *v1alpha1.Workspace) { w.Spec.Members = nil }))
	waitAccess(t, guest, "list", name, false)
	team.Change(t, func(spec *v1alpha1.TenantSpec) { spec.Cordon = nil })
	team.Workspace(t, "new")
}
