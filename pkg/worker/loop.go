// Package worker runs a controller's reconcile function from a work queue.
package worker

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// EchoDelay gathers the events that a pass's own writes cause into one more pass.
const EchoDelay = 100 * time.Millisecond

const (
	passTimeout = 30 * time.Second
	// stuckAfter is well past passTimeout: only a pass that ignores its context gets there.
	stuckAfter = 4 * passTimeout
	minBackoff = 10 * time.Millisecond
	maxBackoff = 10 * time.Second
)

// Loop reconciles names, each by one worker at a time. It can be run again after it has stopped.
type Loop struct {
	Name    string
	Workers int
	// Reconcile returns when to look at the name again, or 0 to wait for an event. After an error it is retried.
	Reconcile func(ctx context.Context, name string) (time.Duration, error)
	// All returns the names to start with. Names that are added while the loop does not run are dropped.
	All func(ctx context.Context) ([]string, error)
	// Group, if set, sorts names into groups that take turns, so that a long rollout in one delays no other.
	Group func(name string) string

	queue  atomic.Pointer[workqueue.TypedRateLimitingInterface[string]]
	active sync.Map
}

// Add queues a name.
func (l *Loop) Add(name string) { l.AddAfter(name, 0) }

// AddAfter queues a name after a delay. Several calls within the delay give one pass.
func (l *Loop) AddAfter(name string, delay time.Duration) {
	if queue := l.queue.Load(); queue != nil {
		(*queue).AddAfter(name, delay)
	}
}

// Run works until the context ends.
func (l *Loop) Run(ctx context.Context) error {
	config := workqueue.TypedQueueConfig[string]{Name: l.Name}
	if l.Group != nil {
		config.Queue = &turns{group: l.Group, waiting: map[string][]string{}}
	}
	queue := workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](minBackoff, maxBackoff),
		workqueue.TypedRateLimitingQueueConfig[string]{Name: l.Name, DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(
			workqueue.TypedDelayingQueueConfig[string]{Name: l.Name, Queue: workqueue.NewTypedWithConfig(config)})})
	l.queue.Store(&queue)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer queue.ShutDown()
	defer l.queue.Store(nil)

	names, err := l.All(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		queue.Add(name)
	}
	for range l.Workers {
		workers.Go(func() {
			for name, stopped := queue.Get(); !stopped && ctx.Err() == nil; name, stopped = queue.Get() {
				l.pass(ctx, queue, name)
			}
		})
	}
	<-ctx.Done()
	return nil
}

func (l *Loop) pass(ctx context.Context, queue workqueue.TypedRateLimitingInterface[string], name string) {
	defer queue.Done(name)
	l.active.Store(name, time.Now())
	defer l.active.Delete(name)
	passCtx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()

	again, err := l.Reconcile(passCtx, name)
	if again > 0 {
		queue.AddAfter(name, again)
	}
	if err == nil {
		queue.Forget(name)
	} else if ctx.Err() == nil {
		if queue.NumRequeues(name) == 0 {
			klog.ErrorS(err, "Reconcile failed; retrying", "controller", l.Name, "name", name)
		}
		queue.AddRateLimited(name)
	}
}

// Health fails while a pass is stuck.
func (l *Loop) Health() error {
	for name, started := range l.active.Range {
		if age := time.Since(started.(time.Time)); age > stuckAfter {
			return fmt.Errorf("%s has been reconciling %q for %s", l.Name, name, age.Round(time.Second))
		}
	}
	return nil
}
