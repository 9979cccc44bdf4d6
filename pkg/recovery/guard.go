// Package recovery notices when the store knows less than the cluster: after a restore from an old backup, or after its loss.
package recovery

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/tenantry/tenantry/pkg/store"
	"github.com/tenantry/tenantry/pkg/worker"
)

const (
	// An edit or a deletion may revoke access, so it is recorded at once, but no sooner than this after the last checkpoint.
	checkpointGap = 100 * time.Millisecond
	// A store that lacks a new object only leaves an orphan, so a burst of creates can share one checkpoint.
	createDelay  = 250 * time.Millisecond
	retryDelay   = 500 * time.Millisecond
	checkTimeout = 10 * time.Second
	holdTimeout  = 5 * time.Second
	flushTimeout = time.Second
)

// verdict is what was found for one load of the mirror.
type verdict struct {
	loads int64
	hold  error
	epoch int64
	// replaced is closed when there is a later verdict.
	replaced chan struct{}
}

// Config is what a Guard works with.
type Config struct {
	DB   *store.DB
	Etcd clientv3.KV
	// Prefix is the store's, and ends with a slash.
	Prefix    string
	Host      kubernetes.Interface
	Namespace string
	Recorder  record.EventRecorder
}

// Guard implements catalog.Recovery. It runs on every replica, and all of its writes are conditional.
type Guard struct {
	Config
	verdict atomic.Pointer[verdict]
	failure atomic.Pointer[error]

	// These belong to Run. They are as last read or written.
	state    state
	mark     mark
	revision int64
	digester digester
}

// NewGuard returns a guard that holds until Run has looked at the store.
func NewGuard(config Config) *Guard {
	g := &Guard{Config: config}
	g.verdict.Store(&verdict{loads: -1, replaced: make(chan struct{})})
	g.failure.Store(new(error))
	return g
}

// Hold returns an error while the store is an unconfirmed old backup, or that cannot be ruled out.
func (g *Guard) Hold(ctx context.Context) error {
	if current := g.verdict.Load(); current.loads == g.DB.Loads() {
		return current.hold
	}
	ctx, cancel := context.WithTimeout(ctx, holdTimeout)
	defer cancel()
	for {
		current := g.verdict.Load()
		if current.loads == g.DB.Loads() {
			return current.hold
		}
		select {
		case <-current.replaced:
		case <-ctx.Done():
			return errors.Join(errors.New("the server cannot tell yet whether its store is current"), *g.failure.Load())
		}
	}
}

// Epoch rises with each confirmation.
func (g *Guard) Epoch() int64 { return g.verdict.Load().epoch }

// Health fails during a hold, and while the store's position cannot be compared or recorded.
func (g *Guard) Health() error { return errors.Join(g.verdict.Load().hold, *g.failure.Load()) }

func (g *Guard) publish(loads int64, hold error) {
	previous := g.verdict.Swap(&verdict{loads: loads, hold: hold, epoch: max(g.state.Epoch, g.mark.Epoch), replaced: make(chan struct{})})
	close(previous.replaced)
	switch {
	case hold != nil && previous.hold == nil:
		holdGauge.Set(1)
		klog.ErrorS(hold, "Holding: the store is older than the cluster")
	case hold == nil && previous.hold != nil:
		holdGauge.Set(0)
		klog.InfoS("The hold has ended")
	}
}

// Run compares the store with the cluster whenever either changes, until the context ends.
func (g *Guard) Run(ctx context.Context) error {
	marks := coreinformers.NewFilteredConfigMapInformer(g.Host, g.Namespace, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, ConfigMapName).String()
	})
	touched := make(chan struct{}, 1)
	if _, err := marks.AddEventHandler(worker.OnAnyChange(func(cache.ObjectName, bool) {
		worker.Signal(touched)
	})); err != nil {
		return err
	}
	var informer sync.WaitGroup
	defer informer.Wait()
	informer.Go(func() { marks.RunWithContext(ctx) })

	for ctx.Err() == nil {
		switch err := g.check(ctx); {
		case err == nil:
			g.failure.Store(new(error))
			g.awaitChange(ctx, marks.GetStore(), touched)
		case errors.Is(err, errOvertaken):
			worker.Pause(ctx, checkpointGap)
		case ctx.Err() == nil:
			if previous := *g.failure.Swap(&err); previous == nil {
				klog.ErrorS(err, "Cannot compare the store with the cluster; retrying")
			}
			worker.Pause(ctx, retryDelay)
		}
	}
	if err := g.flush(ctx); err != nil && !errors.Is(err, errOvertaken) {
		klog.ErrorS(err, "Could not record the last changes; the next start will")
	}
	return nil
}

// awaitChange returns when the next check is due.
func (g *Guard) awaitChange(ctx context.Context, marks cache.Store, touched <-chan struct{}) {
	earliest := time.Now().Add(checkpointGap)
	var due <-chan time.Time
	for {
		var changes []store.Change
		var known bool
		var next <-chan struct{}
		g.DB.View(func(view store.View) {
			changes, known = view.Since(g.revision)
			g.revision, next = view.Revision, view.Next()
		})
		if !known || g.DB.Loads() != g.verdict.Load().loads {
			return
		}
		for _, change := range changes {
			if change.Old != nil && editionOf(change.Old) != editionOf(change.New) {
				worker.Pause(ctx, time.Until(earliest))
				return
			} else if change.Old == nil && due == nil {
				due = time.After(createDelay)
			}
		}
		select {
		case <-next:
		case <-touched:
			cached, found, _ := marks.GetByKey(g.Namespace + "/" + ConfigMapName)
			if !found || cached.(metav1.Object).GetResourceVersion() != g.mark.meta.ResourceVersion {
				return
			}
		case <-due:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (g *Guard) holdError() error {
	return fmt.Errorf("the cluster has seen changes that Tenantry's store lacks, as after a restore from an old backup. "+
		"Nothing is changed in the cluster until a platform admin has reviewed the tenants and workspaces and runs: "+
		"kubectl -n %s annotate configmap %s %s=true", g.Namespace, ConfigMapName, ConfirmAnnotation)
}
