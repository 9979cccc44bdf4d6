package install

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenantry/tenantry/test/harness"
)

func render(t *testing.T, values string) (string, error) {
	t.Helper()
	return harness.Admin().Helm(t, values, "template", "tenantry", harness.Path("artifacts/chart"), "--namespace=elsewhere", "--values=-")
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	for values, cause := range map[string]string{
		"replicas: 2":                            "the embedded etcd serves one process",
		"replica: 1":                             "'replica' not allowed",
		"etcd: {servers: ['https://etcd:2379']}": "must be set together",
		"etcd: {tlsSecret: client}":              "must be set together",
		"etcd: {servers: ['http://etcd:2379'], tlsSecret: client}": "/etcd/servers/0",
		"ports: {api: 9443}":                   "must differ",
		"extraArgs: [--bind-address=10.0.0.1]": "the relay must find the server",
		"logging: {verbosity: 8}":              "/logging/verbosity",
	} {
		_, err := render(t, values)
		assert.ErrorContains(t, err, cause, values)
	}
}

func TestChartTakesItsOptions(t *testing.T) {
	t.Parallel()
	manifests, err := render(t, `
image: {repository: registry.example.com/tenantry, tag: v1, pullSecrets: [pull]}
persistence: {existingClaim: mine}
serviceMonitor: {enabled: true}
ports: {api: 9444, webhook: 9445}
podLabels: {team: platform, app.kubernetes.io/name: other}
nodeSelector: {pool: system}
tolerations: [{key: system, operator: Exists}]
extraArgs: ["--audit-log-path=a: #b"]
extraEnv: [{name: HTTPS_PROXY, value: "http://proxy.example.com"}]
extraVolumes: [{name: more, emptyDir: {}}]
extraVolumeMounts: [{name: more, mountPath: /more}]
`)
	require.NoError(t, err)
	assert.NotContains(t, manifests, home)
	assert.Contains(t, manifests, "serverName: tenantry.elsewhere.svc")

	// The cluster has no ServiceMonitor kind, so kubectl fails on that alone.
	got, _ := harness.Admin().Kubectl(t, manifests, "create", "--dry-run=client", "-f", "-", "-o", `go-template={{if eq .kind "StatefulSet"}}
		{{- with .spec.template}}{{.metadata.labels}} {{with .spec}}{{.nodeSelector}} {{.tolerations}} {{.imagePullSecrets}} {{.volumes}} {{.containers}}{{end}}{{end}}{{end}}`)
	for _, want := range []string{
		"app.kubernetes.io/name:tenantry", "team:platform", "pool:system", "key:system", "name:pull", "claimName:mine",
		"image:registry.example.com/tenantry:v1", "--audit-log-path=a: #b]", "name:HTTPS_PROXY", "mountPath:/more",
		"--webhook-port=9446",
	} {
		assert.Contains(t, got, want)
	}
}
