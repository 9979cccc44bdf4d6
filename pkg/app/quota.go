package app

import (
	"context"

	"github.com/spf13/pflag"
	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/admission"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/ledger"
	"github.com/tenantry/tenantry/pkg/quota"
	"github.com/tenantry/tenantry/pkg/registry"
	"github.com/tenantry/tenantry/pkg/store"
)

type quotaFeature struct{}

func (*quotaFeature) addFlags(*pflag.FlagSet) {}

func (*quotaFeature) install(_ context.Context, c *core) error {
	service, err := quota.NewService(c.catalog, c.host, c.HostInformers.Core().V1().Namespaces().Informer(), ledger.NewEtcd(c.Etcd.KV, c.EtcdPrefix))
	if err != nil {
		return err
	}
	c.quota = service
	c.lead(&service.Balancer)
	for _, loop := range service.EveryReplica() {
		c.Go(loop.Name, loop.Run)
		c.AddHealthCheck("controller-"+loop.Name, loop.Health)
	}

	keeper := admission.NewKeeper(c.Host, "quota", func(context.Context) (admission.Objects, error) {
		return admission.Objects{Webhooks: quota.Webhooks(func(path string) registrationv1.WebhookClientConfig {
			return admission.ClientConfig(c.Namespace, path, c.WebhookServicePort, c.CABundle.CurrentCABundleContent())
		})}, nil
	})
	c.CABundle.AddListener(keeper)
	c.WhileLeading("quota webhook", keeper.Run)
	c.Webhooks.Handle(quota.WebhookPath, admission.Handler(service.Review))
	c.Webhooks.Handle(quota.RecountPath, admission.Handler(service.ReviewRecount))

	c.renderer.Parts = append(c.renderer.Parts, quota.Render)
	c.host.Gates = append(c.host.Gates, service.Gate)
	c.host.Untracked = quota.HoldsAShare
	c.tenantKind.Checks = append(c.tenantKind.Checks, quota.CheckTenant)
	c.tenantKind.Committed = append(c.tenantKind.Committed, service.TenantCommitted)
	c.workspaceKind.Checks = append(c.workspaceKind.Checks, service.CheckWorkspace)
	addQuotaColumn(c.tenantKind, func(tenant *v1alpha1.Tenant) []v1alpha1.QuotaStatus { return tenant.Status.Quotas })
	addQuotaColumn(c.workspaceKind, func(workspace *v1alpha1.Workspace) []v1alpha1.QuotaStatus { return workspace.Status.Quotas })
	return quota.RegisterMetrics(c.catalog)
}

func addQuotaColumn[T store.Kind](kind *registry.Kind[T], usage func(T) []v1alpha1.QuotaStatus) {
	kind.Columns = append(kind.Columns, registry.Column[T]{
		Name: "Quota", Description: "The resource that is nearest to its limit.",
		Cell: func(_ access.Caller, obj T) string { return quota.Fullest(usage(obj)) },
	})
}
