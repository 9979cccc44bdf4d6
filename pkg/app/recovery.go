package app

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/tenantry/tenantry/pkg/etcd"
	"github.com/tenantry/tenantry/pkg/recovery"
)

type recoveryFeature struct{}

func (*recoveryFeature) addFlags(*pflag.FlagSet) {}

func (*recoveryFeature) install(_ context.Context, core *core) error {
	recovery.RegisterMetrics()
	guard := recovery.NewGuard(recovery.Config{
		DB: core.catalog.DB, Etcd: core.Etcd.KV, Prefix: etcd.KeyPrefix(core.EtcdPrefix),
		Host: core.Host, Namespace: core.Namespace, Recorder: core.recorder,
	})
	core.catalog.Recovery = guard
	core.Go("recovery", guard.Run)
	core.AddHealthCheck("recovery", guard.Health)

	orphans := &recovery.Orphans{Workspaces: core.catalog.Workspaces, Host: core.host, Recorder: core.recorder}
	core.WhileLeading("orphans", orphans.Run)
	core.AddHealthCheck("controller-orphans", orphans.Health)
	return orphans.Connect(core.HostInformers.Core().V1().Namespaces().Informer())
}
