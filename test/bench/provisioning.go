package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

const clients = 16

// inParallel calls do for each number below count, from as many clients as a busy CI system has.
func inParallel(count int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(clients)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

func teamName(i int) string { return "team" + strconv.Itoa(i) }

func (c *cluster) addWorkspaces(ctx context.Context, tenant string, count int) error {
	return inParallel(count, func(i int) error { return c.addWorkspace(ctx, tenant, tenant+"-"+strconv.Itoa(i)) })
}

// addTeams adds the tenants numbered from first up to last, with four workspaces each.
func (c *cluster) addTeams(ctx context.Context, first, last int) error {
	if err := c.addEmptyTeams(ctx, first, last); err != nil {
		return err
	}
	return c.fillTeams(ctx, first, last)
}

func (c *cluster) addEmptyTeams(ctx context.Context, first, last int) error {
	return inParallel(last-first, func(i int) error { return c.addTenant(ctx, teamName(first+i)) })
}

func (c *cluster) fillTeams(ctx context.Context, first, last int) error {
	count := last - first
	return inParallel(4*count, func(i int) error {
		tenant := teamName(first + i%count)
		return c.addWorkspace(ctx, tenant, tenant+"-"+strconv.Itoa(i/count))
	})
}

// warmUp keeps first-use costs, such as connections and caches of kinds, out of a single timed run.
func (c *cluster) warmUp(ctx context.Context) error {
	if err := c.addTenant(ctx, "warm"); err != nil {
		return err
	}
	return c.addWorkspaces(ctx, "warm", 4)
}

func oneWorkspace(ctx context.Context, o options) error {
	return compare(ctx, o, "One workspace, create to usable, median", 2, func(c *cluster) (time.Duration, error) {
		if err := c.addTenant(ctx, "acme"); err != nil {
			return 0, err
		}
		return median(60, func(i int) error { return c.addWorkspace(ctx, "acme", "acme-"+strconv.Itoa(i)) })
	})
}

func burst(workspaces int) func(context.Context, options) error {
	return func(ctx context.Context, o options) error {
		var peak int
		var forTenants time.Duration
		tenants := workspaces / 4
		err := compare(ctx, o, fmt.Sprintf("%d workspaces in %d tenants, %d clients", workspaces, tenants, clients), 2, func(c *cluster) (_ time.Duration, err error) {
			if err := c.warmUp(ctx); err != nil {
				return 0, err
			}
			if forTenants, err = timed(func() error { return c.addEmptyTeams(ctx, 0, tenants) }); err != nil {
				return 0, err
			}
			took, err := timed(func() error { return c.fillTeams(ctx, 0, tenants) })
			if err == nil && c.server != nil {
				var memory int
				memory, err = c.memory("VmHWM")
				peak = max(peak, memory)
			}
			return took, err
		})
		if err != nil {
			return err
		}
		fmt.Printf(lineFormat, "Creating those tenants beforehand", "", show(forTenants), "", "")
		if workspaces == 1000 {
			printCount("Peak memory in MiB at 1000 workspaces, etcd embedded", "", peak, 198)
		}
		return nil
	}
}

func writesPerWorkspace(ctx context.Context, _ options) error {
	var counts [2]int
	for i, tenantry := range []bool{false, true} {
		if err := withCluster(ctx, setup{Options: localcluster.Options{AuditWrites: true}, tenantry: tenantry}, func(c *cluster) error {
			if err := c.addTenant(ctx, "acme"); err != nil {
				return err
			}
			if err := c.addWorkspaces(ctx, "acme", 50); err != nil {
				return err
			}
			before, err := c.writesOnceQuiet(ctx)
			if err != nil {
				return err
			}
			if err := c.addWorkspace(ctx, "acme", "acme-last"); err != nil {
				return err
			}
			after, err := c.writesOnceQuiet(ctx)
			counts[i] = after - before
			return err
		}); err != nil {
			return err
		}
	}
	printCount("Cluster writes to add workspace 51 to a tenant", strconv.Itoa(counts[0]), counts[1], 14)
	return nil
}

func rollout(ctx context.Context, o options) error {
	const workspaces = 50
	err := compare(ctx, o, "Change a LimitRange in 50 workspaces, median", 3, func(c *cluster) (time.Duration, error) {
		if err := c.addTenant(ctx, "acme"); err != nil {
			return 0, err
		}
		if err := c.addWorkspaces(ctx, "acme", workspaces); err != nil {
			return 0, err
		}
		return median(12, func(round int) error { return c.changeLimits(ctx, "acme", workspaces, round) })
	})
	if err != nil {
		return err
	}
	return withCluster(ctx, setup{Options: localcluster.Options{AuditWrites: true}, tenantry: true}, func(c *cluster) error {
		if err := errors.Join(c.addTenant(ctx, "acme"), c.addWorkspaces(ctx, "acme", workspaces)); err != nil {
			return err
		}
		before, err := c.writesOnceQuiet(ctx)
		if err := errors.Join(err, c.changeLimits(ctx, "acme", workspaces, 0)); err != nil {
			return err
		}
		after, err := c.writesOnceQuiet(ctx)
		printCount("Cluster writes for each of those workspaces", "1", int(math.Round(float64(after-before)/workspaces)), 1)
		return err
	})
}

// changeLimits returns once a watch has seen the new LimitRange in each of a tenant's workspaces.
func (c *cluster) changeLimits(ctx context.Context, tenant string, workspaces, round int) error {
	limits := limitRange(strconv.Itoa(600+round) + "m")
	events, err := c.admin.kube.CoreV1().LimitRanges("").Watch(ctx, metav1.ListOptions{SendInitialEvents: new(false), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan, ResourceVersion: "0"})
	if err != nil {
		return err
	}
	defer events.Stop()
	if c.server == nil {
		err = inParallel(workspaces, func(i int) error {
			_, err := c.admin.kube.CoreV1().LimitRanges(tenant+"-"+strconv.Itoa(i)).Update(ctx, limits.DeepCopy(), metav1.UpdateOptions{})
			return err
		})
	} else {
		err = c.patchTenant(ctx, tenant, v1alpha1.Contents{Resources: []runtime.RawExtension{{Object: limits}}})
	}
	for left := workspaces; left > 0 && err == nil; {
		switch seen, _ := (<-events.ResultChan()).Object.(*corev1.LimitRange); {
		case seen == nil:
			err = errors.New("the watch on LimitRanges ended")
		case seen.Spec.Limits[0].Default.Cpu().Equal(*limits.Spec.Limits[0].Default.Cpu()):
			left--
		}
	}
	return err
}

func (c *cluster) patchTenant(ctx context.Context, tenant string, contents v1alpha1.Contents) error {
	patch, err := json.Marshal(map[string]v1alpha1.Contents{"spec": contents})
	if err == nil {
		_, err = c.admin.Tenants().Patch(ctx, tenant, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}
