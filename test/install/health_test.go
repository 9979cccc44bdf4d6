package install

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenantry/tenantry/pkg/worker"
	"github.com/tenantry/tenantry/test/harness"
)

func TestHealthChecksAreNamedAndStayOutOfTheProbes(t *testing.T) {
	t.Parallel()
	get := func(path string) (body string) {
		harness.Eventually(t, func(c *assert.CollectT) {
			var err error
			body, err = harness.Server().Get(t.Context(), path+"?verbose")
			require.NoError(c, err, body)
		})
		return body
	}
	health, probes := get("/healthz"), get("/readyz")+get("/livez")
	for _, check := range []string{"store", "controller-tenants", "controller-workspaces"} {
		assert.Contains(t, health, "[+]"+check+" ok")
		assert.NotContains(t, probes, "]"+check+" ")
	}
}

func TestHealthCheckNamesWhatAControllerIsStuckOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unstick := make(chan struct{})
		loop := &worker.Loop{
			Name: "stuck", Workers: 1,
			All:       func(context.Context) ([]string, error) { return []string{"acme-web"}, nil },
			Reconcile: func(context.Context, string) (time.Duration, error) { <-unstick; return 0, nil },
		}
		go func() { assert.NoError(t, loop.Run(t.Context())) }()
		// The bubble's clock is fake.
		time.Sleep(time.Minute)
		assert.NoError(t, loop.Health())
		time.Sleep(2 * time.Minute)
		assert.ErrorContains(t, loop.Health(), "acme-web")
		close(unstick)
		synctest.Wait()
		assert.NoError(t, loop.Health())
	})
}
