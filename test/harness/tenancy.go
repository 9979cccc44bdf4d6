package harness

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	tenancyclient "github.com/tenantry/tenantry/pkg/generated/clientset/versioned/typed/tenancy/v1alpha1"
)

// Tenants is the identity's client for Tenants.
func (i *Identity) Tenants() tenancyclient.TenantInterface {
	return i.Tenantry.TenancyV1alpha1().Tenants()
}

// Workspaces is the identity's client for Workspaces.
func (i *Identity) Workspaces() tenancyclient.WorkspaceInterface {
	return i.Tenantry.TenancyV1alpha1().Workspaces()
}

// Member names the identity, as a User, with a role.
func (i *Identity) Member(role v1alpha1.Role) v1alpha1.Member {
	return v1alpha1.Member{Kind: v1alpha1.UserKind, Name: i.Name, Role: role}
}

// Can asks the cluster's authorizer whether the identity may use a verb on a core resource in a namespace.
func (i *Identity) Can(t require.TestingT, verb, resource, namespace string) bool {
	review, err := i.Kube.AuthorizationV1().SelfSubjectAccessReviews().Create(context.Background(), &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Resource: resource, Namespace: namespace},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	return review.Status.Allowed
}

// Person returns a new user with no rights.
func Person(name string, groups ...string) *Identity { return As(Name(name)+"@example.com", groups...) }

// Team is a tenant with an owner who has no other rights.
type Team struct {
	Name  string
	Owner *Identity
}

// NewTeam has the admin create a tenant of a new name, after the changes to its spec.
func NewTeam(t testing.TB, changes ...func(*v1alpha1.TenantSpec)) *Team {
	t.Helper()
	team := &Team{Name: Name("t"), Owner: Person("owner")}
	tenant := &v1alpha1.Tenant{ObjectMeta: metav1.ObjectMeta{Name: team.Name}}
	tenant.Spec.Members = []v1alpha1.Member{team.Owner.Member(v1alpha1.RoleOwner)}
	for _, change := range changes {
		change(&tenant.Spec)
	}
	_, err := Admin().Tenants().Create(t.Context(), tenant, metav1.CreateOptions{})
	require.NoError(t, err)
	return team
}

// With adds members to a new tenant.
func With(members ...v1alpha1.Member) func(*v1alpha1.TenantSpec) {
	return func(spec *v1alpha1.TenantSpec) { spec.Members = append(spec.Members, members...) }
}

// Draft returns a workspace of the team that is not created yet. Its name is the team's, a dash and the suffix.
func (team *Team) Draft(suffix string, changes ...func(*v1alpha1.WorkspaceSpec)) *v1alpha1.Workspace {
	workspace := &v1alpha1.Workspace{ObjectMeta: metav1.ObjectMeta{Name: team.Name + "-" + suffix}}
	for _, change := range changes {
		change(&workspace.Spec)
	}
	return workspace
}

// Workspace has the owner create a Draft, and returns its name once it is Ready.
func (team *Team) Workspace(t testing.TB, suffix string, changes ...func(*v1alpha1.WorkspaceSpec)) string {
	t.Helper()
	return team.Owner.MustCreate(t, team.Draft(suffix, changes...))
}

// MustCreate creates a workspace, and returns its name once it is Ready.
func (i *Identity) MustCreate(t testing.TB, workspace *v1alpha1.Workspace) string {
	t.Helper()
	created, err := i.Workspaces().Create(t.Context(), workspace, metav1.CreateOptions{})
	require.NoError(t, err)
	if !meta.IsStatusConditionTrue(created.Status.Conditions, v1alpha1.ConditionReady) {
		WaitForReason(t, created.Name, "Ready")
	}
	return created.Name
}

// WaitForReason returns a workspace once its current spec has a Ready condition with the reason, which is "Ready" when it is.
func WaitForReason(t testing.TB, name, reason string) (workspace *v1alpha1.Workspace) {
	t.Helper()
	Eventually(t, func(c *assert.CollectT) {
		var err error
		workspace, err = Admin().Workspaces().Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		ready := Condition(workspace.Status.Conditions, v1alpha1.ConditionReady)
		assert.Equal(c, reason, ready.Reason, ready.Message)
		assert.Equal(c, workspace.Generation, ready.ObservedGeneration)
	})
	return workspace
}

// Condition returns the condition of a type, or an empty one.
func Condition(conditions []metav1.Condition, conditionType string) metav1.Condition {
	if found := meta.FindStatusCondition(conditions, conditionType); found != nil {
		return *found
	}
	return metav1.Condition{}
}

// Change has the admin change the tenant's spec, and returns once that has reached its workspaces.
func (team *Team) Change(t testing.TB, change func(*v1alpha1.TenantSpec)) {
	t.Helper()
	require.NoError(t, Edit(t.Context(), Admin().Tenants(), team.Name, func(tenant *v1alpha1.Tenant) { change(&tenant.Spec) }))
	Eventually(t, func(c *assert.CollectT) {
		tenant, err := Admin().Tenants().Get(t.Context(), team.Name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.Equal(c, tenant.Generation, tenant.Status.ObservedGeneration)
		assert.NotEqual(c, "RollingOut", Condition(tenant.Status.Conditions, v1alpha1.ConditionReady).Reason)
	})
}

// Editor is the part of any typed client that Edit needs.
type Editor[T runtime.Object] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
	Update(ctx context.Context, obj T, options metav1.UpdateOptions) (T, error)
}

// Edit reads, changes and updates an object, and starts again if someone else wrote it meanwhile.
func Edit[T runtime.Object](ctx context.Context, client Editor[T], name string, change func(T)) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		obj, err := client.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		change(obj)
		_, err = client.Update(ctx, obj, metav1.UpdateOptions{})
		return err
	})
}

// Resources turns YAML documents into items for spec.resources.
func Resources(t testing.TB, manifests ...string) []runtime.RawExtension {
	t.Helper()
	resources := make([]runtime.RawExtension, len(manifests))
	for i, manifest := range manifests {
		var err error
		resources[i].Raw, err = yaml.YAMLToJSON([]byte(manifest))
		require.NoError(t, err)
	}
	return resources
}
