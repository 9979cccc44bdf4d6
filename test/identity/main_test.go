package identity

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/tenantry/tenantry/internal/localsignin"
	"github.com/tenantry/tenantry/internal/localsts"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

// These are set before any test runs.
var (
	sts     *localsts.Server
	webhook *localsignin.Webhook
	cloud   *openStack
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	dir, err := os.MkdirTemp("", "tenantry-identity")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	sts = localsts.Start()
	defer sts.Close()
	cloud = startOpenStack(dir)
	defer cloud.close()
	front := httptest.NewServer(http.HandlerFunc(cloud.forward))
	defer front.Close()

	var options harness.Options
	if webhook, options.APIServerFlags, err = localsignin.Prepare(dir, sts.URL); err != nil {
		return err
	}
	if options.TenantryFlags, err = sts.Flags(dir); err != nil {
		return err
	}
	options.TenantryFlags = append(options.TenantryFlags, "--aws-allowed-system-groups=system:monitoring",
		"--keystone-url="+front.URL, "--keystone-resync-period=3s", "-v=4")
	return harness.Run(m, options)
}

var connected = sync.OnceValue(func() error { return webhook.Connect(context.Background(), harness.Plane(), harness.Server()) })

// connect comes first in each test, since its first call restarts kube-apiserver.
func connect(t *testing.T) {
	t.Helper()
	require.NoError(t, connected())
}

// bearer is someone who has only a token, and so goes through kube-apiserver and the webhook.
func bearer(t *testing.T, token string) *harness.Identity {
	t.Helper()
	config := rest.AnonymousClientConfig(harness.Admin().Config)
	config.BearerToken = token
	return harness.For(t, "bearer", config)
}

func signedIn(t require.TestingT, token string) authenticationv1.UserInfo {
	verdict, err := webhook.Review(context.Background(), token)
	require.NoError(t, err)
	require.True(t, verdict.Authenticated, verdict.Error)
	return verdict.User
}

func assertRefused(t require.TestingT, token, cause string) {
	verdict, err := webhook.Review(context.Background(), token)
	require.NoError(t, err)
	assert.False(t, verdict.Authenticated)
	assert.Empty(t, verdict.User)
	assert.Contains(t, verdict.Error, cause)
}

// waitForManager returns once the workspace's manager is tied to an account, and revoked or not.
func waitForManager(t *testing.T, name string, revoked bool) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		workspace, err := harness.Admin().Workspaces().Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.NotEmpty(c, workspace.Status.ManagerUID)
		assert.Equal(c, revoked, harness.Condition(workspace.Status.Conditions, v1alpha1.ConditionManagerRevoked).Status == metav1.ConditionTrue)
	})
}

// assertKeptSecret looks for secrets in the server's log and metrics, and in every Event, tenant and mapping.
func assertKeptSecret(t *testing.T, secrets ...string) {
	t.Helper()
	log, err := os.ReadFile(harness.Server().LogPath())
	require.NoError(t, err)
	metrics, err := harness.Server().Get(t.Context(), "/metrics")
	require.NoError(t, err)
	objects := harness.Admin().MustKubectl(t, "", "get", "events,tenants,identitymappings", "-A", "-o=json")
	for place, text := range map[string]string{"log": string(log), "metrics": metrics, "objects": objects} {
		require.NotEmpty(t, text, place)
		for _, secret := range secrets {
			assert.NotRegexp(t, `\Q`+secret+`\E`, text, place)
		}
	}
}
