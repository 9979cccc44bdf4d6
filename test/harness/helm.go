package harness

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenantry/tenantry/internal/localcluster/programs"
)

// Helm runs helm as this identity, and returns its standard output and error together. An error includes that text too.
func (i *Identity) Helm(t testing.TB, stdin string, args ...string) (string, error) {
	t.Helper()
	helm, err := programs.Helm.Path(t.Context(), "helm")
	if err != nil {
		return "", err
	}
	cmd := i.Command(t.Context(), helm, args...)
	cmd.Env = append(cmd.Env, "HELM_CACHE_HOME="+filepath.Join(shared.plane.Dir(), "helm"))
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("helm %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return string(output), err
}

// MustHelm is Helm for a command that has to succeed.
func (i *Identity) MustHelm(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	output, err := i.Helm(t, stdin, args...)
	require.NoError(t, err)
	return output
}
