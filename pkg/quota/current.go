package quota

import (
	"context"
	"errors"
	"time"

	"github.com/tenantry/tenantry/pkg/relay"
)

const askAgain = 250 * time.Millisecond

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
	if err := s.waitForHost(ctx); err != nil {
		return pools{}, err
	}
	if err := s.syncStore(ctx); err != nil {
		// The sweep keeps asking, and so finds out when the store is back.
		s.sweeper.AddAfter(tenant, askAgain)
		return pools{}, err
	}
	if err := s.catalog.Recovery.Hold(ctx); err != nil {
		return pools{}, err
	}
	return poolsOf(s.catalog.Tenants.Get(tenant)), nil
}

// currentInTime is current for a loan, which holds up the quotas of every namespace while it waits. All loans together
// give a silent store as long as the relay gives a silent server.
func (s *Service) currentInTime(ctx context.Context, tenant string) (pools, error) {
	patience := relay.Patience
	if since := s.unanswered.Load(); since != nil {
		patience -= time.Since(*since)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return s.current(ctx, tenant)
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
