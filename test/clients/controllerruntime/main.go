// Command controllerruntime takes a workspace through its life with controller-runtime, and prints what its cache shows.
// It is a module of its own, so that Tenantry does not depend on controller-runtime.
package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	apply "github.com/tenantry/tenantry/pkg/generated/applyconfiguration/tenancy/v1alpha1"
)

func main() {
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

// connect returns a client that reads from a cache, as a manager's does.
func connect(ctx context.Context) (client.Client, error) {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	informers, err := cache.New(config, cache.Options{Scheme: scheme})
	if err != nil {
		return nil, err
	}
	go func() { _ = informers.Start(ctx) }() // It fails only when started twice.
	informers.WaitForCacheSync(ctx)
	return client.New(config, client.Options{Scheme: scheme, FieldOwner: "example", Cache: &client.CacheOptions{Reader: informers}})
}

func run(name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 90*time.Second)
	defer cancel()
	c, err := connect(ctx)
	if err != nil {
		return err
	}
	workspace := &v1alpha1.Workspace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	member := apply.Member().WithKind(v1alpha1.GroupKind).WithName("qa").WithRole(v1alpha1.RoleView)
	label := client.RawPatch(client.Merge.Type(), []byte(`{"metadata":{"labels":{"stage":"test"}}}`))

	var last []string
	for _, step := range []func() error{
		func() error { return nil },
		func() error { return c.Create(ctx, workspace) },
		func() error { return c.Patch(ctx, workspace, label) },
		func() error {
			return c.Apply(ctx, apply.Workspace(name).WithSpec(apply.WorkspaceSpec().WithMembers(member)))
		},
		func() error { return c.Delete(ctx, workspace) },
	} {
		if err := step(); err != nil {
			return err
		}
		if last, err = awaitChange(ctx, c, last); err != nil {
			return err
		}
		fmt.Println(last)
	}
	return nil
}

func awaitChange(ctx context.Context, c client.Reader, last []string) (seen []string, err error) {
	err = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		var list v1alpha1.WorkspaceList
		err := c.List(ctx, &list)
		seen = nil
		for _, workspace := range list.Items {
			seen = append(seen, fmt.Sprintf("%s stage=%s members=%d", workspace.Name, workspace.Labels["stage"], len(workspace.Spec.Members)))
		}
		slices.Sort(seen)
		return !slices.Equal(seen, last), err
	})
	return seen, err
}
