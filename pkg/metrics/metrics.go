// Package metrics measures the path from a Workspace to its namespace. The server exposes it at /metrics.
package metrics

import (
	"context"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	_ "k8s.io/component-base/metrics/prometheus/clientgo/leaderelection" // leader_election_master_status
	_ "k8s.io/component-base/metrics/prometheus/restclient"              // rest_client_requests_total
	_ "k8s.io/component-base/metrics/prometheus/workqueue"               // workqueue_depth

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/registry"
)

var (
	provisioning = metrics.NewHistogramVec(&metrics.HistogramOpts{
		Name:           "tenantry_workspace_provisioning_duration_seconds",
		Help:           "Time that a create request spent provisioning its workspace, by whether that was Ready in the answer.",
		Buckets:        metrics.ExponentialBuckets(0.005, 2, 12),
		StabilityLevel: metrics.ALPHA,
	}, []string{"ready"})
	repairs = metrics.NewCounterVec(&metrics.CounterOpts{
		Name:           "tenantry_drift_repairs_total",
		Help:           "Objects in workspaces that were written again because someone else had changed them.",
		StabilityLevel: metrics.ALPHA,
	}, []string{"kind"})
)

func init() { legacyregistry.MustRegister(provisioning, repairs) }

// CountRepair records that an object of a kind had drifted.
func CountRepair(kind string) { repairs.WithLabelValues(kind).Inc() }

// TimeProvisioning times the kind's Committed hooks on each create. Hooks that are added later are not timed.
func TimeProvisioning(kind *registry.Kind[*v1alpha1.Workspace]) {
	hooks := kind.Committed
	kind.Committed = nil
	kind.Committed = append(kind.Committed,
		func(ctx context.Context, write *registry.Write[*v1alpha1.Workspace], stored *v1alpha1.Workspace) *v1alpha1.Workspace {
			start := time.Now()
			for _, hook := range hooks {
				stored = hook(ctx, write, stored)
			}
			if write.Creating() {
				ready := meta.IsStatusConditionTrue(stored.Status.Conditions, v1alpha1.ConditionReady)
				provisioning.WithLabelValues(strconv.FormatBool(ready)).Observe(time.Since(start).Seconds())
			}
			return stored
		})
}
