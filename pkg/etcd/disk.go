package etcd

import (
	"context"
	"fmt"
	"os"
	"slices"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"
)

// defaultMinFreeMiB leaves room for etcd's next log segment, which takes 64 MB at once, and for the database to grow.
const defaultMinFreeMiB = 100

// CheckDisk fails while the embedded etcd refuses writes for lack of space.
func (o *Options) CheckDisk() error {
	if !o.Embedded() {
		return nil
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(o.DataDir, &disk); err != nil {
		return fmt.Errorf("measuring the disk of %q: %w", o.DataDir, err)
	}
	if free := uint64(float64(disk.Bavail) * float64(disk.Bsize) / (1 << 20)); free < o.MinFreeMiB {
		return fmt.Errorf("the disk of Tenantry's data directory is full, so nothing can be written: %d MiB are free and %d MiB are needed; enlarge the volume", free, o.MinFreeMiB)
	}
	return nil
}

// sparingDisk refuses a write that etcd could die of. That would take discovery down, and namespace deletion with it.
// The server makes all of its writes in transactions.
type sparingDisk struct {
	etcdserverpb.KVServer
	check func() error
}

func (s sparingDisk) Txn(ctx context.Context, request *etcdserverpb.TxnRequest) (*etcdserverpb.TxnResponse, error) {
	if slices.ContainsFunc(request.GetSuccess(), func(op *etcdserverpb.RequestOp) bool { return op.GetRequestRange() == nil }) {
		if err := s.check(); err != nil {
			return nil, err
		}
	}
	return s.KVServer.Txn(ctx, request)
}

// explainFatal follows etcd's last log line, which names the failed call but not what to do.
type explainFatal struct{ dataDir string }

func (e explainFatal) OnWrite(entry *zapcore.CheckedEntry, _ []zapcore.Field) {
	klog.ErrorS(nil, "The embedded etcd cannot go on. If its disk is full, make room and start again: every acknowledged write is kept",
		"dataDir", e.dataDir, "cause", entry.Message)
	klog.Flush()
	os.Exit(1)
}
