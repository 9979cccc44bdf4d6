package app

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/tenantry/tenantry/pkg/metrics"
)

// metricsFeature comes last, so that it times the other features' hooks too.
type metricsFeature struct{}

func (*metricsFeature) addFlags(*pflag.FlagSet) {}

func (*metricsFeature) install(_ context.Context, core *core) error {
	metrics.TimeProvisioning(core.workspaceKind)
	core.host.OnRepair = metrics.CountRepair
	return metrics.ReportState(core.catalog)
}
