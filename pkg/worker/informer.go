package worker

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// OnAnyChange returns an informer's event handler that needs only the object's name.
func OnAnyChange(changed func(name cache.ObjectName, deleted bool)) cache.ResourceEventHandlerFuncs {
	notify := func(obj any, deleted bool) {
		if name, err := cache.DeletionHandlingObjectToName(obj); err == nil {
			changed(name, deleted)
		}
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { notify(obj, false) },
		UpdateFunc: func(_, obj any) { notify(obj, false) },
		DeleteFunc: func(obj any) { notify(obj, true) },
	}
}

// DropManagedFields is an informer's transform that halves the memory of a small object.
func DropManagedFields(obj any) (any, error) {
	if object, ok := obj.(metav1.Object); ok && object.GetManagedFields() != nil {
		object.SetManagedFields(nil)
	}
	return obj, nil
}

// WaitForCache returns once an informer has read what the error calls it.
func WaitForCache(ctx context.Context, informer cache.SharedInformer, what string) error {
	if informer.HasSynced() {
		return nil
	}
	select {
	case <-informer.HasSyncedChecker().Done():
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting to read the cluster's %s: %w", what, ctx.Err())
	}
}

// RunInformer adapts an informer to a task that runs until its context ends.
func RunInformer(informer cache.SharedInformer) func(context.Context) error {
	return func(ctx context.Context) error {
		informer.RunWithContext(ctx)
		return nil
	}
}
