package certs

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

const (
	retryInterval = 2 * time.Second
	stepTimeout   = 10 * time.Second
)

// signal wakes a loop. Wake-ups that arrive while the loop is busy merge into one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

// Enqueue implements dynamiccertificates.Listener.
func (s signal) Enqueue() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// repeat calls step now, on each wake-up and after each interval, until ctx ends.
func repeat(ctx context.Context, interval time.Duration, wake signal, step func(context.Context) error) {
	for ctx.Err() == nil {
		stepCtx, cancel := context.WithTimeout(ctx, stepTimeout)
		err := step(stepCtx)
		cancel()
		delay := interval
		if err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "Could not bring the TLS certificates up to date; will retry")
			delay = min(interval, retryInterval)
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-time.After(delay):
		}
	}
}

// followObject is repeat, also woken by each change of the named object.
func followObject(ctx context.Context, client dynamic.ResourceInterface, name string, interval time.Duration, wake signal, step func(context.Context) error) {
	// Selecting by name lets RBAC grant this one object alone.
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &unstructured.Unstructured{},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				options.FieldSelector = byName
				return client.List(ctx, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				options.FieldSelector = byName
				return client.Watch(ctx, options)
			},
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { wake.Enqueue() },
			UpdateFunc: func(any, any) { wake.Enqueue() },
			DeleteFunc: func(any) { wake.Enqueue() },
		},
	})
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { informer.RunWithContext(ctx) })
	repeat(ctx, interval, wake, step)
}
