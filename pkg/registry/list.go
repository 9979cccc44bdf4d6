package registry

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/store"
)

const nameField = "metadata.name"

// query is a list or watch of one caller.
type query[T store.Kind] struct {
	kind   *Kind[T]
	labels labels.Selector
	fields fields.Selector
	// name is set if the selector asks for one object.
	name   string
	caller access.Caller
	// scoped is false for a caller who sees everything.
	scoped bool
	viewer Viewer[T]
}

func (r *REST[T]) newQuery(ctx context.Context, verb string, options *metainternalversion.ListOptions) (*query[T], error) {
	q := &query[T]{kind: r.kind, labels: options.LabelSelector, fields: options.FieldSelector, caller: access.CallerFrom(ctx)}
	if q.labels == nil {
		q.labels = labels.Everything()
	}
	if q.fields == nil {
		q.fields = fields.Everything()
	}
	for _, requirement := range q.fields.Requirements() {
		if _, known := r.kind.Fields[requirement.Field]; !known && requirement.Field != nameField {
			supported := append([]string{nameField}, slices.Sorted(maps.Keys(r.kind.Fields))...)
			return nil, apierrors.NewBadRequest(fmt.Sprintf("%q is not a known field selector: use %s", requirement.Field, strings.Join(supported, " or ")))
		}
	}
	q.name, _ = q.fields.RequiresExactMatch(nameField)
	var err error
	if q.scoped, err = r.isScoped(ctx, verb, q.name); err != nil {
		return nil, err
	}
	// Even a caller who would accept an old answer must not be served on an old membership.
	return q, r.kind.Table.DB.Sync(ctx)
}

func (r *REST[T]) isScoped(ctx context.Context, verb, name string) (bool, error) {
	if r.kind.Scope == nil {
		return false, nil
	}
	if admin, err := r.platform.Allows(ctx, verb, r.kind.Table.Resource.Resource, name); admin || err != nil {
		return false, err
	}
	if err := r.kind.Scope.Hold(ctx); err != nil {
		return false, apierrors.NewServiceUnavailable(err.Error())
	}
	return true, nil
}

// look fixes what the caller sees. It must be called inside a view.
func (q *query[T]) look() {
	if q.scoped {
		q.viewer = q.kind.Scope.Viewer(q.caller)
	}
}

func (q *query[T]) sees(obj T) bool { return !q.scoped || q.viewer.Sees(obj) }

// admits reports whether an object, which may be nil, is both permitted and matching.
func (q *query[T]) admits(object store.Object) bool {
	obj, ok := object.(T)
	if !ok || !q.labels.Matches(labels.Set(obj.GetLabels())) {
		return false
	}
	if !q.fields.Empty() {
		values := fields.Set{nameField: obj.GetName()}
		for name, field := range q.kind.Fields {
			values[name] = field.Value(obj)
		}
		if !q.fields.Matches(values) {
			return false
		}
	}
	return q.sees(obj)
}

// candidates uses the narrowest index there is, so that the cost follows the answer.
func (q *query[T]) candidates() []T {
	if q.name != "" {
		var none T
		return slices.DeleteFunc([]T{q.kind.Table.Get(q.name)}, func(obj T) bool { return obj == none })
	}
	for name, field := range q.kind.Fields {
		if value, exact := q.fields.RequiresExactMatch(name); exact && value != "" {
			return field.Index(value)
		}
	}
	if q.scoped {
		return q.viewer.Candidates()
	}
	return q.kind.Table.List()
}

// snapshot returns the objects after a name as they were at a revision, in order. Revision 0 means now.
// An object that the caller no longer sees is left out, whatever the revision.
func (q *query[T]) snapshot(revision int64, after string) (objects []T, at int64, err error) {
	var later []store.Change
	q.kind.Table.DB.View(func(view store.View) {
		at = cmp.Or(revision, view.Revision)
		var known bool
		if later, known = view.Since(at); !known {
			err = expired(at)
			return
		}
		q.look()
		objects = q.candidates()
	})
	if err != nil {
		return nil, 0, err
	}

	first, last := map[string]store.Object{}, map[string]store.Object{}
	for _, change := range later {
		if change.Resource == q.kind.Table.Resource.Resource {
			if _, seen := first[change.Name]; !seen {
				first[change.Name] = change.Old
			}
			last[change.Name] = change.New
		}
	}
	objects = slices.DeleteFunc(objects, func(obj T) bool {
		_, changed := first[obj.GetName()]
		return changed
	})
	for name, old := range first {
		if current, exists := last[name].(T); old != nil && (!exists || q.sees(current)) {
			objects = append(objects, old.(T))
		}
	}
	objects = slices.DeleteFunc(objects, func(obj T) bool { return obj.GetName() <= after || !q.admits(obj) })
	slices.SortFunc(objects, func(a, b T) int { return strings.Compare(a.GetName(), b.GetName()) })
	return objects, at, nil
}

func expired(revision int64) error {
	return apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d; list again", revision))
}

// revision reads the resource version of a request.
func (r *REST[T]) revision(options *metainternalversion.ListOptions) (int64, error) {
	revision, err := strconv.ParseInt(cmp.Or(options.ResourceVersion, "0"), 10, 64)
	if err != nil || revision < 0 {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("invalid resource version %q", options.ResourceVersion))
	}
	if current := r.kind.Table.DB.Revision(); revision > current {
		return 0, storage.NewTooLargeResourceVersionError(uint64(revision), uint64(current), 0)
	}
	return revision, nil
}

// List implements rest.Lister.
func (r *REST[T]) List(ctx context.Context, options *metainternalversion.ListOptions) (runtime.Object, error) {
	q, err := r.newQuery(ctx, "list", options)
	if err != nil {
		return nil, err
	}
	revision, err := r.revision(options)
	if err != nil {
		return nil, err
	}
	var after string
	if options.Continue != "" {
		if after, revision, err = storage.DecodeContinue(options.Continue, "/"); err != nil {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("invalid continue token: %v", err))
		}
	} else if options.ResourceVersionMatch != metav1.ResourceVersionMatchExact {
		revision = 0
	}
	objects, revision, err := q.snapshot(revision, strings.TrimPrefix(after, "/"))
	if err != nil {
		return nil, err
	}

	list := r.NewList()
	listMeta := list.(metav1.ListInterface)
	listMeta.SetResourceVersion(store.ResourceVersion(revision))
	// The token and the count come from what the caller sees, so they say nothing about the rest.
	if remaining := int64(len(objects)) - options.Limit; options.Limit > 0 && remaining > 0 {
		objects = objects[:options.Limit]
		token, err := storage.EncodeContinue("/"+objects[len(objects)-1].GetName(), "/", revision)
		if err != nil {
			return nil, err
		}
		listMeta.SetContinue(token)
		listMeta.SetRemainingItemCount(&remaining)
	}
	items := make([]runtime.Object, len(objects))
	for i, obj := range objects {
		items[i] = obj
	}
	return list, meta.SetList(list, items)
}
