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
	// Replicas, if 2 or more, runs that many servers on one external etcd.
	Replicas int
}

// shared is set by Main before any test runs.
var shared struct {
	root    string
	plane   *localcluster.ControlPlane
	servers []*localcluster.Tenantry
	admin   *Identity
}

// Main is the body of a TestMain. It builds the programs, starts the cluster, runs the tests and exits.
// If TENANTRY_TEST_DIR names a folder, the cluster's state and logs are kept there and used again.
func Main(m *testing.M, options Options) {
	flag.Parse()
	if flag.Lookup("test.list").Value.String() != "" {
		os.Exit(m.Run())
	}
	if err := run(context.Background(), m, options); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func run(ctx context.Context, m *testing.M, options Options) (err error) {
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
	stopServers, err := startServers(ctx, options)
	if err != nil {
		return err
	}
	defer stopServers()
	if shared.admin, err = newIdentity(localcluster.AdminUser, shared.plane.AdminConfig()); err != nil {
		return err
	}
	if m.Run() != 0 {
		for _, server := range shared.servers {
			err = errors.Join(err, errors.New(localcluster.LogTail(server.LogPath(), 60)))
		}
	}
	return err
}

func startServers(ctx context.Context, options Options) (stop func(), err error) {
	if options.Replicas < 2 {
		server, err := shared.plane.StartTenantry(ctx, options.TenantryFlags...)
		if err != nil {
			return nil, err
		}
		shared.servers = []*localcluster.Tenantry{server}
		return server.Kill, nil
	}
	etcd, err := localcluster.StartEtcd(ctx, filepath.Join(shared.plane.Dir(), "tenantry-etcd"), true)
	if err != nil {
		return nil, err
	}
	replicas, err := shared.plane.StartReplicas(ctx, options.Replicas, append([]string{"--etcd-servers=" + etcd.URL}, options.TenantryFlags...)...)
	if err != nil {
		etcd.Stop()
		return nil, err
	}
	shared.servers = replicas.Servers
	return func() {
		replicas.Close()
		etcd.Stop()
	}, nil
}

// Plane is the shared control plane. A test that stops any of it calls RestoreAfter first.
func Plane() *localcluster.ControlPlane { return shared.plane }

// Server is the shared Tenantry process, or the first replica. A test that stops it calls RestoreAfter first.
func Server() *localcluster.Tenantry { return shared.servers[0] }

// Servers are all of the shared Tenantry processes.
func Servers() []*localcluster.Tenantry { return shared.servers }

// RestoreAfter brings the shared cluster back when the test ends, with new Tenantry processes that
// have the package's own flags. The test must not be parallel.
func RestoreAfter(t testing.TB) {
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		require.NoError(t, shared.plane.Start(ctx))
		for _, server := range shared.servers {
			// A clean stop hands the Lease over at once. Whether it was clean is not this test's concern.
			_ = server.Stop()
			require.NoError(t, server.Start(ctx))
		}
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
