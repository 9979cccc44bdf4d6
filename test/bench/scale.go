package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenantry/tenantry/internal/localcluster"
)

const bigTenant = "big"

// everyday holds the times of the three things that people do most.
type everyday struct {
	create, list, revoke, namespaceGet time.Duration
}

// scale grows one cluster from 100 workspaces to o.workspaces: a tenth in one tenant, the rest in tenants of four.
func scale(ctx context.Context, o options) error {
	// At their default rate, the cluster's controllers would still be busy with the set-up during every measurement.
	s := setup{tenantry: true, Options: localcluster.Options{ControllerManagerFlags: []string{"--kube-api-qps=1000", "--kube-api-burst=1000"}}}
	return withCluster(ctx, s, func(c *cluster) error {
		if err := c.addTeams(ctx, 0, 25); err != nil {
			return err
		}
		small, err := c.timeEveryday(ctx, "small")
		if err != nil {
			return err
		}
		big := o.workspaces / 10
		if err := errors.Join(c.addTenant(ctx, bigTenant), c.addWorkspaces(ctx, bigTenant, big), c.addTeams(ctx, 25, (o.workspaces-big)/4)); err != nil {
			return err
		}
		large, err := c.timeEveryday(ctx, "large")
		if err != nil {
			return err
		}
		at := fmt.Sprintf("At %d: ", o.workspaces)
		printRatio(at+"list my 4 workspaces, against one namespace GET", large.namespaceGet, large.list, 3)
		printRatio(at+"create one more, against the same at 100", small.create, large.create, 1.5)
		printRatio(at+"list mine, against the same at 100", small.list, large.list, 1.5)
		printRatio(at+"revoke a member, against the same at 100", small.revoke, large.revoke, 1.5)
		if err := c.duringRollout(ctx, at, big, large); err != nil {
			return err
		}
		peak, err := c.memory("VmHWM")
		if err != nil {
			return err
		}
		printCount(at+"peak memory in MiB, etcd embedded", "", peak, 700)
		return errors.Join(c.restartAndRest(ctx, at, o.rest), c.churn(ctx, at, o.churn))
	})
}

// probe is a tenant of four workspaces with a member who has no others.
type probe struct {
	*cluster
	tenant string
	member *client
}

func (c *cluster) newProbe(ctx context.Context, tenant string) (*probe, error) {
	member, err := c.user(tenant + "@example.com")
	p := &probe{cluster: c, tenant: tenant, member: member}
	return p, errors.Join(err, c.addTenant(ctx, tenant), c.addWorkspaces(ctx, tenant, 4), p.setMember(ctx, true))
}

// setMember returns once the change holds in all four namespaces.
func (p *probe) setMember(ctx context.Context, present bool) error {
	patch := `[{"op":"remove","path":"/spec/members/1"}]`
	if present {
		patch = fmt.Sprintf(`[{"op":"add","path":"/spec/members/1","value":{"kind":"User","name":"%s@example.com","role":"view"}}]`, p.tenant)
	}
	_, err := p.owner.Tenants().Patch(ctx, p.tenant, types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
	for i := 0; i < 4 && err == nil; i++ {
		err = until(ctx, func() error {
			_, err := p.member.kube.CoreV1().ServiceAccounts(p.tenant+"-"+strconv.Itoa(i)).Get(ctx, "default", metav1.GetOptions{})
			switch {
			case present:
				return err
			case apierrors.IsForbidden(err):
				return nil
			default:
				return errors.Join(err, errors.New("the member still has access"))
			}
		})
	}
	return err
}

func (p *probe) list(ctx context.Context) error { return expectWorkspaces(ctx, p.member, 4) }

func expectWorkspaces(ctx context.Context, who *client, count int) error {
	list, err := who.Workspaces().List(ctx, metav1.ListOptions{})
	if err == nil && len(list.Items) != count {
		return fmt.Errorf("listed %d workspaces, not %d", len(list.Items), count)
	}
	return err
}

// revocations times only the revoking half of each round.
func (p *probe) revocations(ctx context.Context, rounds int) ([]time.Duration, error) {
	times := make([]time.Duration, rounds)
	for i := range times {
		var err error
		times[i], err = timed(func() error { return p.setMember(ctx, false) })
		if err := errors.Join(err, p.setMember(ctx, true)); err != nil {
			return nil, err
		}
	}
	return times, nil
}

// settle waits until the server has nothing queued and makes no more requests.
func (c *cluster) settle(ctx context.Context) error {
	_, err := steady(ctx, func() (int, error) { return c.metric(ctx, "workqueue_adds_total") })
	return err
}

func (c *cluster) timeEveryday(ctx context.Context, tenant string) (times everyday, err error) {
	p, err := c.newProbe(ctx, tenant)
	if err := errors.Join(err, c.awaitWrites(ctx), c.settle(ctx)); err != nil {
		return times, err
	}
	if times.list, err = median(300, func(int) error { return p.list(ctx) }); err != nil {
		return times, err
	}
	if times.namespaceGet, err = median(300, func(int) error { return c.getNamespace(ctx, p.member, tenant+"-0") }); err != nil {
		return times, err
	}
	revocations, err := p.revocations(ctx, 21)
	if err != nil {
		return times, err
	}
	times.revoke = middle(revocations)
	times.create, err = median(30, func(i int) error {
		return c.addWorkspace(ctx, teamName(i%25), fmt.Sprintf("%s-%s%d", teamName(i%25), tenant, i))
	})
	return times, err
}

func (c *cluster) getNamespace(ctx context.Context, who *client, name string) error {
	_, err := who.kube.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	return err
}

func (c *cluster) duringRollout(ctx context.Context, at string, workspaces int, quiet everyday) error {
	p, err := c.newProbe(ctx, "busy")
	if err != nil {
		return err
	}
	var done atomic.Bool
	var load errgroup.Group
	load.Go(func() (err error) {
		for round := 0; !done.Load() && err == nil; round++ {
			err = c.changeLimits(ctx, bigTenant, workspaces, round)
		}
		return err
	})
	list, listErr := median(100, func(int) error { return p.list(ctx) })
	revocations, revokeErr := p.revocations(ctx, 7)
	create, createErr := median(10, func(i int) error { return c.addWorkspace(ctx, teamName(i), teamName(i)+"-busy") })
	done.Store(true)
	if err := errors.Join(listErr, revokeErr, createErr, load.Wait()); err != nil {
		return err
	}
	at += fmt.Sprintf("during a rollout to %d, ", workspaces)
	printTime(at+"slowest revocation", slices.Max(revocations), time.Second)
	printRatio(at+"list mine, against at rest", quiet.list, list, 0)
	printRatio(at+"create, against at rest", quiet.create, create, 0)
	return nil
}
