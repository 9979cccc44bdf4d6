package main

import (
	"context"
	"strconv"
	"time"
)

func oneWorkspace(ctx context.Context, _ options) error {
	return compare(ctx, "One workspace, create to usable, median", 2, func(c *cluster) (time.Duration, error) {
		if err := c.addTenant(ctx, "acme"); err != nil {
			return 0, err
		}
		return median(40, func(i int) error { return c.addWorkspace(ctx, "acme", "acme-"+strconv.Itoa(i)) })
	})
}
