package app

import (
	"context"
	"slices"

	"github.com/spf13/pflag"
	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/tenantry/tenantry/pkg/admission"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/policy"
	"github.com/tenantry/tenantry/pkg/registry"
)

// hostsLock orders the writes that give any tenant a new host.
const hostsLock = "hosts"

type guardrailsFeature struct{}

func (*guardrailsFeature) addFlags(*pflag.FlagSet) {}

func (*guardrailsFeature) install(_ context.Context, c *core) error {
	guard := policy.NewGuard(c.Host, func() []*registrationv1.MutatingWebhookConfiguration {
		return policy.Webhooks(admission.ClientConfig(c.Namespace, policy.DefaultsPath, c.WebhookServicePort, c.CABundle.CurrentCABundleContent()))
	})
	c.CABundle.AddListener(guard.Keeper)
	c.WhileLeading("guardrails", guard.Keeper.Run)
	c.Go("guardrails proof", guard.Prove)
	c.host.Gates = append(c.host.Gates, guard.Gate)
	c.renderer.Parts = append(c.renderer.Parts, policy.Render)
	c.tenantKind.Checks = append(c.tenantKind.Checks, c.checkHosts)
	c.Webhooks.Handle(policy.DefaultsPath, policy.Defaults(func(namespace string) *v1alpha1.Tenant {
		return c.catalog.Tenants.Get(c.catalog.TenantOf(namespace))
	}))

	volumes, err := policy.MarkVolumes(c.host, c.HostInformers)
	if err != nil {
		return err
	}
	c.lead(volumes)
	return nil
}

func (c *core) checkHosts(ctx context.Context, w *registry.Write[*v1alpha1.Tenant]) error {
	isNew := func(host string) bool { return w.Creating() || !slices.Contains(w.Old.Spec.Policy.AllowedHosts, host) }
	if len(w.Errors) > 0 || !slices.ContainsFunc(policy.NamedHosts(w.New), isNew) {
		return nil
	}
	if err := w.Txn.Lock(ctx, hostsLock); err != nil {
		return err
	}
	w.Errors = policy.Overlaps(w.New, c.catalog.Tenants.List())
	return nil
}
