package clients

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

var ownPrefix = strings.TrimSuffix(v1alpha1.Tenant{}.OpenAPIModelName(), "Tenant")

func servedDocument(t *testing.T, as *harness.Identity) (document []byte) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		var err error
		document, err = as.Kube.Discovery().RESTClient().Get().AbsPath("/openapi/v3/apis", v1alpha1.SchemeGroupVersion.String()).
			SetHeader("Accept", "application/json").DoRaw(t.Context())
		require.NoError(c, err)
	})
	return document
}

func parse(t *testing.T, document []byte) (parsed spec3.OpenAPI) {
	require.NoError(t, json.Unmarshal(document, &parsed))
	return parsed
}

func published(t *testing.T) spec3.OpenAPI {
	document, err := os.ReadFile(harness.Path("artifacts/openapi/tenantry.json"))
	require.NoError(t, err)
	return parse(t, document)
}

func TestPublishedDocumentIsTheServedOne(t *testing.T) {
	t.Parallel()
	served, want := parse(t, servedDocument(t, harness.Person("anyone"))), published(t)
	// The server gives its own build's version.
	served.Info.Version = want.Info.Version
	assert.Empty(t, diff.Diff(&want, &served), "run make generate, and see that hack/apidocs names every kind")
}

func TestEveryFieldIsDescribedAndEveryListSaysHowItMerges(t *testing.T) {
	t.Parallel()
	schemas := published(t).Components.Schemas
	require.Contains(t, schemas, ownPrefix+"TenantSpec")
	for fullName, schema := range schemas {
		name, own := strings.CutPrefix(fullName, ownPrefix)
		if !own {
			continue
		}
		assert.NotEmpty(t, schema.Description, name)
		for field, property := range schema.Properties {
			assert.NotEmpty(t, property.Description, "%s.%s has no description", name, field)
			if property.Items != nil && !strings.HasSuffix(name, "List") {
				assert.Contains(t, property.Extensions, "x-kubernetes-list-type", "%s.%s", name, field)
			}
			keys, _ := property.Extensions.GetStringSlice("x-kubernetes-list-map-keys")
			for _, key := range keys {
				item := resolve(schemas, property.Items.Schema)
				assert.True(t, slices.Contains(item.Required, key) || item.Properties[key].Default != nil,
					"the key %s of %s.%s is neither required nor defaulted", key, name, field)
			}
		}
	}
}

func resolve(schemas map[string]*spec.Schema, schema *spec.Schema) *spec.Schema {
	if len(schema.AllOf) > 0 {
		schema = &schema.AllOf[0]
	}
	return schemas[strings.TrimPrefix(schema.Ref.String(), "#/components/schemas/")]
}

func TestDeclaredDefaultsAndEnumsAreTheServersOwn(t *testing.T) {
	t.Parallel()
	schemas := published(t).Components.Schemas
	team := harness.NewTeam(t)
	limit := schemas[ownPrefix+"TenantSpec"].Properties["maxWorkspaces"].Default
	assert.JSONEq(t, team.Owner.MustKubectl(t, "", "get", "tenant", team.Name, "-o", "jsonpath={.spec.maxWorkspaces}"), fmt.Sprint(limit))

	for _, field := range []string{"podSecurity", "networkIsolation", "imagePullPolicy"} {
		try := func(value string) error {
			_, err := harness.Admin().Tenants().Patch(t.Context(), team.Name, types.MergePatchType,
				fmt.Appendf(nil, `{"spec":{"policy":{%q:%q}}}`, field, value), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
			return err
		}
		values := schemas[ownPrefix+"Policy"].Properties[field].Enum
		assert.NotEmpty(t, values, field)
		for _, value := range values {
			assert.NoError(t, try(fmt.Sprint(value)), field)
		}
		assert.ErrorContains(t, try("Unlisted"), "spec.policy."+field)
	}
}

func TestFieldsWithFixedValuesDeclareThem(t *testing.T) {
	t.Parallel()
	schemas := published(t).Components.Schemas
	for _, path := range []string{
		"Member.kind", "WorkspaceSpec.deletionPolicy", "Policy.allowedServiceTypes", "Toleration.operator", "Toleration.effect",
		"TenantQuota.scopes", "ScopeRequirement.scopeName", "ScopeRequirement.operator",
	} {
		name, field, _ := strings.Cut(path, ".")
		property := schemas[ownPrefix+name].Properties[field]
		if property.Items != nil {
			property = *property.Items.Schema
		}
		assert.NotEmpty(t, property.Enum, path)
	}
}
