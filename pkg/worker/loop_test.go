package worker

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGroupsTakeTurns(t *testing.T) {
	var order []string
	ctx, stop := context.WithCancel(t.Context())
	names := []string{"a1", "a2", "a3", "a4", "b1", "c1", "b2"}
	loop := Loop{
		Workers: 1,
		Group:   func(name string) string { return name[:1] },
		All:     func(context.Context) ([]string, error) { return names, nil },
		Reconcile: func(_ context.Context, name string) (time.Duration, error) {
			if order = append(order, name); len(order) == len(names) {
				stop()
			}
			return 0, nil
		},
	}
	require.NoError(t, loop.Run(ctx))
	assert.Equal(t, []string{"a1", "b1", "c1", "a2", "b2", "a3", "a4"}, order)
}

func TestStuckPassFailsTheHealthCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		loop := Loop{
			Name: "things", Workers: 1,
			All: func(context.Context) ([]string, error) { return []string{"slow"}, nil },
			Reconcile: func(context.Context, string) (time.Duration, error) {
				<-ctx.Done()
				return 0, nil
			},
		}
		var running sync.WaitGroup
		running.Go(func() { assert.NoError(t, loop.Run(ctx)) })
		// The clock of a synctest bubble is not real.
		<-time.After(passTimeout)
		assert.NoError(t, loop.Health())
		<-time.After(stuckAfter)
		assert.ErrorContains(t, loop.Health(), `reconciling "slow"`)
		stop()
		running.Wait()
	})
}
