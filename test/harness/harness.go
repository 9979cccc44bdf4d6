// Package harness gives a test package one real cluster with Tenantry, and identities to use it with.
package harness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenantry/tenantry/internal/localcluster"
)

// Options configure the cluster that a package's tests share.
type Options struct {
	// APIServerFlags and TenantryFlags are added to those programs' command lines.
	APIServerFlags, TenantryFlags []string
	// AuditWrites enables Plane().Writes.
	AuditWrites bool
}

// shared is set by Main before any test runs.
var shared struct {
	root   string
	plane  *localcluster.ControlPlane
	server *localcluster.Tenantry
	admin  *Identity
}

// Main is the body of a TestMain. It calls Run and exits.
func Main(m *testing.M, options Options) {
	if err := Run(m, options); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Run builds the programs, starts the cluster and runs the tests. A TestMain that returns exits with their result.
// If TENANTRY_TEST_DIR names a folder, the cluster's state and logs are kept there and used again.
func Run(m *testing.M, options Options) (err error) {
	if flag.Parse(); flag.Lookup("test.list").Value.String() != "" {
		m.Run()
		return nil
	}
	ctx := context.Background()
	if shared.root, err = localcluster.Root(); err != nil {
		return err
	}
	if err := localcluster.Build(ctx); err != nil {
		return err
	}
	dir := os.Getenv("TENANTRY_TEST_DIR")
	if dir == "" {
		if dir, err = os.MkdirTemp("", "tenantry-test"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	}
	shared.plane, err = localcluster.StartControlPlane(ctx, localcluster.Options{
		Dir: dir, NoFsync: true, AuditWrites: options.AuditWrites, APIServerFlags: options.APIServerFlags,
	})
	if err != nil {
		return err
	}
	defer shared.plane.Close()
	if shared.server, err = shared.plane.StartTenantry(ctx, options.TenantryFlags...); err != nil {
		return err
	}
	defer shared.server.Kill()
	if shared.admin, err = newIdentity(localcluster.AdminUser, shared.plane.AdminConfig()); err != nil {
		return err
	}
	if m.Run() != 0 {
		return errors.New(localcluster.LogTail(shared.server.LogPath(), 60))
	}
	return nil
}

// Plane is the shared control plane. A test that stops any of it calls RestoreAfter first.
func Plane() *localcluster.ControlPlane { return shared.plane }

// Server is the shared Tenantry process. A test that stops it calls RestoreAfter first.
func Server() *localcluster.Tenantry { return shared.server }

// RestoreAfter brings the shared cluster back when the test ends, with a new Tenantry process that
// has the package's own flags. The test must not be parallel.
func RestoreAfter(t testing.TB) {
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		require.NoError(t, shared.plane.Start(ctx))
		// A clean stop hands the Lease over at once. Whether it was clean is not this test's concern.
		_ = shared.server.Stop()
		require.NoError(t, shared.server.Start(ctx))
	})
}

// BarePlane starts another control plane, without Tenantry, for the length of the test.
func BarePlane(t testing.TB) *localcluster.ControlPlane {
	t.Helper()
	plane, err := localcluster.StartControlPlane(t.Context(), localcluster.Options{Dir: t.TempDir(), NoFsync: true})
	require.NoError(t, err)
	t.Cleanup(plane.Close)
	return plane
}

// Path returns the absolute path of a file in the checkout, such as "artifacts/examples".
func Path(relative string) string { return filepath.Join(shared.root, relative) }
