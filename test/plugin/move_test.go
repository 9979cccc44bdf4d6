package plugin

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

const moveAnnotation = "tenancy.tenantry.dev/moving"

// moving is a workspace with data, a member and a hand-made grant, and the tenants that it moves between.
type moving struct {
	name           string
	from, to       *harness.Team
	member, friend *harness.Identity
	before         *corev1.Namespace
}

func newMoving(t *testing.T, from, to *harness.Team) *moving {
	t.Helper()
	m := &moving{from: from, to: to, member: harness.Person("member"), friend: harness.Person("friend")}
	m.name = from.Workspace(t, "web", withMember(m.member, v1alpha1.RoleEdit))
	addPod(t, from.Owner, m.name, harness.Pod("app"))
	addClaim(t, m.name, "data")
	bind(t, from.Owner, m.name, "favour", user(m.friend), rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: m.name, Name: "default"})
	m.before = getNamespace(t, m.name)
	return m
}

func (m *moving) args(more ...string) []string {
	return append([]string{"move", m.name, "--to", m.to.Name}, more...)
}

func (m *moving) assertIn(t *testing.T, team *harness.Team) {
	t.Helper()
	spec, namespace := getWorkspace(t, m.name).Spec, getNamespace(t, m.name)
	assert.Equal(t, team.Name, spec.Tenant)
	assert.Equal(t, v1alpha1.DeletionDelete, spec.DeletionPolicy)
	assert.False(t, spec.Adopt)
	assert.Equal(t, m.before.UID, namespace.UID)
	assert.Equal(t, team.Name, namespace.Labels[v1alpha1.TenantLabel])
	assert.NotContains(t, namespace.Annotations, moveAnnotation)
	assert.NoError(t, errOf(team.Owner.Kube.CoreV1().Pods(m.name).Get(t.Context(), "app", get)))
	assert.NoError(t, errOf(team.Owner.Kube.CoreV1().PersistentVolumeClaims(m.name).Get(t.Context(), "data", get)))
}

func (m *moving) assertLockedOut(t *testing.T, people ...*harness.Identity) {
	t.Helper()
	for _, who := range people {
		waitAccess(t, who, "list", m.name, false)
	}
}

// holdBindings has the cluster refuse changes to the hand-made binding, until the function is called.
func (m *moving) holdBindings(t *testing.T) (release func()) {
	t.Helper()
	admin := harness.Admin()
	policy := fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], resources: [rolebindings], resourceNames: [favour], operations: [UPDATE, DELETE]}]
  validations: [{expression: "false", message: held by the test}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, m.name)
	change := func(verb string, held bool) {
		admin.MustKubectl(t, policy, verb, "-f", "-")
		harness.Eventually(t, func(c *assert.CollectT) {
			err := admin.Kube.RbacV1().RoleBindings(m.name).Delete(t.Context(), "favour", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
			assert.Equal(c, held, err != nil, err)
		})
	}
	change("create", true)
	return func() { change("delete", false) }
}

func TestMoveKeepsTheDataAndChangesThePeople(t *testing.T) {
	t.Parallel()
	admin, secret := harness.Admin(), harness.Name("login")
	shared := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: secret, Labels: map[string]string{v1alpha1.SharedLabel: "true"}}}
	require.NoError(t, errOf(admin.Kube.CoreV1().Secrets("tenantry-system").Create(t.Context(), shared, create)))
	m := newMoving(t, harness.NewTeam(t, withPodQuota("5"), func(spec *v1alpha1.TenantSpec) {
		spec.Secrets = []string{secret}
		spec.Resources = harness.Resources(t, `{apiVersion: v1, kind: LimitRange, metadata: {name: old}, spec: {limits: []}}`)
	}), harness.NewTeam(t, withPodQuota("1")))

	fails(t, m.from.Owner, "move is for cluster admins", m.args("--yes")...)
	impact := fails(t, admin, "give --yes", m.args()...).stdout
	assertLine(t, impact, `bindings warning RoleBinding "favour" will no longer give edit to: User:%s`, m.friend.Name)
	assertLine(t, impact, "contents warning the old tenant's secrets are deleted, ... %s", secret)
	assertLine(t, impact, "quota info compute: pods would be 1 of 1, with 1 from this namespace")
	assertLine(t, impact, "workspace warning it loses the member User:%s (edit)", m.member.Name)
	m.assertIn(t, m.from)

	succeeds(t, admin, m.args("--yes")...)
	m.assertIn(t, m.to)
	m.assertLockedOut(t, m.from.Owner, m.member, m.friend)
	waitAccess(t, harness.AsServiceAccount(t, m.name, "default"), "list", m.name, true)
	core := m.to.Owner.Kube.CoreV1()
	assert.True(t, apierrors.IsNotFound(errOf(core.Secrets(m.name).Get(t.Context(), secret, get))))
	assert.True(t, apierrors.IsNotFound(errOf(core.LimitRanges(m.name).Get(t.Context(), "old", get))))
	assert.ErrorContains(t, errOf(core.Pods(m.name).Create(t.Context(), harness.Pod("second"), create)), "quota")
	assert.Contains(t, succeeds(t, admin, m.args()...).stderr, "already")
}

