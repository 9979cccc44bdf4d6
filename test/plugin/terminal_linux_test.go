package plugin

import (
	"io"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

// onTerminal runs a command on a pseudo-terminal, and returns what it showed.
func onTerminal(t *testing.T, cmd *exec.Cmd, typed string, environment ...string) (string, error) {
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer screen.Close()
	require.NoError(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err := os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)

	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.Env = append(append(cmd.Env, "TERM=xterm", "NO_COLOR="), environment...)
	require.NoError(t, cmd.Start())
	require.NoError(t, terminal.Close())
	_, err = screen.WriteString(typed)
	require.NoError(t, err)
	// Linux ends the read with an error once the other side is closed.
	shown, _ := io.ReadAll(screen)
	return string(shown), cmd.Wait()
}

func TestColourIsOnlyForTerminals(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t)
	team.Workspace(t, "web")
	shown, err := onTerminal(t, command(team.Owner, "tree"), "")
	require.NoError(t, err)
	assert.Contains(t, shown, "\x1b[32mTrue\x1b[0m")

	shown, err = onTerminal(t, command(team.Owner, "tree"), "", "NO_COLOR=1")
	require.NoError(t, err)
	assert.NotContains(t, shown, "\x1b")
	assert.NotContains(t, succeeds(t, team.Owner, "tree").stdout, "\x1b")
}

func TestOnlyYesGoesAhead(t *testing.T) {
	t.Parallel()
	admin, team := harness.Admin(), harness.NewTeam(t)
	shown, err := onTerminal(t, command(admin, "delete", "tenant", team.Name), "\n")
	require.Error(t, err)
	assert.Contains(t, shown, `Go ahead and delete tenant "`+team.Name+`"? [y/N]`)
	require.NoError(t, errOf(admin.Tenants().Get(t.Context(), team.Name, get)))

	shown, err = onTerminal(t, command(admin, "delete", "tenant", team.Name), "y\n")
	require.NoError(t, err, shown)
	assert.True(t, apierrors.IsNotFound(errOf(admin.Tenants().Get(t.Context(), team.Name, get))))
}

func TestOtherPeoplesTextCannotSteerTheTerminal(t *testing.T) {
	t.Parallel()
	const name = "eve\x1b[2J\u009b\u202e\x7f\nUser:forged"
	// YAML would not put this one in quotes by itself.
	const unquoted = "fay\u202e"
	team := harness.NewTeam(t)
	bind(t, team.Owner, team.Workspace(t, "web"), "odd", rbacv1.Subject{Kind: rbacv1.UserKind, Name: name}, rbacv1.Subject{Kind: rbacv1.UserKind, Name: unquoted})
	assertLine(t, succeeds(t, team.Owner, "access").stdout, "%s ClusterRole/edit ...", `User:eve\x1b[2J\u009b\u202e\x7f\nUser:forged`)

	for _, format := range []string{"json", "yaml"} {
		text := succeeds(t, team.Owner, "access", "-o", format).stdout
		assert.NotRegexp(t, "[\x1b\u009b\u202e\x7f]", text)
		var grants []struct{ Subject v1alpha1.Subject }
		require.NoError(t, yaml.Unmarshal([]byte(text), &grants))
		assert.Equal(t, name, grants[0].Subject.Name)
		assert.Equal(t, unquoted, grants[1].Subject.Name)
	}
	assert.NotRegexp(t, "[\x1b\u009b\u202e\x7f]", fails(t, team.Owner, "eve", "quota", name).stderr)
}
