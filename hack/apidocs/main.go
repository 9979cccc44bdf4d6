// Command apidocs writes the OpenAPI document and the API reference. It needs no cluster.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/klog/v2"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apiserver"
	"github.com/tenantry/tenantry/pkg/registry"
	"github.com/tenantry/tenantry/pkg/store"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run() error {
	if len(os.Args) != 3 {
		return errors.New("usage: apidocs DOCUMENT.json REFERENCE.md")
	}
	// The library would warn that this server, which serves nobody, has no authentication.
	klog.SetLogger(klog.Logger{})
	storage := map[string]rest.Storage{}
	kinds := []string{
		add[*v1alpha1.Tenant, *v1alpha1.TenantList](storage),
		add[*v1alpha1.Workspace, *v1alpha1.WorkspaceList](storage),
		add[*v1alpha1.WorkspaceTemplate, *v1alpha1.WorkspaceTemplateList](storage),
		add[*v1alpha1.IdentityMapping, *v1alpha1.IdentityMappingList](storage),
		add[*v1alpha1.MemberCluster, *v1alpha1.MemberClusterList](storage),
	}
	document, err := apiserver.OpenAPI(storage)
	if err != nil {
		return err
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, append(document, '\n'), "", "  "); err != nil {
		return err
	}
	page, err := reference(document, kinds)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(os.Args[1], indented.Bytes(), 0o644), os.WriteFile(os.Args[2], page, 0o644))
}

func newOf[P runtime.Object]() P { return reflect.New(reflect.TypeFor[P]().Elem()).Interface().(P) }

// add registers a kind with the server's own handlers but no store behind them, and returns its name.
func add[T store.Kind, List runtime.Object](storage map[string]rest.Storage) string {
	name := reflect.TypeFor[T]().Elem().Name()
	resource, _ := meta.UnsafeGuessKindToResource(v1alpha1.SchemeGroupVersion.WithKind(name))
	kind := registry.Kind[T]{Name: name, Table: &store.Table[T]{
		DB: &store.DB{}, Resource: resource.GroupResource(), New: newOf[T], NewList: func() runtime.Object { return newOf[List]() },
	}}
	kind.Serve(runtime.NewScheme(), access.Platform{}, func(resource string, handler rest.Storage) { storage[resource] = handler })
	return name
}
