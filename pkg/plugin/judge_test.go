package plugin

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

func TestTheJudgeAppliesTheTenantsPolicy(t *testing.T) {
	tenant := &v1alpha1.Tenant{Spec: v1alpha1.TenantSpec{Cordon: &v1alpha1.Cordon{}, Policy: v1alpha1.Policy{
		AllowedRegistries: &[]string{"good.example.com"}, AllowedHosts: []string{"*.good.example.com"}, NodeSelector: map[string]string{"pool": "good"},
		StorageClasses: &v1alpha1.Classes{Allowed: &[]string{"good"}},
	}}}
	judge := newJudge(tenant, "shop")
	// Each manifest passes as it is, and is refused with "bad" for "good".
	for refusal, manifest := range map[string]string{
		`image "bad.example.com/app"`:      `{apiVersion: v1, kind: Pod, spec: {containers: [{name: a, image: good.example.com/app}]}}`,
		"nodeSelector must have pool=good": `{apiVersion: apps/v1, kind: Deployment, spec: {template: {spec: {nodeSelector: {pool: good}, containers: []}}}}`,
		`storage class "bad"`:              `{apiVersion: v1, kind: PersistentVolumeClaim, spec: {storageClassName: good}}`,
		`host "www.bad.example.com"`:       `{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, spec: {hostnames: [www.good.example.com]}}`,
	} {
		t.Run(refusal, func(t *testing.T) {
			try := func(manifest string) []string {
				obj := &unstructured.Unstructured{}
				require.NoError(t, yaml.Unmarshal([]byte(manifest), obj))
				obj.SetName("app")
				resource, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
				refusals, err := judge.refusals(t.Context(), specimen{resource, obj})
				require.NoError(t, err)
				return refusals
			}
			assert.Empty(t, try(manifest))
			assert.Contains(t, strings.Join(try(strings.ReplaceAll(manifest, "good", "bad")), "\n"), refusal)
		})
	}
}
