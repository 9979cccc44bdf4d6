package clients

import (
	"os"
	"testing"

	"github.com/tenantry/tenantry/test/harness"
)

func TestMain(m *testing.M) {
	if err := os.Setenv("KUBECTL_APPLYSET", "true"); err != nil {
		panic(err)
	}
	harness.Main(m, harness.Options{})
}
