package app

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/record"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apiserver"
	"github.com/tenantry/tenantry/pkg/catalog"
	"github.com/tenantry/tenantry/pkg/controller"
	"github.com/tenantry/tenantry/pkg/generated/clientset/versioned"
	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/quota"
	"github.com/tenantry/tenantry/pkg/registry"
	"github.com/tenantry/tenantry/pkg/registry/contents"
	"github.com/tenantry/tenantry/pkg/registry/template"
	"github.com/tenantry/tenantry/pkg/registry/tenant"
	"github.com/tenantry/tenantry/pkg/registry/workspace"
	"github.com/tenantry/tenantry/pkg/render"
	"github.com/tenantry/tenantry/pkg/store"
	"github.com/tenantry/tenantry/pkg/worker"
)

// core is the path from a stored Tenant and Workspace to a namespace. Features add to its parts.
type core struct {
	*apiserver.Environment
	catalog  *catalog.Catalog
	host     *provision.Cluster
	renderer *render.Renderer
	recorder record.EventRecorder
	platform access.Platform
	contents *contents.Checker
	quota    *quota.Service

	tenants    *controller.Tenants
	workspaces *controller.Workspaces

	tenantKind    *registry.Kind[*v1alpha1.Tenant]
	workspaceKind *registry.Kind[*v1alpha1.Workspace]
	templateKind  *registry.Kind[*v1alpha1.WorkspaceTemplate]
}

func newCore(env *apiserver.Environment) (*core, error) {
	c := &core{Environment: env, renderer: &render.Renderer{}, platform: access.Platform{Authorizer: env.Authorizer}}
	db := store.New(env.Etcd, env.EtcdPrefix, env.Codecs.LegacyCodec(v1alpha1.SchemeGroupVersion))
	env.Go("store", db.Run)
	env.AddHealthCheck("store", db.Health)
	var err error
	if c.catalog, err = catalog.New(db); err != nil {
		return nil, err
	}
	if c.host, err = provision.NewCluster(env.HostConfig, env.Host, env.HostInformers); err != nil {
		return nil, err
	}
	env.Go("host", c.host.Run)
	c.recordEvents()
	if err := c.addControllers(); err != nil {
		return nil, err
	}
	return c, c.addKinds()
}

func (c *core) recordEvents() {
	broadcaster := record.NewBroadcaster()
	c.recorder = broadcaster.NewRecorder(c.Scheme, corev1.EventSource{Component: "tenantry"})
	c.Go("events", func(ctx context.Context) error {
		defer broadcaster.Shutdown()
		broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: c.Host.CoreV1().Events("")})
		<-ctx.Done()
		return nil
	})
}

func (c *core) addControllers() error {
	client, err := versioned.NewForConfig(c.Loopback)
	if err != nil {
		return err
	}
	metadataClient, err := metadata.NewForConfig(c.HostConfig)
	if err != nil {
		return err
	}
	c.tenants = &controller.Tenants{Catalog: c.catalog, Client: client, Recorder: c.recorder}
	c.workspaces = &controller.Workspaces{Catalog: c.catalog, Host: c.host, Renderer: c.renderer, Client: client, Recorder: c.recorder}
	templates := &controller.Templates{Catalog: c.catalog, Recorder: c.recorder}
	c.tenants.Connect()
	c.workspaces.Connect()
	templates.Connect()
	c.lead(&c.tenants.Loop, &c.workspaces.Loop, &templates.Loop)

	accounts, err := c.workspaces.WatchServiceAccounts(metadataClient)
	if err != nil {
		return err
	}
	secrets, err := c.workspaces.WatchSharedSecrets(c.Namespace)
	if err != nil {
		return err
	}
	c.Go("serviceaccounts", worker.RunInformer(accounts))
	c.Go("shared secrets", worker.RunInformer(secrets))
	return nil
}

// lead runs the loops on the leader, each with a health check.
func (c *core) lead(loops ...*worker.Loop) {
	for _, loop := range loops {
		c.WhileLeading(loop.Name, loop.Run)
		c.AddHealthCheck("controller-"+loop.Name, loop.Health)
	}
}

func (c *core) addKinds() error {
	bindings, err := workspace.NewBindingIndex(c.HostInformers)
	if err != nil {
		return err
	}
	c.contents = &contents.Checker{Host: c.host, Authorizer: c.Authorizer, Namespace: c.Namespace}
	c.templateKind = (&template.Registry{Catalog: c.catalog, Contents: c.contents}).Kind()

	c.tenantKind = (&tenant.Registry{Catalog: c.catalog, Host: c.host, Contents: c.contents, Namespace: c.Namespace}).Kind()
	c.tenantKind.Committed = append(c.tenantKind.Committed,
		func(ctx context.Context, _ *registry.Write[*v1alpha1.Tenant], stored *v1alpha1.Tenant) *v1alpha1.Tenant {
			return c.tenants.Settle(ctx, stored)
		})

	c.workspaceKind = (&workspace.Registry{Catalog: c.catalog, Host: c.host, Bindings: bindings, Contents: c.contents, Namespace: c.Namespace}).Kind()
	c.workspaceKind.Committed = append(c.workspaceKind.Committed,
		func(ctx context.Context, write *registry.Write[*v1alpha1.Workspace], stored *v1alpha1.Workspace) *v1alpha1.Workspace {
			// The controller starts a deletion at once, and may itself be the caller.
			if write.Deleting() {
				return stored
			}
			return c.workspaces.Provision(ctx, stored)
		})
	return nil
}

func (c *core) serve() {
	c.tenantKind.Serve(c.Scheme, c.platform, c.Serve)
	c.workspaceKind.Serve(c.Scheme, c.platform, c.Serve)
	c.templateKind.Serve(c.Scheme, c.platform, c.Serve)
}
