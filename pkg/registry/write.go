package registry

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/util/dryrun"
	"k8s.io/utils/ptr"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/store"
)

type writeKey struct{}

// transact runs a write until nothing overtakes it, and then the kind's Committed hooks.
func (r *REST[T]) transact(ctx context.Context, verb access.Verb, dryRun []string, do func(context.Context, *Write[T]) (runtime.Object, error)) (runtime.Object, error) {
	var write *Write[T]
	var result runtime.Object
	err := r.kind.Table.DB.Transact(ctx, func(ctx context.Context, txn *store.Txn) (err error) {
		write = &Write[T]{Verb: verb, Caller: access.CallerFrom(ctx), Txn: txn, rest: r}
		result, err = do(context.WithValue(ctx, writeKey{}, write), write)
		return err
	})
	if err != nil {
		return nil, err
	}
	stored, ok := result.(T)
	if !ok || dryrun.IsDryRun(dryRun) || len(r.kind.Committed) == 0 || r.kind.Table.WaitFor(ctx, stored) != nil {
		return result, nil
	}
	for _, hook := range r.kind.Committed {
		stored = hook(ctx, write, stored)
	}
	// A hook may return the mirror's object, and the encoder writes to what it is given.
	return stored.DeepCopyObject(), nil
}

// Create stores a new object.
func (r *REST[T]) Create(ctx context.Context, obj runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	return r.transact(ctx, access.Create, options.DryRun, func(ctx context.Context, _ *Write[T]) (runtime.Object, error) {
		return r.generic.Create(ctx, obj.DeepCopyObject(), admit, options)
	})
}

// Update implements rest.Updater. A server-side apply of a new name, or of one that the caller cannot see,
// goes on as a create.
func (r *REST[T]) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, admitCreate rest.ValidateObjectFunc,
	admit rest.ValidateObjectUpdateFunc, mayCreate bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	update := func() (runtime.Object, error) {
		return r.transact(ctx, access.Update, options.DryRun, func(ctx context.Context, _ *Write[T]) (runtime.Object, error) {
			// The errors of a patch would tell what is in the object, so this comes before the patch is tried.
			seen, err := r.find(ctx, name, access.Update)
			if err != nil {
				return nil, err
			}
			updated, _, err := r.generic.Update(ctx, name, sameObject{info, seen, r.kind.Table.Resource}, nil, admit, false, options)
			return updated, err
		})
	}
	updated, err := update()
	if !mayCreate || !apierrors.IsNotFound(err) {
		return updated, false, err
	}

	obj, err := info.UpdatedObject(ctx, r.New())
	if err != nil {
		return nil, false, err
	}
	rest.WipeObjectMetaSystemFields(obj.(T))
	obj.(T).SetResourceVersion("")
	created, createErr := r.Create(ctx, obj, admitCreate, &metav1.CreateOptions{DryRun: options.DryRun})
	if apierrors.IsAlreadyExists(createErr) {
		// Another apply may have won the race to create it.
		if updated, err := update(); !apierrors.IsNotFound(err) {
			return updated, false, err
		}
	}
	return created, createErr == nil, createErr
}

// sameObject keeps an update from reaching an object that replaced the one whose visibility was checked.
type sameObject struct {
	rest.UpdatedObjectInfo
	seen     metav1.Object
	resource schema.GroupResource
}

func (s sameObject) UpdatedObject(ctx context.Context, old runtime.Object) (runtime.Object, error) {
	if old.(metav1.Object).GetUID() != s.seen.GetUID() {
		return nil, apierrors.NewNotFound(s.resource, s.seen.GetName())
	}
	obj, err := s.UpdatedObjectInfo.UpdatedObject(ctx, old)
	if err != nil {
		return nil, err
	}
	// The generic store changes the object, and a PUT hands out the same one on each attempt.
	return obj.DeepCopyObject(), nil
}

// Delete implements rest.GracefulDeleter.
func (r *REST[T]) Delete(ctx context.Context, name string, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	if options == nil {
		options = &metav1.DeleteOptions{}
	}
	verb := access.Delete
	if ptr.Deref(options.PropagationPolicy, "") == metav1.DeletePropagationOrphan || ptr.Deref(options.OrphanDependents, false) { //nolint:staticcheck // Clients can still send it.
		verb = access.Orphan
	}
	var gone bool
	deleted, err := r.transact(ctx, verb, options.DryRun, func(ctx context.Context, write *Write[T]) (deleted runtime.Object, err error) {
		if _, err := r.find(ctx, name, verb); err != nil {
			return nil, err
		}
		deleted, gone, err = r.generic.Delete(ctx, name, func(ctx context.Context, obj runtime.Object) error {
			write.Old, write.New = obj.DeepCopyObject().(T), obj.(T)
			if err := r.review(ctx, write); err != nil {
				return err
			}
			return admit(ctx, obj)
		}, options)
		return deleted, err
	})
	return deleted, gone, err
}

func (r *REST[T]) beginCreate(ctx context.Context, obj runtime.Object, _ *metav1.CreateOptions) (genericregistry.FinishFunc, error) {
	write := ctx.Value(writeKey{}).(*Write[T])
	write.New = obj.(T)
	copyField(obj, r.New(), "Status")
	obj.(T).SetGeneration(1)
	return func(context.Context, bool) {}, r.review(ctx, write)
}

func (r *REST[T]) beginUpdate(ctx context.Context, obj, old runtime.Object, _ *metav1.UpdateOptions) (genericregistry.FinishFunc, error) {
	write := ctx.Value(writeKey{}).(*Write[T])
	write.New, write.Old = obj.(T), old.(T)
	copyField(obj, old.DeepCopyObject(), "Status")
	return func(context.Context, bool) {}, r.review(ctx, write)
}

// review is the one path on which every write is prepared, authorized and checked.
func (r *REST[T]) review(ctx context.Context, write *Write[T]) error {
	kind := r.kind
	write.Errors = nil
	if kind.Prepare != nil {
		if err := kind.Prepare(ctx, write); err != nil {
			return err
		}
	}
	checks := kind.DeleteChecks
	if !write.Deleting() {
		write.Errors = kind.Validate(write.New, write.Old)
		checks = kind.Checks
	}
	// Errors in the input itself say nothing about other objects, so they are answered to anyone.
	err := r.authorize(ctx, write)
	for _, check := range checks {
		if err == nil {
			err = check(ctx, write)
		}
	}
	if len(write.Errors) > 0 {
		return apierrors.NewInvalid(schema.GroupKind{Group: v1alpha1.GroupName, Kind: kind.Name}, write.New.GetName(), write.Errors)
	}
	return err
}

func (r *REST[T]) authorize(ctx context.Context, write *Write[T]) error {
	scope := r.kind.Scope
	if scope == nil {
		return nil
	}
	request := access.Request{Verb: write.Verb, New: write.New}
	if write.Creating() {
		request.Standing = scope.Standing(write.Caller, write.New)
	} else {
		request.Standing, request.Old = scope.Standing(write.Caller, write.Old), write.Old
	}
	decision, held := access.Decide(request), scope.Hold(ctx)
	if decision.Allowed() && held == nil {
		return nil
	}
	switch admin, err := write.ByPlatformAdmin(ctx); {
	case admin || err != nil:
		return err
	case held != nil:
		return apierrors.NewServiceUnavailable(held.Error())
	case decision.Hidden:
		// find let the caller through: it is a platform viewer, or lost its role a moment ago.
		return write.Forbidden("you hold no role that allows this")
	default:
		return write.Forbidden(decision.Refusal)
	}
}
