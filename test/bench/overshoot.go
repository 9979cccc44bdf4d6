package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	churnTotal      = 20
	churnWorkspaces = 10
	churnLength     = time.Minute
)

// churnPace is how many clients create pods, and how many delete one about every pause and a half.
type churnPace struct {
	name               string
	creators, deleters int
	pause              time.Duration
}

// Heavy churn asks for more recounts than the controller manager's rate limit allows.
var churnPaces = []churnPace{{"Steady", 8, 1, 100 * time.Millisecond}, {"Heavy", 16, 4, 20 * time.Millisecond}}

// overshoot compares how far one native ResourceQuota and a tenant's total are passed.
func overshoot(ctx context.Context, o options) error {
	for _, pace := range churnPaces {
		for range max(o.runs, 1) {
			var results [2]churnResult
			for i, s := range []setup{{}, {tenantry: true}} {
				if err := withCluster(ctx, s, func(c *cluster) (err error) {
					results[i], err = c.churnPods(ctx, pace)
					return err
				}); err != nil {
					return err
				}
			}
			native, shared := results[0], results[1]
			printCount(fmt.Sprint(pace.name, " churn: most pods at once, with a limit of ", churnTotal), strconv.Itoa(native.peak), shared.peak, native.peak)
			printCount(fmt.Sprintf("  pods admitted past the limit, of %d and %d", native.admitted, shared.admitted), strconv.Itoa(native.beyond), shared.beyond, native.beyond)
		}
	}
	return nil
}

type churnResult struct{ peak, admitted, beyond int }

// churnPods keeps the quota full while it deletes pods. With Tenantry, it also replaces workspaces and kills the server.
func (c *cluster) churnPods(ctx context.Context, pace churnPace) (result churnResult, err error) {
	var oldest atomic.Int64
	namespace := func() string { return "acme-" + strconv.FormatInt(oldest.Load()+rand.Int64N(churnWorkspaces), 10) }
	if c.server == nil {
		namespace = func() string { return "plain" }
		err = c.addPlainNamespace(ctx, "plain", "plain", churnTotal)
	} else {
		err = errors.Join(c.addTenant(ctx, "acme", withPods(churnTotal)), c.addWorkspaces(ctx, "acme", churnWorkspaces))
	}
	if err != nil {
		return result, err
	}
	running, stop := context.WithTimeout(ctx, churnLength)
	defer stop()
	// One watch gives creates and deletes in the order in which they were stored.
	events, err := c.admin.kube.CoreV1().Pods("").Watch(running, metav1.ListOptions{})
	if err != nil {
		return result, err
	}
	defer events.Stop()

	var load errgroup.Group
	every := func(period time.Duration, do func() error) {
		load.Go(func() (err error) {
			wait.JitterUntil(func() { err = errors.Join(err, do()) }, period, 1, true, running.Done())
			return err
		})
	}
	for range pace.creators {
		every(10*time.Millisecond, func() error {
			// Most creates are refused, since the quota is full.
			_ = c.addPod(ctx, namespace(), anyName())
			return nil
		})
	}
	for range pace.deleters {
		every(pace.pause, func() error { return c.deleteAnyPod(ctx) })
	}
	if c.server != nil {
		every(4*time.Second, func() error {
			c.server.Kill()
			gone := oldest.Load()
			defer oldest.Add(1)
			return errors.Join(c.server.Start(ctx), c.addWorkspace(ctx, "acme", "acme-"+strconv.FormatInt(gone+churnWorkspaces, 10)),
				c.owner.Workspaces().Delete(ctx, "acme-"+strconv.FormatInt(gone, 10), metav1.DeleteOptions{}))
		})
	}
	existing := 0
	for event := range events.ResultChan() {
		switch event.Type {
		case watch.Added:
			existing++
			result.peak = max(result.peak, existing)
			if result.admitted++; existing > churnTotal {
				result.beyond++
			}
		case watch.Deleted:
			existing--
		}
	}
	if running.Err() == nil {
		err = errors.New("the watch on pods ended early")
	}
	return result, errors.Join(err, load.Wait())
}

func (c *cluster) deleteAnyPod(ctx context.Context) error {
	pods, err := c.admin.kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil || len(pods.Items) == 0 {
		return err
	}
	pod := pods.Items[rand.IntN(len(pods.Items))]
	if err := c.admin.kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
