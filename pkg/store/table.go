package store

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"go.etcd.io/etcd/api/v3/mvccpb"
	apiequality "k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/storage"
	storeerr "k8s.io/apiserver/pkg/storage/errors"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	"k8s.io/client-go/tools/cache"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// Object is an object of any Tenantry kind.
type Object interface {
	metav1.Object
	runtime.Object
	CommonStatus() *v1alpha1.CommonStatus
}

// Kind is a pointer to one Tenantry kind. Its zero value, nil, stands for no object.
type Kind interface {
	comparable
	Object
}

// Table holds the objects of one kind. What its readers return is shared, and must be copied before a change.
type Table[T Kind] struct {
	DB       *DB
	Resource schema.GroupResource
	New      func() T
	NewList  func() runtime.Object
	// Storage reads and writes etcd itself. A write honours the Txn in its context.
	Storage storage.Interface

	objects  cache.Indexer
	handlers []func(old, current T)
}

// NewTable adds a kind to the store.
func NewTable[T Kind](db *DB, resource string, newObject func() T, newList func() runtime.Object) (*Table[T], error) {
	table := &Table[T]{
		DB: db, Resource: v1alpha1.Resource(resource), New: newObject, NewList: newList,
		objects: cache.NewIndexer(cache.DeletionHandlingMetaNamespaceKeyFunc, cache.Indexers{}),
	}
	versioner := storage.APIObjectVersioner{}
	var err error
	table.Storage, err = etcd3.New(db.guarded, nil, db.codec, func() runtime.Object { return newObject() }, newList,
		db.prefix, "/"+resource, table.Resource, identity.NewEncryptCheckTransformer(),
		etcd3.NewDefaultLeaseManagerConfig(), etcd3.NewDefaultDecoder(db.codec, versioner), versioner)
	db.tables[resource] = table
	return table, err
}

// Key is an object's key in Storage.
func (t *Table[T]) Key(name string) string { return "/" + t.Resource.Resource + "/" + name }

// Codec is the encoding of stored objects.
func (t *Table[T]) Codec() runtime.Codec { return t.DB.codec }

// Index finds the objects for which a function returned a key.
type Index[T Kind] func(key string) []T

// AddIndex must be called before the store runs.
func (t *Table[T]) AddIndex(keys func(T) []string) Index[T] {
	name := strconv.Itoa(len(t.objects.GetIndexers()))
	// Neither call can fail: the name is new, and the index function returns no error.
	_ = t.objects.AddIndexers(cache.Indexers{name: func(obj any) ([]string, error) { return keys(obj.(T)), nil }})
	return func(key string) []T {
		found, _ := t.objects.ByIndex(name, key)
		return typed[T](found)
	}
}

// OnChange adds a handler, which must not block. It must be called before the store runs.
func (t *Table[T]) OnChange(handler func(old, current T)) { t.handlers = append(t.handlers, handler) }

// Get returns the mirror's object, or nil.
func (t *Table[T]) Get(name string) T {
	found, _, _ := t.objects.GetByKey(name)
	obj, _ := found.(T)
	return obj
}

// Refresh returns obj with its latest status. If the spec has changed since, it returns obj as it is:
// whoever wrote it may not be allowed to see the change.
func (t *Table[T]) Refresh(obj T) T {
	var none T
	if latest := t.Get(obj.GetName()); latest != none && latest.GetUID() == obj.GetUID() && latest.GetGeneration() == obj.GetGeneration() {
		return latest
	}
	return obj
}

// List returns all of the mirror's objects, in no order.
func (t *Table[T]) List() []T { return typed[T](t.objects.List()) }

// Names returns the names of all objects, once the mirror is current. It waits out an etcd outage.
func (t *Table[T]) Names(ctx context.Context) ([]string, error) {
	err := wait.PollUntilContextCancel(ctx, retryPeriod, true, func(ctx context.Context) (bool, error) { return t.DB.Sync(ctx) == nil, nil })
	return t.names(), err
}

