package install

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/test/harness"
)

const (
	platform    = "platform"
	serviceName = "tenantry." + platform + ".svc"
	password    = "correct-horse-battery"

	largeValues = `
replicas: 3
etcd: {servers: [%[1]q], tlsSecret: etcd-client}
tls: {existingSecret: serving}
logging: {verbosity: 7}
audit:
  rules: [{level: RequestResponse, verbs: [create]}]
managedKinds: [{apiGroups: [policy], resources: [poddisruptionbudgets]}]
signIn:
  aws: {clusterID: test, stsEndpoint: %[2]q, caConfigMap: providers, allowedSystemGroups: ["system:nodes"]}
  keystone: {url: %[2]q, caConfigMap: providers}
gate:
  subjects: [{kind: User, name: alice@example.com}]
`
	shop = `
apiVersion: tenancy.tenantry.dev/v1alpha1
kind: Tenant
metadata: {name: shop}
spec:
  members: [{kind: User, name: alice@example.com, role: owner}]
  quotas: [{name: compute, hard: {pods: "2"}}]
  secrets: [login]
  resources:
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all}, spec: {maxUnavailable: 1, selector: {}}}
`
)

// testLargeInstallation uses another namespace and a new external etcd, so the earlier workspaces' namespaces are orphans.
func testLargeInstallation(t *testing.T, s *site) {
	ca := newIssuer(t)
	serving := ca.issue(t, serviceName, 24*time.Hour)
	s.admin.MustKubectl(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+platform+", labels: {pod-security.kubernetes.io/enforce: restricted}}}", "create", "-f", "-")
	s.createSecret(t, platform, "serving", serving)
	s.createSecret(t, platform, "etcd-client", ca.issue(t, "client", time.Hour))
	s.createSecret(t, platform, "login", map[string][]byte{"password": []byte(password)})
	s.admin.MustKubectl(t, "", "label", "secret", "login", "-n", platform, "tenancy.tenantry.dev/shared=true")
	// Nobody signs in: the server only has to accept its flags and files.
	providers := httptest.NewTLSServer(http.NotFoundHandler())
	t.Cleanup(providers.Close)
	s.admin.MustKubectl(t, "", "create", "configmap", "providers", "-n", platform, "--from-literal=ca.crt="+string(serving["ca.crt"]))
	s.helmInstall(t, platform, fmt.Sprintf(largeValues, startEtcd(t, ca), providers.URL))

	pod := s.pods(t, platform, "server", 3)[0]
	assert.NotEmpty(t, pod.Spec.TopologySpreadConstraints)
	harness.Eventually(t, func(c *assert.CollectT) {
		budget, err := s.admin.Kube.PolicyV1().PodDisruptionBudgets(platform).Get(t.Context(), "tenantry", metav1.GetOptions{})
		require.NoError(c, err)
		assert.EqualValues(c, 2, budget.Status.DesiredHealthy)
	})
	server := s.run(t, pod)
	monitoring := prepareMonitoring(t, s, server, serving["ca.crt"])

	s.admin.MustKubectl(t, shop, "create", "-f", "-")
	s.createWorkspace(t, "shop-web")
	s.createWorkspace(t, "shop-api")
	s.owner.MustKubectl(t, "", "get", "secret/login", "poddisruptionbudget/all", "-n", "shop-web")

	t.Run("the gate admits only its subjects", func(t *testing.T) {
		config, err := s.plane.UserConfig("bob@example.com")
		require.NoError(t, err)
		_, err = harness.For(t, "bob@example.com", config).Tenants().List(t.Context(), metav1.ListOptions{})
		assert.ErrorContains(t, err, "forbidden")
	})
	t.Run("a supplied certificate is reloaded", func(t *testing.T) {
		renewed := ca.issue(t, serviceName, 48*time.Hour)
		want, err := certutil.ParseCertsPEM(renewed["tls.crt"])
		require.NoError(t, err)
		writeFiles(t, server.volumes["tls"], renewed)
		harness.Eventually(t, func(c *assert.CollectT) {
			for _, address := range []string{server.Address(), server.WebhookAddress()} {
				served, err := handshake(t.Context(), address, serviceName, serving["ca.crt"])
				require.NoError(c, err)
				assert.True(c, served[0].Equal(want[0]))
			}
		})
		s.owner.MustKubectl(t, "", "get", "tenant", "shop")
	})
	t.Run("alerts and dashboard", monitoring)
	t.Run("logs are JSON with audit events and no secrets", func(t *testing.T) { assertLogs(t, server.LogPath()) })
}

func assertLogs(t *testing.T, path string) {
	log, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, secret := range []string{password, base64.StdEncoding.EncodeToString([]byte(password)), "PRIVATE KEY", "eyJhbGci"} {
		assert.False(t, bytes.Contains(log, []byte(secret)), "the log holds %q", secret)
	}
	var audited []string
	// The last line may be half written.
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		require.True(t, json.Valid(line), "not JSON: %s", line)
		var event auditv1.Event
		if json.Unmarshal(line, &event) == nil && event.Kind == "Event" && event.ObjectRef != nil {
			audited = append(audited, event.User.Username+" "+event.Verb+" "+event.ObjectRef.Name)
		}
	}
	assert.Contains(t, audited, "alice@example.com create shop-web")
	assert.NotContains(t, audited, "alice@example.com get shop")
}

// startEtcd returns the URL of an etcd that wants client certificates.
func startEtcd(t *testing.T, ca issuer) string {
	dir := t.TempDir()
	writeFiles(t, dir, ca.issue(t, "etcd", time.Hour))
	port, err := localcluster.FreePort()
	require.NoError(t, err)
	urls := []url.URL{{Scheme: "https", Host: fmt.Sprint("127.0.0.1:", port)}}
	config := embed.NewConfig()
	config.Dir, config.LogOutputs, config.UnsafeNoFsync = filepath.Join(dir, "data"), []string{os.DevNull}, true
	config.ListenClientUrls, config.AdvertiseClientUrls, config.ListenPeerUrls = urls, urls, nil
	config.ClientTLSInfo = transport.TLSInfo{
		CertFile: filepath.Join(dir, "tls.crt"), KeyFile: filepath.Join(dir, "tls.key"), TrustedCAFile: filepath.Join(dir, "ca.crt"), ClientCertAuth: true,
	}
	etcd, err := embed.StartEtcd(config)
	require.NoError(t, err)
	t.Cleanup(etcd.Close)
	return urls[0].String()
}
