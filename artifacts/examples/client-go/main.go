// Command client-go creates a workspace, waits in an informer's cache until it is ready, and lists the caller's workspaces.
//
//	go run . acme-web
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/generated/clientset/versioned"
	"github.com/tenantry/tenantry/pkg/generated/informers/externalversions"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run() error {
	if len(os.Args) != 2 {
		return errors.New("name the workspace to create")
	}
	name := os.Args[1]
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig()
	if err != nil {
		return err
	}
	client, err := versioned.NewForConfig(config)
	if err != nil {
		return err
	}

	// The informer needs no selector: the server sends only what the caller may see.
	factory := externalversions.NewSharedInformerFactory(client, 0)
	cached := factory.Tenancy().V1alpha1().Workspaces().Lister()
	defer factory.Shutdown()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())

	workspace := &v1alpha1.Workspace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if _, err := client.TenancyV1alpha1().Workspaces().Create(ctx, workspace, metav1.CreateOptions{}); err != nil {
		return err
	}
	err = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		seen, err := cached.Get(name)
		return err == nil && meta.IsStatusConditionTrue(seen.Status.Conditions, v1alpha1.ConditionReady), nil
	})
	if err != nil {
		return fmt.Errorf("waiting for workspace %q: %w", name, err)
	}

	mine, err := cached.List(labels.Everything())
	for _, workspace := range mine {
		fmt.Printf("%s belongs to %s\n", workspace.Name, workspace.Spec.Tenant)
	}
	return err
}
