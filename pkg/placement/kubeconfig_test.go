package placement

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func kubeconfigWith(cluster, user string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: edge
contexts:
- {name: edge, context: {cluster: edge, user: tenantry}}
clusters:
- {name: edge, cluster: {server: "https://edge.example.com", %s}}
users:
- {name: tenantry, user: {%s}}
`, cluster, user)
}

func TestKubeconfigIsReadAsPeopleSaveIt(t *testing.T) {
	clean := kubeconfigWith("", "token: hunter2")
	for _, content := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")} {
		config, err := parseKubeconfig([]byte(content))
		require.NoError(t, err)
		assert.Equal(t, "https://edge.example.com", config.Host)
		assert.Equal(t, "hunter2", config.BearerToken)
	}
}

func TestKubeconfigThatIsNotSelfContainedIsRefused(t *testing.T) {
	for refusal, content := range map[string]string{
		"uses exec":             kubeconfigWith("", "exec: {command: login}"),
		`exec for user "spare"`: kubeconfigWith("", "token: hunter2") + "- {name: spare, user: {exec: {command: login}}}\n",
		"auth-provider":         kubeconfigWith("", "auth-provider: {name: oidc}"),
		"tokenFile":             kubeconfigWith("", "tokenFile: token"),
		"client-certificate":    kubeconfigWith("", "client-certificate: tls.crt"),
		"client-key":            kubeconfigWith("", "client-key: tls.key"),
		"certificate-authority": kubeconfigWith("certificate-authority: ca.crt", "token: hunter2"),
		"cannot be used":        kubeconfigWith("certificate-authority-data: bm8=", "token: hunter2"),
		"no current-context":    "",
		"is not a kubeconfig":   "hunter2",
	} {
		_, err := parseKubeconfig([]byte(content))
		require.ErrorContains(t, err, refusal)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
