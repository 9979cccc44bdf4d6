package identity

import (
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/projects"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/roles"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/trusts"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/users"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func TestTheKeystoneExampleLetsItsUserListWorkspaces(t *testing.T) {
	t.Parallel()
	useKeystone(t)
	harness.Admin().MustKubectl(t, "", "apply", "-f", harness.Path("artifacts/examples/identity/keystone.yaml"))
	t.Cleanup(func() { deleteTenant(t, "lab") })
	alice := &person{name: "alice", password: harness.Name("password")}
	setSecret(t, "lab-alice", map[string][]byte{"password": []byte(alice.password)})

	project := projectOf(t, "lab")
	assert.Equal(t, projectsNamed(t, "lab")[0].ID, project)
	token := alice.token(t, project)
	user := signedIn(t, token)
	assert.Equal(t, "keystone:Default:alice", user.Username)
	assert.Equal(t, []string{"keystone:project:" + project}, user.Groups)

	client := bearer(t, token)
	assert.Equal(t, "workspace.tenancy.tenantry.dev/lab\n", client.MustKubectl(t, "", "get", "workspaces", "-o=name"))
	harness.Eventually(t, func(c *assert.CollectT) { assert.True(c, client.Can(c, "create", "secrets", "lab")) })
	assertKeptSecret(t, token, alice.password, cloud.AdminPassword)
}

func TestOnlyALiveProjectTokenOfTheUserItselfSignsIn(t *testing.T) {
	t.Parallel()
	useKeystone(t)
	ctx, project := t.Context(), createProject(t, harness.Name("p"))
	ann, service := newPerson(t), newPerson(t)
	annID, serviceID := ann.createByHand(t, project.ID), service.createByHand(t, project.ID)
	good, scope := ann.token(t, project.ID), &gophercloud.AuthScope{ProjectID: project.ID}

	unscoped, err := cloud.Token(ctx, ann.name, ann.password, nil)
	require.NoError(t, err)
	assertRefused(t, unscoped, "not scoped to a project")
	system, err := cloud.Token(ctx, "admin", cloud.AdminPassword, &gophercloud.AuthScope{System: true})
	require.NoError(t, err)
	assertRefused(t, system, "not scoped to a project")
	assertRefused(t, good[:60]+strings.Repeat("A", len(good)-60), "Keystone refused")

	trust, err := trusts.Create(ctx, cloud.Client(good), trusts.CreateOpts{
		TrustorUserID: annID, TrusteeUserID: serviceID, ProjectID: project.ID, Impersonation: true, Roles: []trusts.Role{{Name: "member"}},
	}).Extract()
	require.NoError(t, err)
	delegated, err := cloud.Token(ctx, service.name, service.password, &gophercloud.AuthScope{TrustID: trust.ID})
	require.NoError(t, err)
	assertRefused(t, delegated, "delegated")

	hurried := cloud.Client("")
	hurried.MoreHeaders = map[string]string{"X-Token-Seconds": "1"}
	brief, err := tokens.Create(ctx, hurried, &gophercloud.AuthOptions{UserID: annID, Password: ann.password, Scope: scope}).ExtractTokenID()
	require.NoError(t, err)
	harness.Eventually(t, func(c *assert.CollectT) { assertRefused(c, brief, "Keystone refused") })

	assert.Equal(t, ann.username(), signedIn(t, good).Username)
	require.NoError(t, tokens.Revoke(ctx, cloud.admin, good).Err)
	assertRefused(t, good, "Keystone refused")
}

func TestAChangedSecretRotatesThePasswordAndDriftIsRepaired(t *testing.T) {
	t.Parallel()
	useKeystone(t)
	ctx, ann := t.Context(), newPerson(t)
	team := keystoneTeam(t, ann.as(v1alpha1.RoleView))
	project := projectOf(t, team.Name)
	oldToken, oldPassword, id := ann.token(t, project), ann.password, usersNamed(t, ann.name)[0].ID

	ann.changeSecret(t)
	ann.token(t, project)
	assertRefused(t, oldToken, "Keystone refused")
	_, err := cloud.Token(ctx, ann.name, oldPassword, nil)
	assert.ErrorContains(t, err, "401")

	require.NoError(t, roles.Unassign(ctx, cloud.admin, memberRole(t), roles.UnassignOpts{UserID: id, ProjectID: project}).Err)
	require.NoError(t, users.Update(ctx, cloud.admin, id, users.UpdateOpts{Name: harness.Name("renamed"), Enabled: new(false), Password: "other"}).Err)
	require.NoError(t, projects.Update(ctx, cloud.admin, project, projects.UpdateOpts{Name: harness.Name("renamed"), Enabled: new(false)}).Err)
	assert.Equal(t, id, signedIn(t, ann.token(t, project)).UID)
	assert.Equal(t, project, projectsNamed(t, team.Name)[0].ID)

	require.NoError(t, users.Delete(ctx, cloud.admin, id).Err)
	require.NoError(t, projects.Delete(ctx, cloud.admin, project).Err)
	harness.Eventually(t, func(c *assert.CollectT) {
		tenant, err := harness.Admin().Tenants().Get(ctx, team.Name, metav1.GetOptions{})
		require.NoError(c, err)
		require.NotEqual(c, project, tenant.Status.Keystone.ProjectID)
	})
	assert.NotEqual(t, id, signedIn(t, ann.token(t, projectOf(t, team.Name))).UID)
}

func TestDroppingAUserOrTheTenantRemovesWhatTenantryCreated(t *testing.T) {
	t.Parallel()
	useKeystone(t)
	ann, bob := newPerson(t), newPerson(t)
	team := keystoneTeam(t, ann.as(v1alpha1.RoleOwner), bob.as(v1alpha1.RoleCreator))
	project := projectOf(t, team.Name)
	client := bearer(t, bob.token(t, project))
	name := client.MustCreate(t, team.Draft("web"))

	team.Change(t, withKeystone("", ann.as(v1alpha1.RoleOwner)))
	assert.Len(t, waitForKeystone(t, team.Name, "Ready").Status.Keystone.Users, 1)
	assert.Empty(t, usersNamed(t, bob.name))
	assert.Len(t, usersNamed(t, ann.name), 1)
	harness.Eventually(t, func(c *assert.CollectT) { assert.False(c, harness.As(bob.username()).Can(c, "get", "secrets", name)) })

	team.Change(t, func(spec *v1alpha1.TenantSpec) { spec.Keystone = nil })
	harness.Eventually(t, func(c *assert.CollectT) {
		tenant, err := harness.Admin().Tenants().Get(t.Context(), team.Name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.Empty(c, harness.Condition(tenant.Status.Conditions, v1alpha1.ConditionKeystoneReady))
	})
	assert.Empty(t, usersNamed(t, ann.name))
	assert.Len(t, projectsNamed(t, team.Name), 1, "only deleting the tenant deletes its project")

	team.Change(t, withKeystone("", bob.as(v1alpha1.RoleView)))
	assert.Equal(t, project, projectOf(t, team.Name))
	deleteTenant(t, team.Name)
	assert.Empty(t, usersNamed(t, bob.name))
	assert.Empty(t, projectsNamed(t, team.Name))
}

func TestWhatExistedBeforeIsNeverChangedDeletedOrGivenARole(t *testing.T) {
	t.Parallel()
	useKeystone(t)
	ann := newPerson(t)
	clash := ann.as(v1alpha1.RoleOwner)
	clash.Name = "admin"
	team := harness.NewTeam(t)
	t.Cleanup(func() { deleteTenant(t, team.Name) })
	theirs := createProject(t, team.Name)
	adminBefore, projectBefore := usersNamed(t, "admin"), projectsNamed(t, team.Name)

	team.Change(t, withKeystone("", ann.as(v1alpha1.RoleView)))
	waitForKeystone(t, team.Name, "NameTaken")
	team.Change(t, withKeystone("0123", ann.as(v1alpha1.RoleView)))
	waitForKeystone(t, team.Name, "ProjectNotFound")
	assert.Empty(t, usersNamed(t, ann.name))

	team.Change(t, withKeystone(theirs.ID, clash, ann.as(v1alpha1.RoleView)))
	tenant := waitForKeystone(t, team.Name, "NameTaken")
	assert.Contains(t, harness.Condition(tenant.Status.Conditions, v1alpha1.ConditionKeystoneReady).Message, `user "admin"`)
	assert.Equal(t, theirs.ID, tenant.Status.Keystone.ProjectID)
	_, err := bearer(t, ann.token(t, theirs.ID)).Tenants().Get(t.Context(), team.Name, metav1.GetOptions{})
	require.NoError(t, err)
	adminToken, err := cloud.AdminToken(t.Context())
	require.NoError(t, err)
	_, err = bearer(t, adminToken).Tenants().Get(t.Context(), team.Name, metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err), err)

	rival := keystoneTeam(t, ann.as(v1alpha1.RoleOwner))
	waitForKeystone(t, rival.Name, "NameTaken")
	deleteTenant(t, rival.Name)

	other := createProject(t, harness.Name("p"))
	team.Change(t, withKeystone(other.ID, clash, ann.as(v1alpha1.RoleView)))
	ann.token(t, other.ID)
	_, err = cloud.Token(t.Context(), ann.name, ann.password, &gophercloud.AuthScope{ProjectID: theirs.ID})
	assert.ErrorContains(t, err, "401", "the role moves with projectID")

	deleteTenant(t, team.Name)
	assert.Empty(t, usersNamed(t, ann.name))
	assert.Equal(t, adminBefore, usersNamed(t, "admin"))
	assert.Equal(t, projectBefore, projectsNamed(t, team.Name))
	assert.Len(t, projectsNamed(t, other.Name), 1)
	_, err = cloud.AdminToken(t.Context())
	assert.NoError(t, err)
}

func TestAManagerLosesItsRightsWithItsKeystoneUser(t *testing.T) {
	t.Parallel()
	useKeystone(t)
	project, ann := createProject(t, harness.Name("p")), newPerson(t)
	id := ann.createByHand(t, project.ID)
	team := harness.NewTeam(t, harness.With(v1alpha1.Member{Kind: v1alpha1.GroupKind, Name: "keystone:project:" + project.ID, Role: v1alpha1.RoleCreator}))
	client := bearer(t, ann.token(t, project.ID))
	name := client.MustCreate(t, team.Draft("web"))
	waitForManager(t, name, false)
	_, err := client.Workspaces().Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)

	require.NoError(t, users.Delete(t.Context(), cloud.admin, id).Err)
	ann.createByHand(t, project.ID)
	namesake := bearer(t, ann.token(t, project.ID))
	_, err = namesake.Workspaces().Get(t.Context(), name, metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err), "the namesake signs in only once the rights are gone: %v", err)
	waitForManager(t, name, true)
	waitForManager(t, namesake.MustCreate(t, team.Draft("new")), false)
}

