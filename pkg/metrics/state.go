package metrics

import (
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/catalog"
	"github.com/tenantry/tenantry/pkg/version"
)

func describe(name, help string, labels ...string) *metrics.Desc {
	return metrics.NewDesc(name, help, labels, nil, metrics.ALPHA, "")
}

var (
	buildInfo    = describe("tenantry_build_info", "Always 1. The label is the server's version.", "version")
	storeHealthy = describe("tenantry_store_healthy", "1 while this replica can follow its etcd, and otherwise 0.")
	tenants      = describe("tenantry_tenants", "Number of tenants.")
	workspaces   = describe("tenantry_workspaces", "Number of workspaces, by their Ready condition.", "ready", "reason")
)

// state reads the catalog when it is scraped, so that no write pays for it.
type state struct {
	metrics.BaseStableCollector
	catalog *catalog.Catalog
}

// ReportState adds the metrics that describe what is stored. A process can call it once.
func ReportState(catalog *catalog.Catalog) error {
	return legacyregistry.CustomRegister(&state{catalog: catalog})
}

func (*state) DescribeWithStability(out chan<- *metrics.Desc) {
	for _, description := range []*metrics.Desc{buildInfo, storeHealthy, tenants, workspaces} {
		out <- description
	}
}

func (s *state) CollectWithStability(out chan<- metrics.Metric) {
	gauge := func(description *metrics.Desc, value int, labels ...string) {
		out <- metrics.NewLazyConstMetric(description, metrics.GaugeValue, float64(value), labels...)
	}
	gauge(buildInfo, 1, version.String())
	if s.catalog.DB.Health() != nil {
		// The mirror may be empty or stale, and its counts would read as real ones.
		gauge(storeHealthy, 0)
		return
	}
	gauge(storeHealthy, 1)
	gauge(tenants, len(s.catalog.Tenants.List()))

	type readiness struct {
		ready  bool
		reason string
	}
	pending := readiness{reason: "Pending"}
	// A sum over no series has no value, where it should be 0.
	counts := map[readiness]int{{true, v1alpha1.ConditionReady}: 0, pending: 0}
	for _, workspace := range s.catalog.Workspaces.List() {
		key := pending
		if found := meta.FindStatusCondition(workspace.Status.Conditions, v1alpha1.ConditionReady); found != nil {
			key = readiness{found.Status == metav1.ConditionTrue, found.Reason}
		}
		counts[key]++
	}
	for key, count := range counts {
		gauge(workspaces, count, strconv.FormatBool(key.ready), key.reason)
	}
}
