package quota

import (
	"errors"
	"time"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/tenantry/tenantry/pkg/catalog"
)

const (
	resultGranted = "granted"
	resultRefused = "refused"
	resultStale   = "stale"
	resultFailed  = "failed"
)

var (
	usageLabels = []string{"tenant", "quota", "resource"}
	hardDesc    = metrics.NewDesc("tenantry_quota_hard", "A tenant's total of a resource.", usageLabels, nil, metrics.ALPHA, "")
	usedDesc    = metrics.NewDesc("tenantry_quota_used", "What a tenant uses of a resource.", usageLabels, nil, metrics.ALPHA, "")

	loans = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "tenantry_quota_loans_total", Help: "Charges beyond a workspace's share, by result: granted, refused, stale or failed.",
	}, []string{"result"})
	loanDuration = metrics.NewHistogram(&metrics.HistogramOpts{
		Name: "tenantry_quota_loan_duration_seconds", Help: "The time to answer a charge beyond a workspace's share.",
		Buckets: metrics.ExponentialBuckets(0.001, 2, 12),
	})
)

// RegisterMetrics may be called once.
func RegisterMetrics(cat *catalog.Catalog) error {
	err := errors.Join(legacyregistry.Register(loans), legacyregistry.Register(loanDuration), legacyregistry.CustomRegister(&usageCollector{catalog: cat}))
	for _, result := range []string{resultGranted, resultRefused, resultStale, resultFailed} {
		loans.WithLabelValues(result)
	}
	return err
}

func countLoan(result string, took time.Duration) {
	loans.WithLabelValues(result).Inc()
	loanDuration.Observe(took.Seconds())
}

// usageCollector reads the tenants' statuses, so that every replica reports the same.
type usageCollector struct {
	metrics.BaseStableCollector
	catalog *catalog.Catalog
}

func (*usageCollector) DescribeWithStability(descs chan<- *metrics.Desc) {
	descs <- hardDesc
	descs <- usedDesc
}

func (c *usageCollector) CollectWithStability(out chan<- metrics.Metric) {
	for _, tenant := range c.catalog.Tenants.List() {
		for _, row := range tenant.Status.Quotas {
			for name, hard := range row.Hard {
				used := row.Used[name]
				out <- metrics.NewLazyConstMetric(hardDesc, metrics.GaugeValue, hard.AsApproximateFloat64(), tenant.Name, row.Name, string(name))
				out <- metrics.NewLazyConstMetric(usedDesc, metrics.GaugeValue, used.AsApproximateFloat64(), tenant.Name, row.Name, string(name))
			}
		}
	}
}
