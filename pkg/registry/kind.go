// Package registry serves a kind from the store. The packages below it hold what is particular to each kind.
package registry

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/store"
)

// Kind describes one kind. Features add their own checks, hooks and columns before it is served.
type Kind[T store.Kind] struct {
	Table      *store.Table[T]
	Name       string
	ShortNames []string
	// Columns stand between the name and Ready.
	Columns []Column[T]
	// Fields are the field selectors beyond metadata.name.
	Fields map[string]Field[T]
	// Scope limits callers to what their tenants allow. Without one, RBAC alone decides.
	Scope Scope[T]

	// Prepare comes first in a create, update or delete. It takes locks and sets the defaults that depend on
	// other objects. Nobody has been authorized yet.
	Prepare Check[T]
	// Validate checks an object by itself. old is nil on a create.
	Validate func(obj, old T) field.ErrorList
	// Checks run on a create or update that the caller may make. They must put up with input that Validate refused.
	Checks []Check[T]
	// DeleteChecks run on a delete that the caller may make.
	DeleteChecks []Check[T]
	// Committed run after a write is stored, so never on a dry run. Each returns the object to answer with.
	// They cannot fail: whatever they leave undone, a controller finishes.
	Committed []func(ctx context.Context, write *Write[T], stored T) T
}

// Check looks at a write that is not stored yet. It may run more than once, and must change nothing elsewhere.
// It adds what is wrong with a field to the write's Errors, and returns any other refusal.
type Check[T store.Kind] func(ctx context.Context, write *Write[T]) error

// Field is a selectable field.
type Field[T store.Kind] struct {
	Value func(T) string
	Index store.Index[T]
}

// Column is a column of kubectl's table.
type Column[T store.Kind] struct {
	Name, Description string
	// Wide columns show only with -o wide.
	Wide bool
	Cell func(caller access.Caller, obj T) string
}

// Scope ties the objects of a kind to tenants.
type Scope[T store.Kind] interface {
	// Standing returns the caller's standing in the object's tenant.
	Standing(caller access.Caller, obj T) access.Standing
	// Viewer is called while the store is held still.
	Viewer(caller access.Caller) Viewer[T]
	// Hold returns an error while only platform admins may be served.
	Hold(ctx context.Context) error
}

// Viewer is what one caller can see.
type Viewer[T store.Kind] interface {
	// Candidates include every object that the caller sees, once each. It is called while the store is held still.
	Candidates() []T
	Sees(obj T) bool
	// Outdated reports whether a change to another kind alters what the caller sees.
	Outdated(change store.Change) bool
}

// Write is one attempt at a create, update or delete.
type Write[T store.Kind] struct {
	Verb access.Verb
	// Old is nil on a create. On a delete New is the same object, and changes to it are stored with the deletion mark.
	Old, New T
	Caller   access.Caller
	Txn      *store.Txn
	// Errors are answered together, in one 422.
	Errors field.ErrorList

	rest *REST[T]
}

// Creating reports whether the write is a create.
func (w *Write[T]) Creating() bool { return w.Verb == access.Create }

// Deleting reports whether the write is a delete.
func (w *Write[T]) Deleting() bool { return w.Verb == access.Delete || w.Verb == access.Orphan }

// ByPlatformAdmin reports whether the caller is a platform admin for this write. It may ask the cluster.
func (w *Write[T]) ByPlatformAdmin(ctx context.Context) (bool, error) {
	verb := rbacVerb(ctx, w.Verb)
	return w.rest.platform.Allows(ctx, verb, w.rest.kind.Table.Resource.Resource, w.New.GetName())
}

// Forbidden returns a 403 for the written object.
func (w *Write[T]) Forbidden(message string) error {
	return apierrors.NewForbidden(w.rest.kind.Table.Resource, w.New.GetName(), errors.New(message))
}

// Conflict returns a 409 for the written object.
func (w *Write[T]) Conflict(message string) error {
	return apierrors.NewConflict(w.rest.kind.Table.Resource, w.New.GetName(), errors.New(message))
}

// KeepFinalizer adds the server's finalizer on a create, and carries it over an update that leaves it out,
// as kubectl replace does. Once the object is being deleted, a platform admin can remove it.
func (w *Write[T]) KeepFinalizer(finalizer string) {
	if w.Creating() || w.Old.GetDeletionTimestamp() == nil {
		AddFinalizer(w.New, finalizer)
	}
}

// AddFinalizer adds a finalizer that the object does not have.
func AddFinalizer(obj metav1.Object, finalizer string) {
	if !slices.Contains(obj.GetFinalizers(), finalizer) {
		obj.SetFinalizers(append(obj.GetFinalizers(), finalizer))
	}
}
