package etcd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// The entries of a data directory.
const (
	lockFile     = "lock"
	identityFile = "identity"
	socketLink   = "etcd.sock"
	databaseDir  = "etcd"
)

var errInUse = errors.New("is in use by another process")

// CheckExists fails if opening the store would create it.
func (o *Options) CheckExists() error {
	if _, err := os.Stat(filepath.Join(o.DataDir, databaseDir)); o.Embedded() && err != nil {
		return fmt.Errorf("found no store; set --data-dir or --etcd-servers as for the server: %w", err)
	}
	return nil
}

// lockDataDir must precede any other use of the directory: a second etcd on it would hang without a word.
func lockDataDir(dataDir string) (unlock func(), err error) {
	if err := os.MkdirAll(dataDir, 0o700); err != nil {
		return nil, fmt.Errorf("creating the data directory: %w", err)
	}
	lock := flock.New(filepath.Join(dataDir, lockFile))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("locking the data directory: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("data directory %q %w; stop that one, or use --etcd-servers to run several replicas", dataDir, errInUse)
	}
	return func() { _ = lock.Close() }, nil
}

// Identity returns a random name that stays with the data directory. Call it while the store is open.
func Identity(dataDir string) (string, error) {
	path := filepath.Join(dataDir, identityFile)
	stored, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if len(stored) > 0 {
		return string(stored), nil
	}
	identity := rand.Text()
	return identity, os.WriteFile(path, []byte(identity), 0o600)
}

// SocketPath returns the unix socket of the embedded etcd that runs on the data directory.
func SocketPath(dataDir string) (string, error) {
	return os.Readlink(filepath.Join(dataDir, socketLink))
}

// reserveSocket picks a socket path in a private directory, and links to it from the data directory,
// whose own path may be longer than the 107 bytes that a socket's can be.
func reserveSocket(ctx context.Context, dataDir string) (socket string, remove func(), err error) {
	link := filepath.Join(dataDir, socketLink)
	// A killed server leaves its socket behind. One that answers belongs to a server whose directory was copied.
	if previous, err := SocketPath(dataDir); err == nil && !answers(ctx, previous) {
		removeSocket(previous)
	}
	if err := os.Remove(link); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", nil, err
	}
	dir, err := os.MkdirTemp("", "tenantry-")
	if err != nil {
		return "", nil, err
	}
	socket = filepath.Join(dir, socketLink)
	if err := os.Symlink(socket, link); err != nil {
		removeSocket(socket)
		return "", nil, err
	}
	return socket, func() {
		_ = os.Remove(link)
		removeSocket(socket)
	}, nil
}

func answers(ctx context.Context, socket string) bool {
	connection, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return false
	}
	_ = connection.Close()
	return true
}

func removeSocket(socket string) {
	_ = os.Remove(socket)
	_ = os.Remove(filepath.Dir(socket))
}
