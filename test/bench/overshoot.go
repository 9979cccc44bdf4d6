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
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenantry/tenantry/pkg/worker"
)

const (
	churnTotal      = 20
	churnWorkspaces = 10
	churnLength     = time.Minute
)

// crew is a number of clients that each act about every pause and a half.
type crew struct {
	clients int
	pause   time.Duration
}

// churnPace says who creates pods, who deletes one, and who deletes one and creates another beside it, as a controller does.
type churnPace struct {
	name                    string
	create, delete, replace crew
}

var churnPaces = []churnPace{
	{name: "Steady", create: crew{8, 10 * time.Millisecond}, delete: crew{1, 100 * time.Millisecond}},
	// This asks for more recounts than the controller manager's rate limit allows.
	{name: "Heavy", create: crew{16, 10 * time.Millisecond}, delete: crew{2, 50 * time.Millisecond}, replace: crew{2, 50 * time.Millisecond}},
}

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
	employ := func(who crew, do func() error) {
		for range who.clients {
			load.Go(func() (err error) {
				wait.JitterUntil(func() { err = errors.Join(err, do()) }, who.pause, 1, true, running.Done())
				return err
			})
		}
	}
	// Many creates are refused, since the quota is full.
	tryCreate := func(namespace string) { _ = c.addPod(ctx, namespace, anyName()) }
	employ(pace.create, func() error { tryCreate(namespace()); return nil })
	employ(pace.delete, func() error { return c.deleteAnyPod(ctx, func(string) {}) })
	employ(pace.replace, func() error { return c.deleteAnyPod(ctx, tryCreate) })
	if c.server != nil {
		employ(crew{1, 4 * time.Second}, func() error {
			c.server.Kill()
			gone := oldest.Load()
			defer oldest.Add(1)
			return errors.Join(c.server.Start(ctx), c.addWorkspace(ctx, "acme", "acme-"+strconv.FormatInt(gone+churnWorkspaces, 10)),
				c.owner.Workspaces().Delete(ctx, "acme-"+strconv.FormatInt(gone, 10), metav1.DeleteOptions{}))
		})
	}
	existing := sets.New[types.UID]()
	for event := range events.ResultChan() {
		// Quota stops counting a pod once its grace is over, and one that is on no node has none.
		if pod, ok := event.Object.(*corev1.Pod); ok && pod.DeletionTimestamp != nil {
			existing.Delete(pod.UID)
		} else if event.Type == watch.Added {
			result.peak = max(result.peak, existing.Insert(pod.UID).Len())
			if result.admitted++; existing.Len() > churnTotal {
				result.beyond++
			}
		}
	}
	if running.Err() == nil {
		err = errors.New("the watch on pods ended early")
	}
	return result, errors.Join(err, load.Wait())
}

// deleteAnyPod leaves the quota nearly full, where a miscount shows.
func (c *cluster) deleteAnyPod(ctx context.Context, then func(namespace string)) error {
	pods, err := c.admin.kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil || len(pods.Items) < churnTotal*3/4 {
		return err
	}
	pod := pods.Items[rand.IntN(len(pods.Items))]
	defer then(pod.Namespace)
	return worker.IgnoreGone(c.admin.kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}))
}
