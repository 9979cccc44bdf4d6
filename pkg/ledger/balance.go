package ledger

import (
	"context"
	"errors"
	"slices"
	"time"
)

// Calm is how long an object must have been unchanged before its share is moved without need.
// Each write makes a charge that kube-apiserver has under way conflict.
const Calm = 500 * time.Millisecond

func (b *Book) calm(e *entry) bool { return b.settled(e) && b.clock.Now().Sub(e.viewed) >= Calm }

// steps runs a step until it has nothing left to do, and lets loans in between.
func (b *Book) steps(ctx context.Context, step func() (worked bool, err error)) error {
	for range maxRounds {
		var worked bool
		err := b.inTurn(ctx, func() (err error) {
			if err = b.open(ctx); err == nil {
				worked, err = step()
			}
			return err
		})
		if err != nil || !worked {
			return err
		}
	}
	return ErrContended
}

// takeAll takes what choose picks, until it picks nothing.
func (b *Book) takeAll(ctx context.Context, choose func() []Change) error {
	return b.steps(ctx, func() (bool, error) {
		var changes []Change
		b.locked(func() { changes = choose() })
		if len(changes) == 0 {
			return false, nil
		}
		return true, b.take(ctx, changes)
	})
}

// Trim cuts shares until they fit the totals, beside the reservations.
func (b *Book) Trim(ctx context.Context, totals Totals) (err error) {
	for _, name := range poolsOf(totals) {
		err = errors.Join(err, b.takeAll(ctx, func() []Change { return b.pool(name).excess(totals[name]) }))
	}
	return err
}

func (p *pool) excess(total Amounts) []Change {
	over, debts := Amounts{}, Amounts{}
	for name, amount := range total {
		sums := p.sums[name]
		if debt := minus(minus(sums.held, sums.idle), amount); positive(debt) {
			debts[name] = debt
		}
		if excess := least(minus(sums.claimed, amount), sums.idle); positive(excess) {
			over[name] = excess
		}
	}
	if len(over)+len(debts) == 0 {
		return nil
	}
	// In debt nobody keeps a share, or what is deleted could be made again and the debt would never shrink.
	var cuts []Change
	for _, e := range p.sorted() {
		share := highest(e.view.Share)
		had := len(share)
		for name := range debts {
			delete(share, name)
		}
		if e.attached && len(share) < had {
			cuts = append(cuts, Change{Key: e.key, Version: e.view.Version, Share: share})
		}
	}
	if len(cuts) > 0 {
		return cuts
	}
	return p.reclaim(over, total, func(*entry) bool { return true })
}

// Balance records what the host shows, trims, and gives each holder headroom for an outage.
// It reports whether it passed over a holder that was busy, and so should run again.
func (b *Book) Balance(ctx context.Context, totals Totals) (again bool, err error) {
	b.locked(func() { again = slices.ContainsFunc(b.entries(), func(e *entry) bool { return !b.calm(e) }) })
	err = errors.Join(b.Trim(ctx, totals), b.steps(ctx, func() (bool, error) {
		records := b.unrecorded()
		if len(records) == 0 {
			return false, nil
		}
		_, err := b.commit(ctx, true, records)
		return true, err
	}))
	for _, name := range poolsOf(totals) {
		err = errors.Join(err, b.steps(ctx, func() (bool, error) { return b.topUp(ctx, name, totals[name]) }))
	}
	return again, err
}

// want is the share that an entry below its low-water mark should get.
type want struct {
	entry  *entry
	target Amounts
}

// wants lists first those that never had a share.
func (p *pool) wants(total Amounts, eligible func(*entry) bool) (newcomers, others []want) {
	full, low := p.headroom(total)
	for _, e := range p.sorted() {
		if !e.live() || !eligible(e) {
			continue
		}
		w := want{e, Amounts{}}
		for name := range total {
			level := func(headroom Amounts) quantity {
				return least(most(plus(e.view.Used[name], headroom[name]), e.reserved[name]), e.view.Hard[name])
			}
			if e.movable(name) && less(e.view.Share[name], level(low)) {
				w.target[name] = level(full)
			}
		}
		switch {
		case len(w.target) == 0:
		case e.view.Share == nil:
			newcomers = append(newcomers, w)
		default:
			others = append(others, w)
		}
	}
	return newcomers, others
}