// Update applies a change of the server's own, with no validation, to the latest version of obj. It writes nothing
// if nothing changes, and otherwise returns once the mirror shows the result. change may be called more than once.
func (t *Table[T]) Update(ctx context.Context, obj T, change func(T)) (T, error) {
	wanted := obj.DeepCopyObject().(T)
	change(wanted)
	if t.Get(obj.GetName()) == obj && apiequality.Semantic.DeepEqual(wanted, obj) {
		return obj, nil
	}
	updated := t.New()
	err := t.Storage.GuaranteedUpdate(ctx, t.Key(obj.GetName()), updated, false, storage.NewUIDPreconditions(string(obj.GetUID())),
		storage.SimpleUpdate(func(latest runtime.Object) (runtime.Object, error) {
			change(latest.(T))
			return latest, nil
		}), obj.DeepCopyObject())
	if err != nil {
		return obj, storeerr.InterpretUpdateError(err, t.Resource, obj.GetName())
	}
	return updated, t.WaitFor(ctx, updated)
}

// WaitFor returns once the mirror shows the write that produced obj.
func (t *Table[T]) WaitFor(ctx context.Context, obj T) error {
	revision, err := strconv.ParseInt(obj.GetResourceVersion(), 10, 64)
	if err != nil {
		return err
	}
	return t.DB.WaitFor(ctx, revision)
}

// RemoveFinalizer also completes the deletion of an object that has no finalizer left.
func (t *Table[T]) RemoveFinalizer(ctx context.Context, obj T, finalizer string) error {
	others := func(obj T) []string {
		return slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), func(f string) bool { return f == finalizer })
	}
	uid, version := obj.GetUID(), obj.GetResourceVersion()
	preconditions := &storage.Preconditions{UID: &uid, ResourceVersion: &version}
	var err error
	if obj.GetDeletionTimestamp() != nil && len(others(obj)) == 0 {
		err = t.Storage.Delete(ctx, t.Key(obj.GetName()), t.New(), preconditions, storage.ValidateAllObjectFunc, nil, storage.DeleteOptions{})
	} else {
		// The precondition keeps two finalizers that leave together from leaving the object behind.
		err = t.Storage.GuaranteedUpdate(ctx, t.Key(obj.GetName()), t.New(), false, preconditions,
			storage.SimpleUpdate(func(latest runtime.Object) (runtime.Object, error) {
				latest.(T).SetFinalizers(others(obj))
				return latest, nil
			}), nil)
	}
	if err = storeerr.InterpretDeleteError(err, t.Resource, obj.GetName()); apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (t *Table[T]) decode(kv *mvccpb.KeyValue) (Object, error) {
	obj := t.New()
	if _, _, err := t.DB.codec.Decode(kv.Value, nil, obj); err != nil {
		return nil, fmt.Errorf("decoding %s: %w", kv.Key, err)
	}
	obj.SetResourceVersion(ResourceVersion(kv.ModRevision))
	return obj, nil
}

func (t *Table[T]) swap(name string, obj Object) Object {
	found, _, _ := t.objects.GetByKey(name)
	// The indexer fails only on an object without metadata.
	if obj != nil {
		_ = t.objects.Update(obj)
	} else if found != nil {
		_ = t.objects.Delete(found)
	}
	old, _ := found.(Object)
	return old
}

func (t *Table[T]) names() []string { return t.objects.ListKeys() }

func (t *Table[T]) all() []Object { return typed[Object](t.objects.List()) }

func (t *Table[T]) notify(change Change) {
	old, _ := change.Old.(T)
	current, _ := change.New.(T)
	for _, handler := range t.handlers {
		handler(old, current)
	}
}

func typed[T Object](found []any) []T {
	objects := make([]T, len(found))
	for i, obj := range found {
		objects[i] = obj.(T)
	}
	return objects
}