func TestMoveGoesOnAfterAFailureAtEachStep(t *testing.T) {
	t.Parallel()
	admin := harness.Admin()
	m := newMoving(t, harness.NewTeam(t), harness.NewTeam(t, func(spec *v1alpha1.TenantSpec) {
		spec.Templates = &v1alpha1.TenantTemplates{Required: []string{"not-there"}}
	}))
	release := m.holdBindings(t)
	setFinalizers := func(change func([]string) []string) {
		require.NoError(t, harness.Edit(t.Context(), admin.Workspaces(), m.name, func(w *v1alpha1.Workspace) { w.Finalizers = change(w.Finalizers) }))
	}

	setFinalizers(func(own []string) []string { return append(own, "example.com/hold") })
	fails(t, admin, "to release the namespace", m.args("--yes", "--timeout", "500ms")...)
	m.assertLockedOut(t, m.to.Owner)
	setFinalizers(func(own []string) []string {
		return slices.DeleteFunc(own, func(name string) bool { return name == "example.com/hold" })
	})

	// While one of the old people has access, none of the new ones gets it.
	assert.Contains(t, fails(t, admin, "held by the test", m.args("--yes")...).stderr, "Run the same command again")
	assert.True(t, apierrors.IsNotFound(errOf(admin.Workspaces().Get(t.Context(), m.name, get))))
	waitAccess(t, m.friend, "list", m.name, true)
	m.assertLockedOut(t, m.from.Owner, m.to.Owner)
	assertLine(t, fails(t, admin, "problem", "doctor").stdout, "problem namespaces the move of %q is unfinished\nfix: kubectl tenantry move ...", m.name)
	fails(t, admin, "is unfinished", "adopt", m.name, "--tenant", m.to.Name, "--yes")
	release()

	fails(t, admin, "not-there", m.args("--yes", "--timeout", "500ms")...)
	m.to.Change(t, func(spec *v1alpha1.TenantSpec) { spec.Templates = nil })

	succeeds(t, admin, m.args("--yes")...)
	m.assertIn(t, m.to)
	m.assertLockedOut(t, m.from.Owner, m.member, m.friend)
}

func TestAnUnfinishedMoveCanBeTakenBack(t *testing.T) {
	t.Parallel()
	m := newMoving(t, harness.NewTeam(t), harness.NewTeam(t))
	m.holdBindings(t)
	fails(t, harness.Admin(), "held by the test", m.args("--yes")...)
	succeeds(t, harness.Admin(), "move", m.name, "--to", m.from.Name, "--yes")
	m.assertIn(t, m.from)
	waitAccess(t, m.member, "list", m.name, true)
}

func TestMoveLeavesNoWayIntoTheOldTenant(t *testing.T) {
	t.Parallel()
	m := newMoving(t, harness.NewTeam(t), harness.NewTeam(t))
	db := m.from.Workspace(t, "db")
	bind(t, m.from.Owner, db, "client", rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: m.name, Name: "default"})
	fails(t, harness.Admin(), "could act in the old one", m.args("--yes")...)
	m.assertIn(t, m.from)

	require.NoError(t, m.from.Owner.Kube.RbacV1().RoleBindings(db).Delete(t.Context(), "client", metav1.DeleteOptions{}))
	succeeds(t, harness.Admin(), m.args("--yes", "--keep-access")...)
	m.assertIn(t, m.to)
	m.assertLockedOut(t, m.from.Owner)
	waitAccess(t, m.member, "list", m.name, true)
	waitAccess(t, m.friend, "list", m.name, true)
}
