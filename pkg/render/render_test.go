package render

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

func TestPlanDoesNotDependOnTheOrderOfMembers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	tenant := &v1alpha1.Tenant{}
	for i := range 30 {
		role := []v1alpha1.Role{"owner", "admin", "edit", "view", "creator"}[i%5]
		tenant.Spec.Members = append(tenant.Spec.Members, v1alpha1.Member{Kind: "User", Name: strconv.Itoa(i / 2), Role: role})
	}
	in := Input{Tenant: tenant, Workspace: &v1alpha1.Workspace{}}
	first := new(Renderer).Render(in)
	require.Len(t, first.Objects, 4, "the isolation and three bindings")
	for range 20 {
		members := tenant.Spec.Members
		random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
		assert.Equal(t, first, new(Renderer).Render(in))
	}
}

func TestChosenTemplateOverridesNothing(t *testing.T) {
	contents := func(value string) v1alpha1.Contents {
		return v1alpha1.Contents{
			NamespaceMetadata: &v1alpha1.NamespaceMetadata{Labels: map[string]string{"from": value}},
			Resources:         []runtime.RawExtension{{Raw: fmt.Appendf(nil, `{"apiVersion":"v1","kind":"LimitRange","metadata":{"name":"limits"},"from":%q}`, value)}},
		}
	}
	plan := new(Renderer).Render(Input{
		Tenant:    &v1alpha1.Tenant{Spec: v1alpha1.TenantSpec{Contents: contents("tenant"), Templates: &v1alpha1.TenantTemplates{Allowed: []string{"lax"}}}},
		Workspace: &v1alpha1.Workspace{Spec: v1alpha1.WorkspaceSpec{Templates: []v1alpha1.TemplateReference{{Name: "lax"}}}},
		Template: func(string) *v1alpha1.WorkspaceTemplate {
			return &v1alpha1.WorkspaceTemplate{Spec: v1alpha1.WorkspaceTemplateSpec{Contents: contents("template")}}
		},
	})
	assert.Equal(t, "tenant", plan.Labels["from"])
	assert.Equal(t, "tenant", plan.Find(schema.GroupKind{Kind: "LimitRange"}, "limits").Object["from"])
	assert.ErrorContains(t, errors.Join(plan.Problems...), `template "lax" defines LimitRange "limits"`)
}

func TestIsolationModes(t *testing.T) {
	for mode, ownPeer := range map[v1alpha1.NetworkIsolation]string{"Tenant": "namespaceSelector", "Workspace": "podSelector", "None": ""} {
		tenant := &v1alpha1.Tenant{Spec: v1alpha1.TenantSpec{Policy: v1alpha1.Policy{NetworkIsolation: mode}}}
		policy := new(Renderer).Render(Input{Tenant: tenant, Workspace: &v1alpha1.Workspace{}}).Find(networkPolicyKind.GroupKind(), IsolationName)
		if ownPeer == "" {
			assert.Nil(t, policy)
			continue
		}
		encoded, err := policy.MarshalJSON()
		require.NoError(t, err)
		assert.Contains(t, string(encoded), `"from":[{"`+ownPeer+`"`, mode)
	}
}
