package install

import (
	"testing"
	"time"

	"github.com/tenantry/tenantry/test/harness"
)

const caLifetime, certLifetime = 30 * time.Second, 12 * time.Second

// The shared server replaces its certificates all the time. Tests of installing bring a cluster of their own.
func TestMain(m *testing.M) {
	harness.Main(m, harness.Options{TenantryFlags: []string{"--tls-ca-lifetime=" + caLifetime.String(), "--tls-cert-lifetime=" + certLifetime.String()}})
}
