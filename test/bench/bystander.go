package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenantry/tenantry/internal/localcluster"
)

const (
	mostBorrowers = 100
	// outageLength is how long the borrowers keep trying.
	outageLength = 3 * time.Second
)

// bystander times creates in a namespace of no tenant, while workspaces try to borrow from a server that cannot lend.
func bystander(ctx context.Context, _ options) error {
	dir, err := os.MkdirTemp("", "tenantry-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	store, err := localcluster.StartEtcdCluster(ctx, dir, 1)
	if err != nil {
		return err
	}
	defer store.Close()
	return withCluster(ctx, setup{tenantry: true, tenantryFlags: store.Flags()}, func(c *cluster) error {
		if err := errors.Join(c.addTenant(ctx, "full", withPods(1)), c.addWorkspaces(ctx, "full", mostBorrowers),
			c.addPod(ctx, "full-0", "only"), c.addPlainNamespace(ctx, "plain", "plain", roomyQuota)); err != nil {
			return err
		}
		for _, outage := range []struct {
			name       string
			begin, end func() error
		}{
			{"Server hung", c.server.Pause, c.server.Resume},
			{"Server stopped", c.server.Stop, func() error { return c.server.Start(ctx) }},
			{"Its etcd gone", func() error { store.Kill(); return nil }, func() error { return store.Start(ctx) }},
		} {
			for _, borrowers := range []int{10, mostBorrowers} {
				if err := outage.begin(); err != nil {
					return err
				}
				slowest, err := c.timeBystander(ctx, borrowers)
				if err := errors.Join(err, outage.end(), c.server.WaitReady(ctx)); err != nil {
					return err
				}
				printTime(fmt.Sprintf("%s, %d workspaces borrowing: slowest plain pod", outage.name, borrowers), slowest, time.Second)
			}
		}
		return nil
	})
}

func (c *cluster) timeBystander(ctx context.Context, borrowers int) (slowest time.Duration, err error) {
	var load errgroup.Group
	var borrowing atomic.Int64
	borrowing.Store(int64(borrowers))
	started := time.Now()
	for i := range borrowers {
		load.Go(func() error {
			defer borrowing.Add(-1)
			for time.Since(started) < outageLength {
				if c.addPod(ctx, "full-"+strconv.Itoa(i), "more") == nil {
					return errors.New("a pod passed the total")
				}
			}
			return nil
		})
	}
	for err == nil && borrowing.Load() > 0 {
		var took time.Duration
		took, err = timed(func() error { return c.addPod(ctx, "plain", anyName()) })
		slowest = max(slowest, took)
	}
	return slowest, errors.Join(err, load.Wait())
}
