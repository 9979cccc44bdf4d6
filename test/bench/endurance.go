package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// storedWrites counts everyone's write requests by kube-apiserver's metrics, which unlike an audit log cost nothing at any size.
func (c *cluster) storedWrites(ctx context.Context) (int, error) {
	text, err := c.admin.kube.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	var count float64
	for line := range strings.Lines(string(text)) {
		if writeSeries.MatchString(line) && !notStored.MatchString(line) && err == nil {
			var value float64
			value, err = strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			count += value
		}
	}
	return int(count), err
}

var (
	writeSeries = regexp.MustCompile(`^apiserver_request_total\{.*dry_run="",.*verb="(POST|PUT|PATCH|APPLY|DELETE)"`)
	// kube-apiserver itself notes in the APIService that the server went away and came back.
	notStored = regexp.MustCompile(`resource="(leases|apiservices|\w+reviews)"`)
)

// awaitWrites waits until the cluster's own rate-limited controllers have caught up too.
func (c *cluster) awaitWrites(ctx context.Context) error {
	_, err := steady(ctx, func() (int, error) { return c.storedWrites(ctx) })
	return err
}

func (c *cluster) restartAndRest(ctx context.Context, at string, rest time.Duration) error {
	count := func() (int, error) { return c.storedWrites(ctx) }
	before, err := steady(ctx, count)
	if err := errors.Join(err, c.server.Stop()); err != nil {
		return err
	}
	took, err := timed(func() error {
		if err := c.server.Start(ctx); err != nil {
			return err
		}
		_, err := c.owner.Workspaces().Create(ctx, &v1alpha1.Workspace{ObjectMeta: named(bigTenant + "-dry")}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	})
	if err := errors.Join(err, c.settle(ctx)); err != nil {
		return err
	}
	after, err := steady(ctx, count)
	if err != nil {
		return err
	}
	printTime(at+"restart until it lists and admits workspaces", took, 15*time.Second)
	printCount(at+"cluster writes after that restart", "", after-before, 0)

	select {
	case <-time.After(rest):
	case <-ctx.Done():
	}
	rested, err := count()
	if err == nil {
		printCount(fmt.Sprintf("%scluster writes in %s at rest, Leases aside", at, rest), "", rested-after, 0)
	}
	return err
}

// churn creates and deletes workspaces and members, and compares the server after the first third and at the end.
func (c *cluster) churn(ctx context.Context, at string, length time.Duration) error {
	p, err := c.newProbe(ctx, "churn")
	if err != nil {
		return err
	}
	var memory, goroutines [2]int
	made := 0
	for i, period := range []time.Duration{length / 3, length * 2 / 3} {
		for end := time.Now().Add(period); time.Now().Before(end); made++ {
			name := "churn-w" + strconv.Itoa(made)
			_, err := p.revocations(ctx, 1)
			if err := errors.Join(err, c.addWorkspace(ctx, p.tenant, name), c.owner.Workspaces().Delete(ctx, name, metav1.DeleteOptions{})); err != nil {
				return err
			}
			// The cluster deletes only a few namespaces a second.
			if err := until(ctx, func() error { return c.atMost(ctx, p, 24) }); err != nil {
				return err
			}
		}
		// This profile forces a collection, so the heap that follows is what is really in use.
		_, collectErr := c.askServer(ctx, "/debug/pprof/heap", "gc", "1")
		heap, heapErr := c.metric(ctx, "go_memstats_heap_alloc_bytes ")
		memory[i] = heap >> 20
		goroutines[i], err = c.metric(ctx, "go_goroutines ")
		if err := errors.Join(collectErr, heapErr, err); err != nil {
			return err
		}
	}
	at += fmt.Sprintf("%s of churn (%d workspaces), ", length, made)
	printCount(at+"heap in MiB", strconv.Itoa(memory[0]), memory[1], memory[0]*11/10)
	printCount(at+"goroutines", strconv.Itoa(goroutines[0]), goroutines[1], goroutines[0]*11/10)
	return nil
}

func (c *cluster) atMost(ctx context.Context, p *probe, limit int) error {
	list, err := p.member.Workspaces().List(ctx, metav1.ListOptions{Limit: int64(limit)})
	if err == nil && list.Continue != "" {
		<-time.After(100 * time.Millisecond)
		return errors.New("too many workspaces are still being deleted")
	}
	return err
}
