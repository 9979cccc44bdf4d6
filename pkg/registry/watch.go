package registry

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/util/flowcontrol"
	"k8s.io/utils/ptr"

	"github.com/tenantry/tenantry/pkg/store"
)

const (
	// A watch that sees everything asks often whether it still may. One that does not loses nothing by asking rarely.
	adminReviewPeriod  = 10 * time.Second
	scopedReviewPeriod = time.Minute
)

var errAccessChanged = apierrors.NewResourceExpired("your access has changed; list again")

// watcher reads the store's history at its own pace, so a slow one holds up nobody. If it falls off the end, it expires.
type watcher[T store.Kind] struct {
	*query[T]
	rest      *REST[T]
	bookmarks bool
	revision  int64
	events    chan watch.Event
	stop      context.CancelFunc
}

func (w *watcher[T]) ResultChan() <-chan watch.Event { return w.events }
func (w *watcher[T]) Stop()                          { w.stop() }

// Watch implements rest.Watcher.
func (r *REST[T]) Watch(ctx context.Context, options *metainternalversion.ListOptions) (watch.Interface, error) {
	q, err := r.newQuery(ctx, "watch", options)
	if err != nil {
		return nil, err
	}
	w := &watcher[T]{query: q, rest: r, bookmarks: options.AllowWatchBookmarks, events: make(chan watch.Event)}
	if w.revision, err = r.revision(options); storage.IsTooLargeResourceVersion(err) {
		// The mirror is current, so this one is from before a restore. A client that retried would get in once revisions repeat.
		return nil, apierrors.NewResourceExpired("the resource version is from before a restore; list again")
	} else if err != nil {
		return nil, err
	}
	var initial []T
	if ptr.Deref(options.SendInitialEvents, w.revision == 0) {
		if initial, w.revision, err = q.snapshot(0, ""); err != nil {
			return nil, err
		}
	} else {
		// The caller sees now what it saw at the revision, or else the history holds a change that ends the watch.
		r.kind.Table.DB.View(func(view store.View) {
			q.look()
			if w.revision == 0 {
				w.revision = view.Revision
			}
		})
	}

	// Until this call, the watch holds one of the seats that priority and fairness shares out among all requests.
	flowcontrol.WatchInitialized(ctx)
	ctx, w.stop = context.WithCancel(ctx)
	go func() {
		defer close(w.events)
		for _, obj := range initial {
			w.send(ctx, watch.Added, obj.DeepCopyObject())
		}
		if ptr.Deref(options.SendInitialEvents, false) {
			w.bookmark(ctx, map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		}
		if failure := (*apierrors.StatusError)(nil); errors.As(w.follow(ctx), &failure) {
			w.send(ctx, watch.Error, ptr.To(failure.Status()))
		}
	}()
	return w, nil
}

func (w *watcher[T]) follow(ctx context.Context) error {
	period := scopedReviewPeriod
	if !w.scoped {
		period = adminReviewPeriod
	}
	review := time.NewTicker(period)
	defer review.Stop()
	for {
		next, err := w.catchUp(ctx)
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-next:
		case <-review.C:
			if scoped, err := w.rest.isScoped(ctx, "watch", w.name); err != nil {
				return err
			} else if scoped != w.scoped {
				return errAccessChanged
			}
			w.bookmark(ctx, nil)
		}
	}
}

func (w *watcher[T]) catchUp(ctx context.Context) (next <-chan struct{}, err error) {
	var changes []store.Change
	var known bool
	from := w.revision
	w.kind.Table.DB.View(func(view store.View) {
		changes, known = view.Since(from)
		w.revision, next = view.Revision, view.Next()
	})
	if !known {
		return nil, expired(from)
	}
	// This comes before any event is sent: whoever was revoked gets nothing more, not even what is overdue.
	if w.scoped && slices.ContainsFunc(changes, w.viewer.Outdated) {
		return nil, errAccessChanged
	}
	for _, change := range changes {
		if change.Resource != w.kind.Table.Resource.Resource {
			continue
		}
		switch was, is := w.admits(change.Old), w.admits(change.New); {
		case was && is:
			w.send(ctx, watch.Modified, change.New.DeepCopyObject())
		case is:
			w.send(ctx, watch.Added, change.New.DeepCopyObject())
		case was:
			last := change.Old.DeepCopyObject().(T)
			last.SetResourceVersion(store.ResourceVersion(change.Revision))
			w.send(ctx, watch.Deleted, last)
		}
	}
	return next, nil
}

func (w *watcher[T]) bookmark(ctx context.Context, annotations map[string]string) {
	if w.bookmarks {
		mark := w.kind.Table.New()
		mark.SetResourceVersion(store.ResourceVersion(w.revision))
		mark.SetAnnotations(annotations)
		w.send(ctx, watch.Bookmark, mark)
	}
}

func (w *watcher[T]) send(ctx context.Context, kind watch.EventType, obj runtime.Object) {
	if ctx.Err() == nil {
		select {
		case w.events <- watch.Event{Type: kind, Object: obj}:
		case <-ctx.Done():
		}
	}
}