// unmet returns how much of the wants the free part of the pool does not cover.
func (p *pool) unmet(wants []want, total Amounts) Amounts {
	lack := Amounts{}
	for _, w := range wants {
		for name, target := range w.target {
			if _, seen := lack[name]; !seen {
				lack[name] = minus(p.sums[name].claimed, total[name])
			}
			lack[name] = plus(lack[name], most(minus(target, w.entry.standing(name).claimed), quantity{}))
		}
	}
	return highest(lack)
}

// fill returns a batch of shares raised towards the wants, from the free part of the pool.
func (p *pool) fill(wants []want, total Amounts) (changes []Change) {
	given := Amounts{}
	for _, w := range wants {
		e, share := w.entry, highest(w.entry.view.Share)
		for name, target := range w.target {
			room, _ := p.room(e, name, minus(total[name], given[name]))
			if amount := least(target, room); less(share[name], amount) {
				share[name] = amount
				given[name] = plus(given[name], most(minus(amount, e.standing(name).held), quantity{}))
			}
		}
		if !Covers(e.view.Share, share) {
			if changes = append(changes, Change{Key: e.key, Version: e.view.Version, Share: share}); len(changes) == batchSize {
				break
			}
		}
	}
	return changes
}

// topUp does one batch. Its shares come from the host's usage alone, so a grant that never arrived raises nothing.
func (b *Book) topUp(ctx context.Context, pool string, total Amounts) (worked bool, err error) {
	var takes, raises []Change
	records := map[Key]Record{}
	b.locked(func() {
		p := b.pool(pool)
		newcomers, others := p.wants(total, b.calm)
		wants := slices.Concat(newcomers, others)
		if len(wants) == 0 {
			return
		}
		// Only a newcomer may get another's headroom, and only once. Otherwise shares would circle for ever.
		takes = p.reclaim(p.unmet(newcomers, total), total, func(e *entry) bool { return b.calm(e) && (e.view.Share != nil || len(e.record.Held) > 0) })
		if len(takes) == 0 {
			keep, _ := p.headroom(total)
			takes, _ = p.donors(p.unmet(wants, total), keep, b.calm)
		}
		raises = p.fill(wants, total)
		for _, raise := range raises {
			records[raise.Key] = b.entry(raise.Key).grant(raise.Share)
		}
	})
	if len(takes) > 0 {
		return true, b.take(ctx, takes)
	}
	if len(raises) == 0 {
		return false, nil
	}
	if done, err := b.commit(ctx, true, records); !done {
		return true, err
	}
	_, err = b.apply(ctx, raises)
	return true, err
}

// Sweep ends the charges of holders that are vacated. Each replica must sweep, since each remembers deleted objects.
func (b *Book) Sweep(ctx context.Context) error {
	var suspects []Key
	if err := b.inTurn(ctx, func() error { return b.refresh(ctx) }); err != nil {
		return err
	}
	b.locked(func() {
		for _, e := range b.entries() {
			if e.view.Gone || !e.live() && e.record.Revision != 0 {
				suspects = append(suspects, e.key)
			}
		}
	})
	var err error
	for _, key := range suspects {
		err = errors.Join(err, b.inTurn(ctx, func() error { return b.vacate(ctx, key) }))
	}
	return err
}

func (b *Book) vacate(ctx context.Context, key Key) error {
	var before entry
	b.locked(func() { before = *b.entry(key) })
	if vacated, err := b.host.Vacated(ctx, key); !vacated || err != nil {
		return err
	}
	b.locked(func() {
		if view := b.entry(key).view; view.Gone && view.Version == before.view.Version {
			b.edit(key, func(e *entry) { e.view = View{} })
		}
	})
	return b.replace(ctx, map[Key]Record{key: before.record}, []View{{Key: key}})
}
