package quota

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apiequality "k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/ledger"
)

func (s *Service) book(tenant string) *ledger.Book {
	return s.withBook(tenant, func(*ledger.Book) {})
}

// takeOver returns the tenants that a new leader must balance. It looks at their usage before that is reported again.
func (s *Service) takeOver(ctx context.Context) ([]string, error) {
	tenants, err := s.tenantNames(ctx)
	if err := errors.Join(err, s.waitForHost(ctx)); err != nil {
		return nil, err
	}
	for _, tenant := range tenants {
		s.recountUnwatched(tenant)
	}
	return tenants, nil
}

// balance moves one tenant's shares to where they will be needed, and reports its usage.
func (s *Service) balance(ctx context.Context, tenant string) (again time.Duration, err error) {
	pools, err := s.current(ctx, tenant)
	if err != nil {
		return 0, err
	}
	book := s.book(tenant)
	if len(pools.quotas) == 0 {
		err = s.ledgers.Drop(ctx, tenant)
		defer s.forget(tenant)
	} else {
		var busy bool
		if busy, err = book.Balance(ctx, pools.totals); busy {
			again = batchDelay
		}
		err = errors.Join(err, book.Sweep(ctx))
	}
	return again, errors.Join(err, s.report(ctx, book, pools, tenant))
}

func (s *Service) sweep(ctx context.Context, tenant string) (time.Duration, error) {
	if _, err := s.current(ctx, tenant); err != nil {
		return 0, err
	}
	defer s.forget(tenant)
	defer s.Balancer.AddAfter(tenant, batchDelay)
	return 0, s.book(tenant).Sweep(ctx)
}

// forget drops the book of a tenant that is gone with all its namespaces.
func (s *Service) forget(tenant string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if book := s.books[tenant]; book != nil && s.catalog.Tenants.Get(tenant) == nil && book.Empty() {
		delete(s.books, tenant)
	}
}

// report writes the statuses that have changed.
func (s *Service) report(ctx context.Context, book *ledger.Book, pools pools, name string) (err error) {
	keep := func(failure error) {
		if !apierrors.IsNotFound(failure) {
			err = errors.Join(err, failure)
		}
	}
	if tenant := s.catalog.Tenants.Get(name); tenant != nil {
		usage := pools.usage(nil, func(pool string) ledger.Amounts { return book.Used(pool, pools.totals[pool]) })
		if !apiequality.Semantic.DeepEqual(usage, tenant.Status.Quotas) {
			_, failure := s.catalog.Tenants.Update(ctx, tenant, func(latest *v1alpha1.Tenant) { latest.Status.Quotas = usage })
			keep(failure)
		}
	}
	for _, workspace := range s.catalog.WorkspacesOfTenant(name) {
		usage := pools.usageOf(workspace, book)
		if ctx.Err() == nil && !apiequality.Semantic.DeepEqual(usage, workspace.Status.Quotas) {
			_, failure := s.catalog.Workspaces.Update(ctx, workspace, func(latest *v1alpha1.Workspace) { latest.Status.Quotas = usage })
			keep(failure)
		}
	}
	return errors.Join(err, ctx.Err())
}

func (p pools) usageOf(workspace *v1alpha1.Workspace, book *ledger.Book) []v1alpha1.QuotaStatus {
	return p.usage(p.limits(workspace), func(pool string) ledger.Amounts {
		return book.View(ledger.Key{Pool: pool, Holder: workspace.Name}).Used
	})
}

// usage has a row for each quota. Where there are limits, they stand in for the totals.
func (p pools) usage(limits ledger.Totals, usedIn func(pool string) ledger.Amounts) (rows []v1alpha1.QuotaStatus) {
	for _, quota := range p.quotas {
		pool := p.of[quota.Name]
		row, used := v1alpha1.QuotaStatus{Name: quota.Name, Hard: maps.Clone(quota.Hard), Used: v1alpha1.Amounts{}}, usedIn(pool)
		for name := range quota.Hard {
			if limit, limited := limits[pool][name]; limited {
				row.Hard[name] = limit
			}
			row.Used[name] = v1alpha1.Storable(used[name])
		}
		rows = append(rows, row)
	}
	return rows
}

// Fullest describes the resource that is nearest to its limit, as in "pods 4/6". It is empty if there are no quotas.
func Fullest(rows []v1alpha1.QuotaStatus) (text string) {
	highest := -2.0
	for _, row := range rows {
		for _, name := range slices.Sorted(maps.Keys(row.Hard)) {
			hard, used := row.Hard[name], row.Used[name]
			// A resource that is forbidden outright would otherwise hide all the others.
			fraction := -1.0
			if !hard.IsZero() || !used.IsZero() {
				fraction = used.AsApproximateFloat64() / hard.AsApproximateFloat64()
			}
			if fraction > highest {
				highest, text = fraction, fmt.Sprintf("%s %s/%s", name, &used, &hard)
			}
		}
	}
	return text
}
