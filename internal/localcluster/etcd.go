package localcluster

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
)

// Etcd is a single etcd member in this process. It listens on a private unix socket only.
type Etcd struct {
	// URL is what --etcd-servers takes.
	URL string

	server    *embed.Etcd
	socketDir string
}

// StartEtcd starts an etcd that keeps its data in dir/etcd and its log in dir/etcd.log.
func StartEtcd(ctx context.Context, dir string, noFsync bool) (*Etcd, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// Socket paths end at 107 bytes, which dir may exceed.
	socketDir, err := os.MkdirTemp("", "etcd")
	if err != nil {
		return nil, err
	}
	socket := url.URL{Scheme: "unix", Path: filepath.Join(socketDir, "socket")}

	config := embed.NewConfig()
	config.Dir = filepath.Join(dir, "etcd")
	config.ListenClientUrls, config.AdvertiseClientUrls = []url.URL{socket}, []url.URL{socket}
	config.ListenPeerUrls = nil
	config.EnableGRPCGateway = false
	config.UnsafeNoFsync = noFsync
	config.LogLevel, config.LogOutputs = "warn", []string{filepath.Join(dir, "etcd.log")}
	config.WatchProgressNotifyInterval = 5 * time.Second
	// A lone member waits out one election timeout before it serves.
	config.TickMs, config.ElectionMs = 50, 250

	server, err := embed.StartEtcd(config)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start etcd: %w", err), os.RemoveAll(socketDir))
	}
	etcd := &Etcd{URL: socket.String(), server: server, socketDir: socketDir}
	select {
	case <-server.Server.ReadyNotify():
		return etcd, nil
	case err = <-server.Err():
	case <-ctx.Done():
		err = ctx.Err()
	}
	etcd.Stop()
	return nil, fmt.Errorf("start etcd: %w", err)
}

// Stop shuts etcd down and keeps its data.
func (e *Etcd) Stop() {
	e.server.Close()
	_ = os.RemoveAll(e.socketDir)
}
