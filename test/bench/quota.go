package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/quota"
	"github.com/tenantry/tenantry/pkg/worker"
)

func lending(ctx context.Context, _ options) error {
	return withCluster(ctx, setup{tenantry: true}, func(c *cluster) error {
		for _, measure := range []func(context.Context) error{c.timeFreeLoans, c.timeSiblingLoans, c.timeHeadroom} {
			if err := measure(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

// timeFreeLoans times the first pod of a new workspace, which has no share yet.
func (c *cluster) timeFreeLoans(ctx context.Context) error {
	if err := c.addTenant(ctx, "roomy"); err != nil {
		return err
	}
	times, err := inTurns(40, 2, func(side, round int) (time.Duration, error) {
		name, add := "bare-"+strconv.Itoa(round), func(name string) error { return c.addPlainNamespace(ctx, "bare", name, roomyQuota) }
		if side == 1 {
			name, add = "roomy-"+strconv.Itoa(round), func(name string) error { return c.addWorkspace(ctx, "roomy", name) }
		}
		if err := add(name); err != nil {
			return 0, err
		}
		return timed(func() error { return c.addPod(ctx, name, "first") })
	})
	if err == nil {
		printRatio("Pod create that borrows from the free pool", times[0], times[1], 4)
	}
	return err
}

// timeSiblingLoans passes a total of one pod back and forth between two workspaces.
func (c *cluster) timeSiblingLoans(ctx context.Context) error {
	if err := errors.Join(c.addTenant(ctx, "tight", withPods(1)), c.addWorkspaces(ctx, "tight", 2), c.addPlainNamespace(ctx, "plain", "plain", 1)); err != nil {
		return err
	}
	sibling := func(round int) string { return "tight-" + strconv.Itoa(round%2) }
	remove := func(namespace string) error {
		return c.owner.kube.CoreV1().Pods(namespace).Delete(ctx, "only", metav1.DeleteOptions{})
	}
	times, err := inTurns(40, 2, func(side, round int) (time.Duration, error) {
		name := []string{"plain", sibling(round)}[side]
		// kube-apiserver's own cache must see that the last pod is gone.
		worker.Pause(ctx, 20*time.Millisecond)
		took, err := timed(func() error { return c.addPod(ctx, name, "only") })
		return took, errors.Join(err, remove(name), c.awaitQuota(ctx, name, func(q *corev1.ResourceQuota) bool { return q.Status.Used.Pods().IsZero() }))
	})
	if err := errors.Join(err, c.addPod(ctx, sibling(0), "only")); err != nil {
		return err
	}
	printRatio("Pod create that borrows from a sibling", times[0], times[1], 4)

	var slowest time.Duration
	for round := range 10 {
		took, err := timed(func() error {
			return errors.Join(remove(sibling(round)), until(ctx, func() error { return c.addPod(ctx, sibling(round+1), "only") }))
		})
		if err != nil {
			return err
		}
		slowest = max(slowest, took)
	}
	printTime("Freed in one workspace until usable in another, slowest", slowest, 2*time.Second)
	return nil
}

func (c *cluster) awaitQuota(ctx context.Context, namespace string, reached func(*corev1.ResourceQuota) bool) error {
	return until(ctx, func() error {
		found, err := c.admin.kube.CoreV1().ResourceQuotas(namespace).Get(ctx, quota.ObjectName, metav1.GetOptions{})
		if err == nil && !reached(found) {
			return fmt.Errorf("the quota of %s has share %v and status %v", namespace, quota.ShareOf(found), found.Status)
		}
		return err
	})
}

func (c *cluster) timeHeadroom(ctx context.Context) error {
	took, err := timed(func() error {
		return errors.Join(c.addWorkspace(ctx, "roomy", "roomy-late"), c.awaitQuota(ctx, "roomy-late", func(q *corev1.ResourceQuota) bool { return len(quota.ShareOf(q)) > 0 }))
	})
	if err == nil {
		printTime("A new workspace until it has headroom", took, 10*time.Second)
	}
	return err
}