func TestABadKeystoneSpecIsRefusedOrReported(t *testing.T) {
	t.Parallel()
	useKeystone(t)
	ann := newPerson(t)
	missing := ann.as(v1alpha1.RoleView)
	missing.PasswordSecretRef.Key = "other"
	team := keystoneTeam(t, missing)
	waitForKeystone(t, team.Name, "SecretUnusable")
	assert.Empty(t, usersNamed(t, ann.name))

	for cause, change := range map[string]func(*v1alpha1.Keystone){
		"spec.keystone.domain: Forbidden":           func(k *v1alpha1.Keystone) { k.Domain = "Other" },
		"spec.keystone.projectID: Invalid":          func(k *v1alpha1.Keystone) { k.ProjectID = "../users" },
		"spec.keystone.users[0].name: Invalid":      func(k *v1alpha1.Keystone) { k.Users[0].Name = "admin " },
		"spec.keystone.users[0].role: Unsupported":  func(k *v1alpha1.Keystone) { k.Users[0].Role = "member" },
		"spec.keystone.users[0].passwordSecretRef.": func(k *v1alpha1.Keystone) { k.Users[0].PasswordSecretRef.Name = "a/b" },
		"spec.keystone.users[1]: Duplicate": func(k *v1alpha1.Keystone) {
			k.Users = append(k.Users, k.Users[0])
			k.Users[1].Name = strings.ToUpper(ann.name)
		},
	} {
		err := harness.Edit(t.Context(), harness.Admin().Tenants(), team.Name, func(tenant *v1alpha1.Tenant) { change(tenant.Spec.Keystone) })
		assert.True(t, apierrors.IsInvalid(err), "%s: %v", cause, err)
		assert.ErrorContains(t, err, cause)
	}
	useRightKey := func(tenant *v1alpha1.Tenant) { tenant.Spec.Keystone.Users[0] = ann.as(v1alpha1.RoleView) }
	assert.True(t, apierrors.IsForbidden(harness.Edit(t.Context(), team.Owner.Tenants(), team.Name, useRightKey)))
	require.NoError(t, harness.Edit(t.Context(), harness.Admin().Tenants(), team.Name, useRightKey))
	waitForKeystone(t, team.Name, "Ready")

	lost := harness.NewTeam(t, func(spec *v1alpha1.TenantSpec) { spec.Keystone = &v1alpha1.Keystone{Domain: "Nowhere"} })
	waitForKeystone(t, lost.Name, "DomainNotFound")
	deleteTenant(t, lost.Name)
}
