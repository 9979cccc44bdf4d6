package ledger

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// grace is how long a grant is left alone on its way to the host. Without it, two holders would keep taking
	// the last unit from each other.
	grace     = 250 * time.Millisecond
	pollDelay = 5 * time.Millisecond
)

func (b *Book) settled(e *entry) bool {
	return !e.record.Granted || e.view.Version > e.record.Base || b.clock.Now().Sub(e.recorded) >= grace
}

// claim is a request that a key may hold need.
type claim struct {
	key  Key
	need Amounts
}

// acquire takes idle shares back until all claims fit, and then commits the records.
// Both functions are called with the book locked. The caller has the turn.
func (b *Book) acquire(ctx context.Context, totals Totals, claims func() ([]claim, error), records func() map[Key]Record) error {
	return b.repeat(ctx, func() (bool, error) {
		var takes []Change
		var writes map[Key]Record
		var fits bool
		var err error
		b.locked(func() {
			var wanted []claim
			if wanted, err = claims(); err == nil {
				takes, fits, err = b.makeRoom(wanted, totals)
			}
			if fits {
				writes = records()
			}
		})
		switch {
		case err != nil:
			return false, err
		case fits && len(writes) == 0:
			return true, nil
		case fits:
			return b.commit(ctx, true, writes)
		case len(takes) > 0:
			return false, b.take(ctx, takes)
		default:
			b.clock.Sleep(pollDelay)
			return false, nil
		}
	})
}

func (b *Book) makeRoom(claims []claim, totals Totals) (takes []Change, fits bool, err error) {
	fits = true
	for _, c := range claims {
		p := b.pool(c.key.Pool)
		lack, shortage := p.lack(b.entry(c.key), c.need, totals[c.key.Pool])
		if shortage != nil {
			return nil, false, shortage
		}
		if len(lack) > 0 {
			fits = false
			takes = append(takes, p.reclaim(lack, totals[c.key.Pool], func(e *entry) bool { return e.key != c.key && b.settled(e) })...)
		}
	}
	return takes, fits, nil
}

// Verify returns the object if it has exactly this UID and version, and otherwise ErrStale.
func (b *Book) Verify(ctx context.Context, key Key, uid types.UID, version int64) (View, error) {
	if b.View(key).Version < version {
		// The turn keeps a late answer from bringing back what a sweep has dropped.
		if err := b.inTurn(ctx, func() error {
			view, err := b.host.Get(ctx, key)
			if view != nil {
				b.Observe(*view)
			}
			return err
		}); err != nil {
			return View{}, err
		}
	}
	if view := b.View(key); version != 0 && view.UID == uid && view.Version == version && !view.Gone {
		return view, nil
	}
	return View{}, ErrStale
}

// Lend records a share that covers need, with headroom if some is free. The share may be put on that version of the
// object and on no other. If need does not fit, the error is a *Shortage.
func (b *Book) Lend(ctx context.Context, view View, need, total Amounts) (share Amounts, err error) {
	err = b.inTurn(ctx, func() error {
		share, err = b.lend(ctx, view, need, total)
		return err
	})
	return share, err
}

func (b *Book) lend(ctx context.Context, view View, need, total Amounts) (share Amounts, err error) {
	key := view.Key
	claims := func() ([]claim, error) {
		if e := b.entry(key); e.view.Version != view.Version || !e.live() || !e.attached {
			return nil, ErrStale
		}
		return []claim{{key, need}}, nil
	}
	err = b.acquire(ctx, Totals{key.Pool: total}, claims, func() map[Key]Record {
		p, e := b.pool(key.Pool), b.entry(key)
		headroom, _ := p.headroom(total)
		share = highest(view.Share)
		for name, amount := range need {
			room, _ := p.room(e, name, total[name])
			roomy := most(plus(amount, headroom[name]), e.reserved[name])
			share[name] = most(amount, least(roomy, least(room, view.Hard[name])))
		}
		return map[Key]Record{key: e.grant(share)}
	})
	return share, err
}

// Fund puts a holder's reservation into its share on the host. If that does not fit, the error is a *Shortage.
func (b *Book) Fund(ctx context.Context, key Key, total Amounts) error {
	return b.inTurn(ctx, func() error {
		return b.repeat(ctx, func() (bool, error) {
			var view View
			need := Amounts{}
			b.locked(func() {
				e := b.entry(key)
				view = e.view
				for name, amount := range e.reserved {
					if e.live() && less(view.Share[name], amount) {
						need[name] = amount
					}
				}
			})
			if len(need) == 0 {
				return true, nil
			}
			share, err := b.lend(ctx, view, need, total)
			if err == nil {
				_, err = b.apply(ctx, []Change{{Key: key, Version: view.Version, Share: share}})
			}
			if b.View(key).Version != view.Version {
				return false, nil
			}
			return false, err
		})
	})
}

// rises returns what a holder asks for beyond what it has already.
func (b *Book) rises(holder string, amounts Totals, has func(*entry) Amounts) (claims []claim) {
	for _, name := range poolsOf(amounts) {
		c := claim{Key{Pool: name, Holder: holder}, Amounts{}}
		have := has(b.entry(c.key))
		for resource, amount := range amounts[name] {
			if less(have[resource], amount) {
				c.need[resource] = amount
			}
		}
		claims = append(claims, c)
	}
	return claims
}

func charged(e *entry) Amounts { return highest(e.record.Held, e.placed) }

// Charge sets what a holder that is not on the host is charged, in all pools or none.
// If a rise does not fit, the error is a *Shortage.
func (b *Book) Charge(ctx context.Context, holder string, amounts, totals Totals) error {
	return b.inTurn(ctx, func() error {
		return b.acquire(ctx, totals, func() ([]claim, error) { return b.rises(holder, amounts, charged), nil }, func() map[Key]Record {
			records := map[Key]Record{}
			for _, name := range append(sortedKeys(b.pools), poolsOf(amounts)...) {
				key := Key{Pool: name, Holder: holder}
				if !Same(b.entry(key).record.Held, amounts[name]) {
					records[key] = Record{Held: highest(amounts[name])}
				}
			}
			return records
		})
	})
}

// CanCharge returns the *Shortage that Charge would, and changes nothing.
func (b *Book) CanCharge(ctx context.Context, holder string, amounts, totals Totals) error {
	return b.fits(ctx, totals, func() []claim { return b.rises(holder, amounts, charged) })
}

// CanReserve returns a *Shortage if a rise in a holder's reservation does not fit, and changes nothing.
func (b *Book) CanReserve(ctx context.Context, holder string, amounts, totals Totals) error {
	return b.fits(ctx, totals, func() []claim { return b.rises(holder, amounts, func(e *entry) Amounts { return e.reserved }) })
}

func (b *Book) fits(ctx context.Context, totals Totals, claims func() []claim) error {
	return b.inTurn(ctx, func() error {
		err := b.refresh(ctx)
		if err == nil {
			b.locked(func() { _, _, err = b.makeRoom(claims(), totals) })
		}
		return err
	})
}
