package etcd

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
)

func open(t *testing.T, dataDir string) (*kubernetes.Client, func()) {
	t.Helper()
	client, closeStore, err := Open(t.Context(), &Options{DataDir: dataDir})
	require.NoError(t, err)
	t.Cleanup(closeStore)
	return client, closeStore
}

func TestSecondOpenIsRefusedUntilTheFirstCloses(t *testing.T) {
	dataDir := t.TempDir()
	first, closeFirst := open(t, dataDir)

	_, _, err := Open(t.Context(), &Options{DataDir: dataDir})
	require.ErrorContains(t, err, "is in use by another process")
	_, err = first.Status(t.Context(), first.Endpoints()[0])
	require.NoError(t, err, "the refused open must leave the first one's socket alone")

	closeFirst()
	open(t, dataDir)
}

func TestDataAndIdentitySurviveARestart(t *testing.T) {
	dataDir := filepath.Join(t.TempDir(), strings.Repeat("longer than a socket path ", 6))
	client, closeStore := open(t, dataDir)
	_, err := client.Put(t.Context(), "/key", "value")
	require.NoError(t, err)
	before, err := Identity(dataDir)
	require.NoError(t, err)
	closeStore()

	client, _ = open(t, dataDir)
	stored, err := client.Kubernetes.Get(t.Context(), "/key", kubernetes.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, "value", string(stored.KV.GetValue()))
	after, err := Identity(dataDir)
	require.NoError(t, err)
	assert.Equal(t, before, after)
	other, err := Identity(t.TempDir())
	require.NoError(t, err)
	assert.NotEqual(t, before, other)
}

func TestOldCopyNeverRepeatsARevision(t *testing.T) {
	dataDir, copied := t.TempDir(), t.TempDir()
	put := func(dataDir string) int64 {
		client, closeStore := open(t, dataDir)
		defer closeStore()
		response, err := client.Put(t.Context(), "/key", "value")
		require.NoError(t, err)
		return response.Header.Revision
	}
	put(dataDir)
	require.NoError(t, os.CopyFS(copied, os.DirFS(dataDir)))
	lost := put(dataDir)
	assert.Greater(t, put(copied), lost)
}

func TestEmbeddedListensOnlyOnAPrivateSocket(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("reads /proc")
	}
	dataDir := t.TempDir()
	_, closeStore := open(t, dataDir)
	assert.Zero(t, countTCPSockets(t))

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	assert.Equal(t, 1, countTCPSockets(t), "the count must notice a port")
	require.NoError(t, listener.Close())

	socket, err := SocketPath(dataDir)
	require.NoError(t, err)
	assert.True(t, answers(t.Context(), socket))
	dir, err := os.Stat(filepath.Dir(socket))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o700), dir.Mode().Perm())

	closeStore()
	assert.NoDirExists(t, filepath.Dir(socket))
}

func countTCPSockets(t *testing.T) int {
	t.Helper()
	self, err := procfs.Self()
	require.NoError(t, err)
	targets, err := self.FileDescriptorTargets()
	require.NoError(t, err)
	v4, err := os.ReadFile("/proc/self/net/tcp")
	require.NoError(t, err)
	v6, _ := os.ReadFile("/proc/self/net/tcp6") // Absent without IPv6.

	const inodeColumn = 9
	count := 0
	for line := range strings.Lines(string(v4) + string(v6)) {
		for _, target := range targets {
			if target == "socket:["+strings.Fields(line)[inodeColumn]+"]" {
				count++
			}
		}
	}
	return count
}

func TestWatchReportsWritesAndProgress(t *testing.T) {
	client, _ := open(t, t.TempDir())
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	watch := client.Watch(ctx, "/watched", clientv3.WithCreatedNotify())
	require.True(t, (<-watch).Created)

	_, err := client.Put(ctx, "/watched", "value")
	require.NoError(t, err)
	require.Len(t, (<-watch).Events, 1)

	elsewhere, err := client.Put(ctx, "/elsewhere", "value")
	require.NoError(t, err)
	require.NoError(t, client.RequestProgress(ctx))
	progress := <-watch
	require.True(t, progress.IsProgressNotify())
	assert.Equal(t, elsewhere.Header.Revision, progress.Header.Revision)
}

func TestFullStoreShrinksAndAcceptsWritesAgain(t *testing.T) {
	ctx, dataDir := t.Context(), t.TempDir()
	client, closeStore := open(t, dataDir)
	var last *clientv3.PutResponse
	for range 24 {
		var err error
		last, err = client.Put(ctx, "/key", strings.Repeat("x", 1<<20))
		require.NoError(t, err)
	}
	_, err := client.Compact(ctx, last.Header.Revision, clientv3.WithCompactPhysical())
	require.NoError(t, err)
	_, err = etcdserverpb.NewMaintenanceClient(client.ActiveConnection()).Alarm(ctx, &etcdserverpb.AlarmRequest{
		Action: etcdserverpb.AlarmRequest_ACTIVATE, MemberID: last.Header.MemberId, Alarm: etcdserverpb.AlarmType_NOSPACE,
	})
	require.NoError(t, err)
	_, err = client.Put(ctx, "/key", "small")
	require.ErrorIs(t, err, rpctypes.ErrNoSpace)
	closeStore()

	// Space is reclaimed at start, so a restart saves waiting for the interval.
	client, _ = open(t, dataDir)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		_, err := client.Put(ctx, "/key", "small")
		require.NoError(t, err)
	}, 30*time.Second, 20*time.Millisecond)
	status, err := client.Status(ctx, client.Endpoints()[0])
	require.NoError(t, err)
	assert.Less(t, status.DbSize, int64(minReclaimBytes))
}

func TestExternalOpensBeforeEtcdIsReachable(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	client, closeStore, err := Open(t.Context(), &Options{Servers: []string{"unix://" + socket}})
	require.NoError(t, err)
	defer closeStore()

	dataDir := t.TempDir()
	open(t, dataDir)
	require.NoError(t, os.Symlink(filepath.Join(dataDir, socketLink), socket))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err = client.Put(ctx, "/key", "value")
	require.NoError(t, err)
}

func TestOptionsThatWouldBeIgnoredAreRefused(t *testing.T) {
	for name, test := range map[string]struct {
		options Options
		want    string
	}{
		"embedded":            {Options{DataDir: "d", Prefix: "/p"}, ""},
		"external over TLS":   {Options{Servers: []string{"https://e"}, CAFile: "ca", CertFile: "c", KeyFile: "k", Prefix: "/p"}, ""},
		"no store":            {Options{Prefix: "/p"}, "set --data-dir"},
		"TLS without servers": {Options{DataDir: "d", CAFile: "ca", Prefix: "/p"}, "need --etcd-servers"},
		"TLS with plain HTTP": {Options{Servers: []string{"http://e"}, CAFile: "ca", Prefix: "/p"}, "use https://"},
		"half a key pair":     {Options{Servers: []string{"https://e"}, CertFile: "c", Prefix: "/p"}, "set together"},
	} {
		t.Run(name, func(t *testing.T) {
			errs := test.options.Validate()
			if test.want == "" {
				assert.Empty(t, errs)
				return
			}
			require.Len(t, errs, 1)
			assert.ErrorContains(t, errs[0], test.want)
		})
	}
}
