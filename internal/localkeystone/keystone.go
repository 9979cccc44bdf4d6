// Package localkeystone runs a real Keystone, from the system's python3-keystone, on loopback with SQLite.
package localkeystone

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"github.com/tenantry/tenantry/internal/localcluster"
)

// python is the interpreter that system packages install for, whichever one is first on the PATH.
const python = "/usr/bin/python3"

const configuration = `[DEFAULT]
use_stderr = true
[database]
connection = sqlite:///%[1]s/keystone.db
sqlite_synchronous = false
[fernet_tokens]
key_repository = %[1]s/keys
[fernet_receipts]
key_repository = %[1]s/keys
[credential]
key_repository = %[1]s/keys
[identity]
password_hash_rounds = 4
[cache]
enabled = true
backend = oslo_cache.dict
`

//go:embed serve.py
var serveScript string

// ErrNotInstalled says how to get Keystone.
var ErrNotInstalled = errors.New("this machine has no Keystone; on Debian or Ubuntu, .ci/setup.d/keystone.sh installs it")

// Server is a running Keystone with one user, admin.
type Server struct {
	// URL has no path.
	URL           string
	AdminPassword string

	process *exec.Cmd
	stdin   io.Closer
}

// Start creates a Keystone in the empty folder dir. ctx bounds the start only.
func Start(ctx context.Context, dir string) (*Server, error) {
	if exec.CommandContext(ctx, python, "-I", "-c", "import keystone").Run() != nil {
		return nil, ErrNotInstalled
	}
	config := filepath.Join(dir, "keystone.conf")
	err := errors.Join(os.MkdirAll(filepath.Join(dir, "keys"), 0o700), os.WriteFile(config, fmt.Appendf(nil, configuration, dir), 0o600))
	if err != nil {
		return nil, err
	}
	s := &Server{AdminPassword: rand.Text()}
	for _, step := range [][]string{
		{"db_sync"},
		{"fernet_setup", fmt.Sprint("--keystone-user=", os.Getuid()), fmt.Sprint("--keystone-group=", os.Getgid())},
		{"bootstrap", "--bootstrap-password=" + s.AdminPassword},
	} {
		manage := []string{"-I", "-c", "from keystone.cmd.manage import main; main()", "--config-file", config}
		if output, err := exec.CommandContext(ctx, python, append(manage, step...)...).CombinedOutput(); err != nil {
			return nil, fmt.Errorf("keystone-manage %s: %w\n%s", step[0], err, output)
		}
	}
	return s, s.serve(config, filepath.Join(dir, "keystone.log"))
}

func (s *Server) serve(config, logPath string) error {
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer log.Close()
	s.process = exec.Command(python, "-I", "-c", serveScript)
	s.process.Env, s.process.Stderr = append(os.Environ(), "OS_KEYSTONE_CONFIG_FILES="+config), log
	if s.stdin, err = s.process.StdinPipe(); err != nil {
		return err
	}
	stdout, err := s.process.StdoutPipe()
	if err != nil {
		return err
	}
	if err := s.process.Start(); err != nil {
		return err
	}
	var port int
	if _, err := fmt.Fscanln(stdout, &port); err != nil {
		s.Close()
		return fmt.Errorf("starting Keystone: %w\n%s", err, localcluster.LogTail(logPath, 20))
	}
	s.URL = fmt.Sprintf("http://127.0.0.1:%d", port)
	return nil
}

// Close stops the server.
func (s *Server) Close() {
	_ = s.stdin.Close()
	_ = s.process.Wait()
}

// Client returns a client that uses the token, which may be empty.
func (s *Server) Client(token string) *gophercloud.ServiceClient {
	return &gophercloud.ServiceClient{ProviderClient: &gophercloud.ProviderClient{TokenID: token}, Endpoint: s.URL + "/v3/"}
}

// Token signs a user of the default domain in. A nil scope gives an unscoped token.
func (s *Server) Token(ctx context.Context, user, password string, scope *gophercloud.AuthScope) (string, error) {
	return tokens.Create(ctx, s.Client(""), &gophercloud.AuthOptions{Username: user, Password: password, DomainID: "default", Scope: scope}).ExtractTokenID()
}

// AdminToken returns a new token for admin, scoped to the project of the same name.
func (s *Server) AdminToken(ctx context.Context) (string, error) {
	return s.Token(ctx, "admin", s.AdminPassword, &gophercloud.AuthScope{ProjectName: "admin", DomainID: "default"})
}
