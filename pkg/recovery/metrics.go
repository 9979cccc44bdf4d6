package recovery

import (
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

var (
	holdGauge = metrics.NewGauge(&metrics.GaugeOpts{
		Name: "tenantry_recovery_hold",
		Help: "1 while the store is older than the cluster and waits for a platform admin's confirmation.",
	})
	orphansGauge = metrics.NewGauge(&metrics.GaugeOpts{
		Name: "tenantry_orphaned_namespaces",
		Help: "Namespaces that are claimed by a Workspace that does not exist. Only the leader counts them.",
	})
)

// RegisterMetrics must be called once, before the guard and the orphan reporter run.
func RegisterMetrics() { legacyregistry.MustRegister(holdGauge, orphansGauge) }
