package app

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/placement"
	"github.com/tenantry/tenantry/pkg/registry"
	"github.com/tenantry/tenantry/pkg/registry/membercluster"
)

type placementFeature struct{}

func (*placementFeature) addFlags(*pflag.FlagSet) {}

func (*placementFeature) install(_ context.Context, c *core) error {
	secrets := c.Host.CoreV1().Secrets(c.Namespace)
	controller := &placement.Controller{
		Catalog: c.catalog, Renderer: c.renderer, Input: c.workspaces.Input, Secrets: secrets, Ledger: c.quota, Recorder: c.recorder,
	}
	if err := controller.Connect(); err != nil {
		return err
	}
	c.WhileLeading("memberclusters", controller.Run)
	c.lead(&controller.Rows)
	c.workspaces.Cleanups = append(c.workspaces.Cleanups, controller.Cleanup)

	(&membercluster.Registry{Table: controller.Clusters, Secrets: secrets}).Kind().Serve(c.Scheme, c.platform, c.Serve)
	c.tenantKind.Checks = append(c.tenantKind.Checks, func(_ context.Context, w *registry.Write[*v1alpha1.Tenant]) error {
		w.Errors = append(w.Errors, validation.AllowedClusters(w.New)...)
		return nil
	})
	c.workspaceKind.Checks = append(c.workspaceKind.Checks, (&placement.Checker{Controller: controller, Contents: c.contents}).Check)
	c.workspaceKind.Columns = append(c.workspaceKind.Columns, registry.Column[*v1alpha1.Workspace]{
		Name: "Clusters", Description: "The workspace's state on each member cluster.", Wide: true, Cell: placement.ClustersCell,
	})
	return nil
}
