package apiserver

import (
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// newExternalScheme knows only what clients see.
func newExternalScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	// The generic server looks for request options and discovery types in the core group.
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	return scheme, scheme.SetVersionPriority(v1alpha1.SchemeGroupVersion)
}

// NewScheme returns the server's scheme, in which the v1alpha1 types are also the internal version.
func NewScheme() (*runtime.Scheme, error) {
	scheme, err := newExternalScheme()
	if err != nil {
		return nil, err
	}
	external := v1alpha1.SchemeGroupVersion
	internal := schema.GroupVersion{Group: external.Group, Version: runtime.APIVersionInternal}
	// Each kind's registry knows which fields can be selected.
	anyField := func(label, value string) (string, string, error) { return label, value, nil }
	for kind, goType := range scheme.KnownTypes(external) {
		if goType.PkgPath() != reflect.TypeFor[v1alpha1.Tenant]().PkgPath() {
			continue
		}
		object, err := scheme.New(external.WithKind(kind))
		if err != nil {
			return nil, err
		}
		scheme.AddKnownTypes(internal, object)
		if err := scheme.AddFieldLabelConversionFunc(external.WithKind(kind), anyField); err != nil {
			return nil, fmt.Errorf("registering %s: %w", kind, err)
		}
	}
	return scheme, nil
}

// withoutProtobuf makes clients fall back to JSON: the types have no protobuf marshallers.
type withoutProtobuf struct {
	runtime.NegotiatedSerializer
}

func (s withoutProtobuf) SupportedMediaTypes() []runtime.SerializerInfo {
	return slices.DeleteFunc(slices.Clone(s.NegotiatedSerializer.SupportedMediaTypes()), func(info runtime.SerializerInfo) bool {
		return info.MediaType == runtime.ContentTypeProtobuf
	})
}
