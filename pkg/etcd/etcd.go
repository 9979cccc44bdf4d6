// Package etcd opens Tenantry's store: an etcd inside this process, or an external cluster.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.etcd.io/etcd/client/pkg/v3/logutil"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/utils/clock"
)

// historyRetention is the least time for which a watch or a paginated list can be resumed.
const historyRetention = 5 * time.Minute

const pingTimeout = 2 * time.Second

// Options say where the data is kept.
type Options struct {
	DataDir  string
	Servers  []string
	CAFile   string
	CertFile string
	KeyFile  string
	Prefix   string
	// MinFreeMiB is the free space on the disk of DataDir below which writes are refused.
	MinFreeMiB uint64
}

// NewOptions returns the defaults, which embed etcd.
func NewOptions() *Options {
	return &Options{DataDir: "/var/lib/tenantry", Prefix: "/tenantry", MinFreeMiB: defaultMinFreeMiB}
}

// AddFlags registers a flag for each option.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.DataDir, "data-dir", o.DataDir, "Directory of the embedded etcd. Unused with --etcd-servers.")
	flags.Uint64Var(&o.MinFreeMiB, "data-dir-min-free-mib", o.MinFreeMiB, "Writes are refused while the disk of --data-dir has less free space than this.")
	flags.StringSliceVar(&o.Servers, "etcd-servers", o.Servers, "URLs of an external etcd cluster, to use instead of the embedded one.")
	flags.StringVar(&o.CAFile, "etcd-cafile", o.CAFile, "CA bundle that verifies --etcd-servers.")
	flags.StringVar(&o.CertFile, "etcd-certfile", o.CertFile, "Client certificate for --etcd-servers.")
	flags.StringVar(&o.KeyFile, "etcd-keyfile", o.KeyFile, "Private key of --etcd-certfile.")
	flags.StringVar(&o.Prefix, "etcd-prefix", o.Prefix, "Prefix of every key that Tenantry keeps in etcd.")
}

// KeyPrefix returns what every key starts with, given --etcd-prefix.
func KeyPrefix(prefix string) string { return path.Join("/", prefix) + "/" }

// Embedded reports whether etcd runs inside this process.
func (o *Options) Embedded() bool {
	return len(o.Servers) == 0
}

func (o *Options) hasTLSFiles() bool {
	return o.CAFile != "" || o.CertFile != "" || o.KeyFile != ""
}

// Validate returns every problem with the options.
func (o *Options) Validate() []error {
	var errs []error
	if o.Embedded() && o.DataDir == "" {
		errs = append(errs, errors.New("set --data-dir or --etcd-servers"))
	}
	if o.Embedded() && o.hasTLSFiles() {
		errs = append(errs, errors.New("--etcd-cafile, --etcd-certfile and --etcd-keyfile need --etcd-servers"))
	}
	if (o.CertFile == "") != (o.KeyFile == "") {
		errs = append(errs, errors.New("--etcd-certfile and --etcd-keyfile must be set together"))
	}
	if !strings.HasPrefix(o.Prefix, "/") {
		errs = append(errs, fmt.Errorf("--etcd-prefix %q must start with a slash", o.Prefix))
	}
	for _, server := range o.Servers {
		if o.hasTLSFiles() && strings.HasPrefix(server, "http://") {
			errs = append(errs, fmt.Errorf("--etcd-servers %q would ignore the TLS files; use https://", server))
		}
	}
	return errs
}

// Open returns a client and the function that closes the store. ctx bounds only the opening.
// An external cluster need not be reachable yet.
func Open(ctx context.Context, o *Options) (*kubernetes.Client, func(), error) {
	if o.Embedded() {
		return openEmbedded(ctx, o)
	}
	return openExternal(o)
}

// Attach is Open for a tool: if a server runs on the data directory, it connects to that one's etcd.
func Attach(ctx context.Context, o *Options) (*kubernetes.Client, func(), error) {
	client, closeStore, err := Open(ctx, o)
	if !errors.Is(err, errInUse) {
		return client, closeStore, err
	}
	socket, err := SocketPath(o.DataDir)
	if err != nil || !answers(ctx, socket) {
		return nil, nil, fmt.Errorf("data directory %q is in use by a process that cannot be reached from here; run this in the server's container, once it has started", o.DataDir)
	}
	return openExternal(&Options{Servers: []string{"unix://" + socket}})
}

// Ping fails unless etcd has a quorum and answers. A watch cannot tell: the client reconnects it without a word.
func Ping(ctx context.Context, kv clientv3.KV) error {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if _, err := kv.Get(ctx, "/", clientv3.WithCountOnly()); err != nil {
		return fmt.Errorf("etcd does not answer: %w", err)
	}
	return nil
}

func openExternal(o *Options) (*kubernetes.Client, func(), error) {
	logger, _, err := newLogger()
	if err != nil {
		return nil, nil, err
	}
	// gRPC's default would wait up to two minutes before it notices that etcd is back.
	reconnect := backoff.DefaultConfig
	reconnect.MaxDelay = 3 * time.Second
	// No DialTimeout: with one, the client waits for a connection and fails without it.
	config := clientv3.Config{
		Endpoints:            o.Servers,
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 5 * time.Second,
		DialOptions: []grpc.DialOption{
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 10 * time.Second}),
		},
		Logger: logger,
	}
	if o.hasTLSFiles() {
		files := transport.TLSInfo{TrustedCAFile: o.CAFile, CertFile: o.CertFile, KeyFile: o.KeyFile}
		if config.TLS, err = files.ClientConfig(); err != nil {
			return nil, nil, fmt.Errorf("loading the TLS files for etcd: %w", err)
		}
	}
	client, err := kubernetes.New(config)
	if err != nil {
		return nil, nil, fmt.Errorf("creating the etcd client: %w", err)
	}
	compactor := etcd3.NewCompactor(client.Client, historyRetention, clock.RealClock{}, nil)
	return client, func() {
		compactor.Stop()
		_ = client.Close() // Reports only that its own context was cancelled.
	}, nil
}

// newLogger returns a logger for etcd's errors, and its level.
func newLogger() (*zap.Logger, zap.AtomicLevel, error) {
	config := logutil.DefaultZapLoggerConfig
	config.Level = zap.NewAtomicLevelAt(zap.ErrorLevel)
	config.DisableStacktrace = true
	logger, err := config.Build()
	if err != nil {
		return nil, config.Level, fmt.Errorf("creating the etcd logger: %w", err)
	}
	return logger.Named("etcd"), config.Level, nil
}
