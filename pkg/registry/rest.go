package registry

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/store"
)

// Category lists all of Tenantry's kinds with "kubectl get tenantry".
const Category = "tenantry"

// REST serves one kind. It has no deletecollection.
type REST[T store.Kind] struct {
	kind     *Kind[T]
	platform access.Platform
	// generic is a named field: embedded, it would serve verbs that skip the access checks.
	generic *genericregistry.Store
}

var _ interface {
	rest.Storage
	rest.Scoper
	rest.Lister
	rest.Watcher
	rest.CreaterUpdater
	rest.Getter
	rest.GracefulDeleter
	rest.ResetFieldsStrategy
} = &REST[*v1alpha1.Tenant]{}

// Serve registers the kind and its status subresource.
func (k *Kind[T]) Serve(typer runtime.ObjectTyper, platform access.Platform, serve func(resource string, storage rest.Storage)) {
	r := &REST[T]{kind: k, platform: platform}
	strategy := newStrategy(typer)
	r.generic = r.newGeneric(strategy)
	r.generic.UpdateStrategy = strategy
	r.generic.BeginCreate = r.beginCreate
	r.generic.BeginUpdate = r.beginUpdate
	serve(k.Table.Resource.Resource, r)

	status := r.newGeneric(strategy)
	status.UpdateStrategy = statusStrategy{strategy}
	serve(k.Table.Resource.Resource+"/status", &statusREST{generic: status})
}

func (r *REST[T]) newGeneric(strategy strategy) *genericregistry.Store {
	table := r.kind.Table
	return &genericregistry.Store{
		NewFunc:                  r.New,
		NewListFunc:              table.NewList,
		DefaultQualifiedResource: table.Resource,
		KeyFunc: func(ctx context.Context, name string) (string, error) {
			return genericregistry.NoNamespaceKeyFunc(ctx, "/"+table.Resource.Resource, name)
		},
		ObjectNameFunc:          func(obj runtime.Object) (string, error) { return obj.(T).GetName(), nil },
		EnableGarbageCollection: true,
		CreateStrategy:          strategy,
		DeleteStrategy:          strategy,
		ReturnDeletedObject:     true,
		TableConvertor:          r,
		Storage:                 genericregistry.DryRunnableStorage{Storage: table.Storage, Codec: table.Codec()},
	}
}

// New implements rest.Storage.
func (r *REST[T]) New() runtime.Object { return r.kind.Table.New() }

// NewList implements rest.Lister.
func (r *REST[T]) NewList() runtime.Object { return r.kind.Table.NewList() }

// Destroy implements rest.Storage. The etcd client belongs to the server.
func (r *REST[T]) Destroy() {}

// NamespaceScoped implements rest.Scoper.
func (r *REST[T]) NamespaceScoped() bool { return false }

// GetSingularName implements rest.SingularNameProvider.
func (r *REST[T]) GetSingularName() string { return strings.ToLower(r.kind.Name) }

// ShortNames implements rest.ShortNamesProvider.
func (r *REST[T]) ShortNames() []string { return r.kind.ShortNames }

// Categories implements rest.CategoriesProvider. Kinds that most people may not list stay out of the category,
// or it would fail for them.
func (r *REST[T]) Categories() []string {
	if r.kind.Scope == nil {
		return nil
	}
	return []string{Category}
}

// GetResetFields implements rest.ResetFieldsStrategy.
func (r *REST[T]) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return resetFields("status")
}

// Get implements rest.Getter.
func (r *REST[T]) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	if err := r.kind.Table.DB.Sync(ctx); err != nil {
		return nil, err
	}
	obj, err := r.find(ctx, name, access.Read)
	if err != nil {
		return nil, err
	}
	return obj.DeepCopyObject(), nil
}

// find answers for an object that the caller may not see exactly as for one that does not exist, also when the
// cluster cannot be asked.
func (r *REST[T]) find(ctx context.Context, name string, verb access.Verb) (T, error) {
	var none T
	obj := r.kind.Table.Get(name)
	if scope := r.kind.Scope; scope != nil {
		held := scope.Hold(ctx)
		if obj == none || held != nil || !access.Decide(access.Request{Verb: access.Read, Standing: scope.Standing(access.CallerFrom(ctx), obj), Old: obj}).Allowed() {
			admin, err := r.platform.Allows(ctx, rbacVerb(ctx, verb), r.kind.Table.Resource.Resource, name)
			if !admin && err == nil && verb != access.Read {
				admin, err = r.platform.Allows(ctx, "get", r.kind.Table.Resource.Resource, name)
			}
			switch {
			case err != nil:
				return none, err
			case !admin && held != nil:
				return none, apierrors.NewServiceUnavailable(held.Error())
			case !admin:
				obj = none
			}
		}
	}
	if obj == none {
		return none, apierrors.NewNotFound(r.kind.Table.Resource, name)
	}
	return obj, nil
}

func rbacVerb(ctx context.Context, verb access.Verb) string {
	switch verb {
	case access.Read:
		return "get"
	case access.Create:
		return "create"
	case access.Update:
		if info, ok := request.RequestInfoFrom(ctx); ok && info.Verb == "patch" {
			return "patch"
		}
		return "update"
	default:
		return "delete"
	}
}
