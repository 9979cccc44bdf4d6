package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/test/harness"
)

func invalidFields(t *testing.T, err error) []string {
	t.Helper()
	var refusal *apierrors.StatusError
	require.ErrorAs(t, err, &refusal)
	require.EqualValues(t, http.StatusUnprocessableEntity, refusal.ErrStatus.Code, err)
	var fields []string
	for _, cause := range refusal.ErrStatus.Details.Causes {
		fields = append(fields, cause.Field)
	}
	return fields
}

func TestBadInputGetsEveryFieldErrorAtOnce(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t)
	workspaces := team.Owner.Workspaces()
	spoil := func(spec *v1alpha1.WorkspaceSpec) {
		spec.DeletionPolicy, spec.Expires = "Never", &metav1.Time{Time: time.Now().Add(-time.Hour)}
		spec.Members = []v1alpha1.Member{
			{Kind: "Robot", Name: "r", Role: "view"}, {Kind: "ServiceAccount", Name: "ci", Role: "view"},
			{Kind: "User", Name: "u", Role: "boss"}, {Kind: "User", Name: "\x1b[2J", Role: "owner"},
		}
	}
	want := []string{
		"spec.deletionPolicy", "spec.expires", "spec.members[0].kind", "spec.members[1].namespace",
		"spec.members[2].role", "spec.members[3].name", "spec.members[3].role",
	}
	assert.ElementsMatch(t, want, invalidFields(t, errOf(workspaces.Create(t.Context(), team.Draft("bad", spoil), create))))
	assert.Empty(t, visibleWorkspaces(t, team.Owner))
	assert.True(t, apierrors.IsNotFound(errOf(harness.Admin().Kube.CoreV1().Namespaces().Get(t.Context(), team.Name+"-bad", get))))

	name := team.Workspace(t, "good")
	assert.ElementsMatch(t, want, invalidFields(t, harness.Edit(t.Context(), workspaces, name, func(workspace *v1alpha1.Workspace) { spoil(&workspace.Spec) })))
	patch, err := json.Marshal(map[string]v1alpha1.WorkspaceSpec{"spec": team.Draft("good", spoil).Spec})
	require.NoError(t, err)
	assert.ElementsMatch(t, want, invalidFields(t, errOf(workspaces.Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}))))
	assert.Equal(t, []string{"spec.tenant"}, invalidFields(t, errOf(workspaces.Patch(t.Context(), name, types.MergePatchType, []byte(`{"spec":{"tenant":"other"}}`), metav1.PatchOptions{}))))
	assert.EqualValues(t, 1, getWorkspace(t, name).Generation)
}

func TestNamesMustFitANamespaceAndALabel(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t)
	longest := strings.Repeat("x", 63-len(team.Name)-1)
	team.Workspace(t, longest)
	for _, suffix := range []string{"Web", "a.b", "a_b", "", longest + "x"} {
		assert.Contains(t, invalidFields(t, errOf(team.Owner.Workspaces().Create(t.Context(), team.Draft(suffix), create))), "metadata.name", suffix)
		tenant := &v1alpha1.Tenant{ObjectMeta: team.Draft(suffix).ObjectMeta}
		assert.Contains(t, invalidFields(t, errOf(harness.Admin().Tenants().Create(t.Context(), tenant, create))), "metadata.name", suffix)
	}
}

func TestUnusualSubjectsWorkAndRoundTrip(t *testing.T) {
	t.Parallel()
	people := []*harness.Identity{
		harness.As("a+b@example.com"), harness.As("https://issuer.example.com/realm#1234"), harness.As("CN=Jo Doe,OU=R&D,DC=example,DC=com"),
	}
	members := []v1alpha1.Member{{Kind: "Group", Name: "開発チーム", Role: "edit"}}
	for _, person := range people {
		members = append(members, person.Member("edit"))
	}
	team := harness.NewTeam(t, harness.With(members...))
	name := team.Workspace(t, "web")
	assert.Equal(t, members, getTenant(t, team.Name).Spec.Members[1:])
	for _, person := range append(people, harness.Person("dev", "開発チーム")) {
		assert.Contains(t, visibleWorkspaces(t, person), name, person.Name)
		assert.True(t, person.Can(t, "create", "pods", name), person.Name)
	}
}

func TestMembersUpToTheLimitWork(t *testing.T) {
	t.Parallel()
	members := make([]v1alpha1.Member, validation.MaxMembers-1)
	for i := range members {
		members[i] = v1alpha1.Member{Kind: "User", Name: fmt.Sprintf("member%d@example.com", i), Role: "view"}
	}
	team := harness.NewTeam(t, harness.With(members...))
	assert.True(t, harness.As(members[len(members)-1].Name).Can(t, "list", "pods", team.Workspace(t, "web")))
	err := harness.Edit(t.Context(), team.Owner.Tenants(), team.Name, func(tenant *v1alpha1.Tenant) {
		tenant.Spec.Members = append(tenant.Spec.Members, v1alpha1.Member{Kind: "User", Name: "one-too-many", Role: "view"})
	})
	require.ErrorContains(t, err, "must have at most 2000 items")
}
