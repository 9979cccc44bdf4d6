package e2e

import (
	"testing"

	"github.com/tenantry/tenantry/test/harness"
)

func TestMain(m *testing.M) {
	harness.Main(m, harness.Options{AuditWrites: true})
}
