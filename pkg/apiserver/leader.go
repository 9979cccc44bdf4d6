package apiserver

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	_ "k8s.io/component-base/metrics/prometheus/clientgo/leaderelection" // leader_election_master_status
	"k8s.io/klog/v2"

	"github.com/tenantry/tenantry/pkg/etcd"
)

// A follower polls at most 2.2 retry periods apart, once to see the last renewal and once to take over,
// so it replaces a killed leader within 15 seconds.
const (
	leaseName     = "tenantry"
	leaseDuration = 10 * time.Second
	renewDeadline = 7 * time.Second
	retryPeriod   = time.Second
)

// candidate runs tasks while it holds the Lease.
type candidate struct {
	lock  resourcelock.Interface
	tasks []task
}

func newCandidate(env *Environment, store *etcd.Options) (*candidate, error) {
	identity, err := replicaIdentity(store)
	if err != nil {
		return nil, fmt.Errorf("naming this replica: %w", err)
	}
	lock, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, env.Namespace, leaseName,
		resourcelock.ResourceLockConfig{Identity: identity}, env.HostConfig, renewDeadline)
	if err != nil {
		return nil, err
	}
	return &candidate{lock: lock, tasks: env.leaderTasks}, nil
}

func replicaIdentity(store *etcd.Options) (string, error) {
	if store.Embedded() {
		// The directory's lock proves that the previous holder of this name is dead, so there is no need to outwait its lease.
		return etcd.Identity(store.DataDir)
	}
	hostname, err := os.Hostname()
	return hostname + "_" + rand.Text(), err
}

// run campaigns until ctx ends. Losing the lease does not end it: the API must outlive a kube-apiserver restart.
func (c *candidate) run(ctx context.Context) error {
	defer c.release(ctx)
	for ctx.Err() == nil {
		if err := c.serveTerm(ctx); err != nil {
			return err
		}
	}
	return nil
}

// serveTerm waits for the lease, and returns once the tasks have stopped.
func (c *candidate) serveTerm(ctx context.Context) error {
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name:          leaseName,
		Lock:          c.lock,
		LeaseDuration: leaseDuration,
		RenewDeadline: renewDeadline,
		RetryPeriod:   retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	ctx, stopElecting := context.WithCancel(ctx)
	var electing sync.WaitGroup
	defer electing.Wait()
	defer stopElecting()
	electing.Go(func() { elector.Run(ctx) })

	select {
	case <-ctx.Done():
		return nil
	case term := <-elected:
		return runTasks(term, c.tasks)
	}
}

// release lets another replica lead at once. The library's ReleaseOnCancel would do so while the tasks still run.
func (c *candidate) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseReleaseTimeout)
	defer cancel()
	record, _, err := c.lock.Get(ctx)
	if err == nil && record.HolderIdentity == c.lock.Identity() {
		record.HolderIdentity = ""
		err = c.lock.Update(ctx, *record)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		klog.ErrorS(err, "Could not release the lease; it will expire", "lease", c.lock.Describe())
	}
}
