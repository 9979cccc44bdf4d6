package quota

import (
	"context"
	"errors"
	"time"

	"github.com/tenantry/tenantry/pkg/relay"
)

// glance is all that a loan waits for a store that is taken to be down.
const glance = 5 * time.Millisecond

// waitForHost returns once the books have been shown every ResourceQuota.
func (s *Service) waitForHost(ctx context.Context) error {
	select {
	case <-s.observed.HasSyncedChecker().Done():
		return s.cluster.WaitForCaches(ctx)
	case <-ctx.Done():
		return errors.New("the cluster's ResourceQuotas have not been read yet")
	}
}

// current returns a tenant's pools as of now, once shares may be moved on the store's word.
func (s *Service) current(ctx context.Context, tenant string) (pools, error) {
	for _, ready := range []func(context.Context) error{s.waitForHost, s.syncStore, s.catalog.Recovery.Hold} {
		if err := ready(ctx); err != nil {
			return pools{}, err
		}
	}
	return poolsOf(s.catalog.Tenants.Get(tenant)), nil
}

// currentInTime is current for a loan, which holds up the quotas of every namespace while it waits. All loans together
// give a silent store as long as the relay gives a silent server.
func (s *Service) currentInTime(ctx context.Context, tenant string) (pools, error) {
	patience := relay.Patience
	if since := s.unanswered.Load(); since != nil {
		patience = max(patience-time.Since(*since), glance)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	pools, err := s.current(ctx, tenant)
	if err != nil {
		// The sweep waits longer, and so finds out when the store is back.
		s.sweeper.Add(tenant)
	}
	return pools, err
}

func (s *Service) syncStore(ctx context.Context) error {
	asked := new(time.Now())
	s.unanswered.CompareAndSwap(nil, asked)
	err := s.catalog.DB.Sync(ctx)
	if err == nil {
		s.unanswered.Store(nil)
	} else if errors.Is(ctx.Err(), context.Canceled) {
		s.unanswered.CompareAndSwap(asked, nil)
	}
	return err
}
