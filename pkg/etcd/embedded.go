package etcd

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/etcd/server/v3/proxy/grpcproxy/adapter"
	"go.etcd.io/etcd/server/v3/storage"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

const (
	reclaimInterval = time.Minute
	// Defragmenting blocks every request, so it waits until it frees this much, and half of the file.
	minReclaimBytes = 16 << 20
	// revisionTick is shorter than any sustained gap between writes, so the clock stays ahead of them.
	revisionTick = 100 * time.Microsecond
)

func openEmbedded(ctx context.Context, o *Options) (_ *kubernetes.Client, _ func(), err error) {
	dataDir := o.DataDir
	var closers []func()
	closeAll := sync.OnceFunc(func() {
		for _, closeOne := range slices.Backward(closers) {
			closeOne()
		}
	})
	defer func() {
		if err != nil {
			closeAll()
		}
	}()

	unlock, err := lockDataDir(dataDir)
	if err != nil {
		return nil, nil, err
	}
	closers = append(closers, unlock)

	socket, removeSocket, err := reserveSocket(ctx, dataDir)
	if err != nil {
		return nil, nil, fmt.Errorf("preparing the socket of the embedded etcd: %w", err)
	}
	closers = append(closers, removeSocket)

	logger, level, err := newLogger()
	if err != nil {
		return nil, nil, err
	}
	member, err := embed.StartEtcd(embeddedConfig(dataDir, socket, logger.WithOptions(zap.WithFatalHook(explainFatal{dataDir}))))
	if err != nil {
		return nil, nil, fmt.Errorf("starting etcd in %q: %w", dataDir, err)
	}
	closers = append(closers, func() {
		level.SetLevel(zap.PanicLevel) // etcd logs the closing of its own listeners as errors.
		member.Close()
	})
	select {
	case <-member.Server.ReadyNotify():
	case <-member.Server.StopNotify():
		return nil, nil, fmt.Errorf("etcd in %q stopped while starting", dataDir)
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}

	if err := leapRevision(ctx, member.Server); err != nil {
		return nil, nil, fmt.Errorf("advancing the revision of the embedded etcd: %w", err)
	}

	client, err := kubernetes.New(clientv3.Config{Endpoints: []string{"unix://" + socket}, Logger: logger})
	if err != nil {
		return nil, nil, fmt.Errorf("connecting to the embedded etcd: %w", err)
	}
	closers = append(closers, func() { _ = client.Close() })
	// Reads and writes are plain function calls. Watches stay on the socket: etcd's in-process stream has no buffer,
	// so its two ends can block on each other when many watches end at once.
	client.KV = clientv3.NewKVFromKVClient(adapter.KvServerToKvClient(sparingDisk{v3rpc.NewQuotaKVServer(member.Server), o.CheckDisk}), client.Client)

	upkeepCtx, stopUpkeep := context.WithCancel(context.WithoutCancel(ctx))
	var upkeep sync.WaitGroup
	upkeep.Go(func() {
		wait.UntilWithContext(upkeepCtx, func(ctx context.Context) {
			if err := reclaimSpace(ctx, member.Server); err != nil && ctx.Err() == nil {
				klog.ErrorS(err, "Could not reclaim space in the embedded etcd")
			}
		}, reclaimInterval)
	})
	closers = append(closers, upkeep.Wait, stopUpkeep)
	return client, closeAll, nil
}

func embeddedConfig(dataDir, socket string, logger *zap.Logger) *embed.Config {
	config := embed.NewConfig()
	config.Name = "tenantry"
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	config.Dir = filepath.Join(dataDir, databaseDir)
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(logger)

	// etcd has no authentication here, so nothing may listen on the network.
	config.ListenPeerUrls = nil
	config.ListenClientUrls = []url.URL{{Scheme: "unix", Path: socket}}
	config.AdvertiseClientUrls = config.ListenClientUrls
	config.EnableGRPCGateway = false

	// A lone member has no follower to keep history for, and no rival to wait for at start.
	config.SnapshotCount = 2000
	config.SnapshotCatchUpEntries = 10
	config.MaxSnapFiles = 2
	config.MaxWalFiles = 2
	config.TickMs = 50
	config.ElectionMs = 250

	config.AutoCompactionMode = embed.CompactorModePeriodic
	config.AutoCompactionRetention = historyRetention.String()
	// Progress events keep an idle watch's revision ahead of compaction.
	config.WatchProgressNotifyInterval = 5 * time.Second
	return config
}

// leapRevision moves the revision up to one that follows the clock, as `etcdutl snapshot restore --bump-revision` would.
// Any start may be on an old copy of the directory. If revisions came again, a client could resume a watch from the
// lost history, or overwrite an object that it has never seen.
func leapRevision(ctx context.Context, server *etcdserver.EtcdServer) error {
	// This read waits for the log to be replayed, whose conditions hold only at the revisions that they were written for.
	current, err := server.Range(ctx, &etcdserverpb.RangeRequest{Key: []byte("/"), CountOnly: true})
	target := time.Now().UnixNano() / int64(revisionTick)
	if err != nil || current.GetHeader().GetRevision() >= target {
		return err
	}
	tx := server.Backend().BatchTx()
	tx.LockOutsideApply()
	mvcc.UnsafeSetScheduledCompact(tx, target)
	tx.Unlock()
	server.Backend().ForceCommit()
	return server.KV().Restore(server.Backend())
}

// reclaimSpace returns compacted history to the file system, and lets a store that had filled up accept writes again.
func reclaimSpace(ctx context.Context, server *etcdserver.EtcdServer) error {
	full := slices.ContainsFunc(server.Alarms(), func(alarm *etcdserverpb.AlarmMember) bool {
		return alarm.GetAlarm() == etcdserverpb.AlarmType_NOSPACE
	})
	used := server.Backend().SizeInUse()
	free := server.Backend().Size() - used
	if free >= minReclaimBytes && (full || free >= used) {
		if err := server.Defragment(); err != nil {
			return fmt.Errorf("defragmenting: %w", err)
		}
	}
	if !full {
		return nil
	}
	if server.Backend().Size() > storage.DefaultQuotaBytes-minReclaimBytes {
		return errors.New("the database is at its size limit and refuses writes")
	}
	_, err := server.Alarm(ctx, &etcdserverpb.AlarmRequest{
		Action:   etcdserverpb.AlarmRequest_DEACTIVATE,
		MemberID: uint64(server.MemberID()),
		Alarm:    etcdserverpb.AlarmType_NOSPACE,
	})
	return err
}
