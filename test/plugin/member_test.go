package plugin

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func TestMembersOfATenant(t *testing.T) {
	t.Parallel()
	team, bob := harness.NewTeam(t), harness.Person("bob")
	web := team.Workspace(t, "web")
	succeeds(t, team.Owner, "member", "add", team.Name, bob.Name, "--role", "edit", "--expires", "8h")
	waitAccess(t, bob, "create", web, true)
	fails(t, bob, "forbidden", "member", "add", team.Name, bob.Name, "--role", "owner")

	succeeds(t, team.Owner, "member", "add", team.Name, bob.Name, "--role", "view")
	tenant := decoded[v1alpha1.Tenant](t, succeeds(t, team.Owner, "member", "remove", team.Name, bob.Name, "--role", "edit", "-o", "json"))
	assert.Equal(t, []v1alpha1.Member{team.Owner.Member(v1alpha1.RoleOwner), bob.Member(v1alpha1.RoleView)}, tenant.Spec.Members)
	waitAccess(t, bob, "create", web, false)

	bind(t, team.Owner, web, "favour", user(bob))
	r := succeeds(t, team.Owner, "member", "remove", team.Name, bob.Name)
	assertLine(t, r.stderr, "Warning: ...favour...")
	waitAccess(t, bob, "create", web, true)
	fails(t, team.Owner, "no such member", "member", "remove", team.Name, bob.Name)
	fails(t, team.Owner, "owner", "member", "remove", team.Name, team.Owner.Name)
}

func TestMembersOfAWorkspace(t *testing.T) {
	t.Parallel()
	team, tester := harness.NewTeam(t), harness.Person("tester", "qa")
	web, db := team.Workspace(t, "web"), team.Workspace(t, "db")
	fails(t, team.Owner, "belongs to tenant", "member", "add", "other", "--group", "qa", "--role", "view", "--workspace", web)
	succeeds(t, team.Owner, "member", "add", team.Name, "--group", "qa", "--role", "view", "--workspace", web)
	waitAccess(t, tester, "list", web, true)
	waitAccess(t, tester, "list", db, false)
	succeeds(t, team.Owner, "member", "remove", team.Name, "--group", "qa", "--workspace", web)
	waitAccess(t, tester, "list", web, false)
}

func TestRemoveEverywhereLeavesNoGrant(t *testing.T) {
	t.Parallel()
	bob, guest, carol := harness.Person("bob"), harness.Person("guest"), harness.Person("carol")
	team, other := harness.NewTeam(t, harness.With(bob.Member(v1alpha1.RoleCreator), carol.Member(v1alpha1.RoleAdmin))), harness.NewTeam(t)
	own, web := bob.MustCreate(t, team.Draft("own")), team.Workspace(t, "web", withMember(guest, v1alpha1.RoleEdit))
	managed := team.Workspace(t, "managed", func(spec *v1alpha1.WorkspaceSpec) { spec.Manager = new(guest.Member("").Subject()) })
	elsewhere := other.Workspace(t, "web")
	bind(t, bob, own, "back-door", user(bob))
	bind(t, team.Owner, web, "shared", user(bob), user(carol))
	bind(t, other.Owner, elsewhere, "favour", user(bob))

	args := []string{"member", "remove", team.Name, bob.Name, guest.Name, "--everywhere"}
	fails(t, carol, "is for the tenant's owners", args...)
	fails(t, team.Owner, "you would lose access", "member", "remove", team.Name, team.Owner.Name, "--everywhere")
	r := succeeds(t, team.Owner, args...)
	assertLine(t, r.stdout, "RoleBinding %s/back-door deleted", own)
	assertLine(t, r.stdout, "RoleBinding %s/shared changed", web)
	assert.Empty(t, r.stderr)

	for _, namespace := range []string{own, web, managed} {
		waitAccess(t, bob, "list", namespace, false)
		waitAccess(t, guest, "list", namespace, false)
	}
	waitAccess(t, bob, "list", elsewhere, true)
	shared, err := team.Owner.Kube.RbacV1().RoleBindings(web).Get(t.Context(), "shared", get)
	require.NoError(t, err)
	assert.Equal(t, []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: carol.Name}}, shared.Subjects)
	assert.Contains(t, succeeds(t, team.Owner, args...).stderr, "nothing in tenant")
}

func TestRemoveEverywhereFailsIfAGrantIsLeft(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, func(spec *v1alpha1.TenantSpec) {
		spec.Resources = harness.Resources(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: support},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: User, name: dave}]}`)
	})
	web := team.Workspace(t, "web")
	r := fails(t, team.Owner, "access remains", "member", "remove", team.Name, "dave", "--everywhere")
	assert.Contains(t, r.stderr, web+"/support")
}

func TestCordonAndUncordon(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t)
	web := team.Workspace(t, "web")
	write := func() error {
		return errOf(team.Owner.Kube.CoreV1().Pods(web).Create(t.Context(), harness.Pod(harness.Name("p")), create))
	}
	fails(t, team.Owner, "forbidden", "cordon", team.Name, "--reason", "mine")
	require.NoError(t, write())

	assertLine(t, succeeds(t, harness.Admin(), "cordon", team.Name, "--reason", "unpaid invoice").stdout, "tenant %q cordoned", team.Name)
	harness.Eventually(t, func(c *assert.CollectT) { assert.ErrorContains(c, write(), "unpaid invoice") })
	assertLine(t, succeeds(t, team.Owner, "tree").stdout, "%s owner True cordoned: unpaid invoice", team.Name)

	fails(t, team.Owner, "forbidden", "uncordon", team.Name)
	assert.Nil(t, decoded[v1alpha1.Tenant](t, succeeds(t, harness.Admin(), "uncordon", team.Name, "-o", "json")).Spec.Cordon)
	harness.Eventually(t, func(c *assert.CollectT) { assert.NoError(c, write()) })
}
