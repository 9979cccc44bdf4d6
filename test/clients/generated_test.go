package clients

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

// newTeam returns a team, beside another tenant whose workspace it must never see.
func newTeam(t *testing.T, changes ...func(*v1alpha1.TenantSpec)) *harness.Team {
	harness.NewTeam(t).Workspace(t, "foreign")
	return harness.NewTeam(t, changes...)
}

// lines runs a command in a folder, and returns its standard output.
func lines(t *testing.T, dir string, cmd *exec.Cmd) []string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = dir, &stderr
	output, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, output, &stderr)
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

// goRun uses the Makefile's settings, so that the build cache has every library already.
func goRun(t *testing.T, as *harness.Identity, dir string, args ...string) []string {
	t.Helper()
	cmd := as.Command(t.Context(), "go", append([]string{"run", "-trimpath"}, args...)...)
	return lines(t, dir, cmd)
}

func TestGoExampleWorksAsAModuleOfItsOwn(t *testing.T) {
	t.Parallel()
	team, dir := newTeam(t), t.TempDir()
	old := team.Workspace(t, "old")
	require.NoError(t, os.CopyFS(dir, os.DirFS(harness.Path("artifacts/examples/client-go"))))
	module := fmt.Appendf(nil, "module example.com/mine\ngo 1.26.0\nrequire %[1]s v0.0.0\nreplace %[1]s => %[2]q\n", "github.com/tenantry/tenantry", harness.Path("."))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go.mod"), module, 0o600))
	sums, err := os.ReadFile(harness.Path("go.sum"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go.sum"), sums, 0o600))

	assert.ElementsMatch(t, []string{old + " belongs to " + team.Name, team.Name + "-new belongs to " + team.Name},
		goRun(t, team.Owner, dir, "-mod=mod", ".", team.Name+"-new"))
}

func TestControllerRuntimeClientAndCache(t *testing.T) {
	t.Parallel()
	team := newTeam(t)
	old, name := team.Workspace(t, "a")+" stage= members=0", team.Name+"-b"
	assert.Equal(t, []string{
		"[" + old + "]",
		"[" + old + " " + name + " stage= members=0]",
		"[" + old + " " + name + " stage=test members=0]",
		"[" + old + " " + name + " stage=test members=1]",
		"[" + old + "]",
	}, goRun(t, team.Owner, "controllerruntime", ".", name))
}

func TestTypeScriptClientFromTheServedDocument(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("npm"); err != nil {
		harness.SkipForMissing(t, "Node.js and npm")
	}
	name := harness.Name("robot")
	robot := harness.AsServiceAccount(t, "default", name)
	team := newTeam(t, harness.With(v1alpha1.Member{Kind: v1alpha1.ServiceAccountKind, Namespace: "default", Name: name, Role: v1alpha1.RoleOwner}))
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/typescript")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "served.json"), servedDocument(t, robot), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "ca.crt"), robot.Config.CAData, 0o600))
	lines(t, dir, exec.CommandContext(t.Context(), "npm", "install", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"))

	start := exec.CommandContext(t.Context(), "npm", "start", "--silent")
	start.Env = append(os.Environ(), "NODE_EXTRA_CA_CERTS=ca.crt", "SERVER="+robot.Config.Host, "TOKEN="+robot.Config.BearerToken, "WORKSPACE="+team.Name+"-ts")
	assert.Subset(t, lines(t, dir, start), []string{
		"refused 422 422", "created 201 " + team.Name + " Delete", "patched test", "listed " + team.Name + "-ts", "deleted true",
	})
}
