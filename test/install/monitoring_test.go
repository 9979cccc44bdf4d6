package install

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/test/harness"
)

const prometheusConfig = `
global: {scrape_interval: 2s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
- job_name: tenantry
  scheme: https
  bearer_token_file: token
  tls_config: {ca_file: tenantry.crt, server_name: %q}
  static_configs: [{targets: [%q]}]
- job_name: apiserver
  scheme: https
  bearer_token_file: token
  tls_config: {ca_file: cluster.crt}
  static_configs: [{targets: [%q]}]
`

// selectors match a metric's name and labels, and functions too, which end in a parenthesis.
var selectors = regexp.MustCompile(`\b[a-z]+(_[a-z]+)+(\{[^}]*\}|\()?`)

type prometheus string

// prepareMonitoring starts a Prometheus that scrapes with no right but tenantry:metrics-reader, and returns the test that uses it.
func prepareMonitoring(t *testing.T, s *site, server running, caBundle []byte) func(*testing.T) {
	if output, err := exec.CommandContext(t.Context(), harness.Path(".ci/setup.d/prometheus.sh")).CombinedOutput(); err != nil {
		t.Logf("installing Prometheus: %s", output)
		return func(t *testing.T) { harness.SkipForMissing(t, "Prometheus: see .ci/setup.d/prometheus.sh") }
	}
	s.admin.MustKubectl(t, "", "create", "serviceaccount", "prometheus")
	s.admin.MustKubectl(t, "", "create", "clusterrolebinding", "prometheus", "--clusterrole=tenantry:metrics-reader", "--serviceaccount=default:prometheus")
	account, err := s.plane.ServiceAccountConfig(t.Context(), "default", "prometheus")
	require.NoError(t, err)
	dir := t.TempDir()
	writeFiles(t, dir, map[string][]byte{
		"token": []byte(account.BearerToken), "tenantry.crt": caBundle, "cluster.crt": account.CAData,
		"prometheus.yml": fmt.Appendf(nil, prometheusConfig,
			harness.Path("artifacts/monitoring/alerts.yaml"), serviceName, server.Address(), strings.TrimPrefix(account.Host, "https://")),
	})
	port, err := localcluster.FreePort()
	require.NoError(t, err)
	address := fmt.Sprint("127.0.0.1:", port)
	cmd := exec.CommandContext(t.Context(), harness.Path(".cache/prometheus/bin/prometheus"), "--web.listen-address="+address, "--log.level=error")
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return func(t *testing.T) { testMonitoring(t, s, server, prometheus(address)) }
}

func testMonitoring(t *testing.T, s *site, server running, p prometheus) {
	// A metric with labels has no series until something has happened.
	require.NoError(t, s.createPod(t, "shop-web"))
	require.NoError(t, s.createPod(t, "shop-web"))
	require.ErrorContains(t, s.createPod(t, "shop-api"), "quota")
	s.admin.MustKubectl(t, "", "patch", "rolebinding", "tenantry-admin", "-n", "shop-web", "-p", `{"subjects":[]}`)

	panels, rules := dashboardQueries(t), ruleQueries(t)
	p.await(t, panels...)
	p.await(t, `tenantry_workspaces{ready="true"} == 2`, `tenantry_tenants == 1`, `tenantry_drift_repairs_total{kind="RoleBinding"} == 1`,
		`sum(tenantry_workspace_provisioning_duration_seconds_count) == 2`, `leader_election_master_status{job="tenantry"} == 1`)
	// These three describe the cluster as it is, and no other does.
	const expected = `alertname=~"Tenantry(OrphanedNamespaces|QuotaNearlyUsed|CertificateExpiring)"`
	p.await(t, `ALERTS{alertname="TenantryOrphanedNamespaces"}`, `ALERTS{alertname="TenantryQuotaNearlyUsed", tenant="shop"}`,
		`ALERTS{alertname="TenantryCertificateExpiring"}`, "absent(ALERTS unless ALERTS{"+expected+"})")

	server.Kill()
	// The first failure makes the series, and the next gives it a rate.
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.ErrorContains(c, s.createPod(t, "shop-api"), "webhook")
		assert.NotZero(c, p.count(c, `ALERTS{alertname="TenantryWebhookFailing"}`))
	})
	s.admin.MustKubectl(t, "", "annotate", "apiservice", "v1alpha1.tenancy.tenantry.dev", "example.com/probe=now")
	p.await(t, `ALERTS{alertname="TenantryAPIServiceDown"}`, `ALERTS{alertname="TenantryNotScraped"}`)

	for _, query := range append(rules, panels...) {
		for _, selector := range selectors.FindAllString(query, -1) {
			if !strings.HasSuffix(selector, "(") {
				assert.NotZero(t, p.count(t, "count_over_time("+selector+"[10m])"), "nothing served %s", selector)
			}
		}
	}
}

// count returns the number of series in the answer to a query.
func (p prometheus) count(t require.TestingT, query string) int {
	response, err := http.PostForm("http://"+string(p)+"/api/v1/query", url.Values{"query": {query}})
	require.NoError(t, err)
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []json.RawMessage }
	}
	require.NoError(t, json.NewDecoder(response.Body).Decode(&answer))
	require.Empty(t, answer.Error, query)
	return len(answer.Data.Result)
}

func (p prometheus) await(t *testing.T, queries ...string) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		for _, query := range queries {
			assert.NotZero(c, p.count(c, query), "no result for %s", query)
		}
	})
}

type expression struct{ Expr string }

func readMonitoringFile[T any](t *testing.T, name string) (parsed T) {
	content, err := os.ReadFile(harness.Path("artifacts/monitoring/" + name))
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(content, &parsed))
	return parsed
}

func dashboardQueries(t *testing.T) (queries []string) {
	type panel struct{ Targets []expression }
	variables := strings.NewReplacer("$__rate_interval", "1m", "$tenant", "shop")
	for _, panel := range readMonitoringFile[struct{ Panels []panel }](t, "dashboard.json").Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

func ruleQueries(t *testing.T) (queries []string) {
	type group struct{ Rules []expression }
	for _, group := range readMonitoringFile[struct{ Groups []group }](t, "alerts.yaml").Groups {
		for _, rule := range group.Rules {
			queries = append(queries, rule.Expr)
		}
	}
	require.NotEmpty(t, queries)
	return queries
}
