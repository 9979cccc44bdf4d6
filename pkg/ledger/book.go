package ledger

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

const (
	// batchSize bounds one step, so that it fits an etcd transaction and a loan never waits long for its turn.
	batchSize = 32
	maxRounds = 256
)

// Book is one replica's account of one tenant. It charges each holder the most that the ledger, the host or the
// holder's terms show.
type Book struct {
	store Store
	host  Host
	clock Clock

	// turn is held across calls to the store and the host, and guards head. Safety does not rest on it:
	// it keeps one replica's operations from undoing each other.
	turn chan struct{}
	head Head

	mu    sync.Mutex
	pools map[string]*pool
	terms map[string]Terms
}

// NewBook returns an empty book. Before it lends, it must be told all terms and shown all of the host's objects.
func NewBook(store Store, host Host, clock Clock) *Book {
	return &Book{store: store, host: host, clock: clock, turn: make(chan struct{}, 1), pools: map[string]*pool{}, terms: map[string]Terms{}}
}

func (b *Book) pool(name string) *pool {
	if p := b.pools[name]; p != nil {
		return p
	}
	return &pool{entries: map[string]*entry{}, sums: map[corev1.ResourceName]standing{}}
}

// entry returns a blank entry for an unknown key, and does not keep it.
func (b *Book) entry(key Key) *entry {
	if p := b.pools[key.Pool]; p != nil && p.entries[key.Holder] != nil {
		return p.entries[key.Holder]
	}
	return &entry{key: key}
}

// entries returns all entries in a stable order.
func (b *Book) entries() (all []*entry) {
	for _, name := range sortedKeys(b.pools) {
		all = append(all, b.pools[name].sorted()...)
	}
	return all
}

// edit is the only way in which an entry changes, so that the sums stay true.
func (b *Book) edit(key Key, change func(*entry)) {
	p, e := b.pool(key.Pool), b.entry(key)
	p.count(e, minus)
	change(e)
	terms, attached := b.terms[key.Holder]
	e.attached, e.reserved, e.placed = attached, terms.Reserved[key.Pool], terms.Placed[key.Pool]
	p.count(e, plus)
	p.entries[key.Holder], b.pools[key.Pool] = e, p
	if e.record.Revision == 0 && e.view.Version == 0 && len(e.reserved)+len(e.placed) == 0 {
		delete(p.entries, key.Holder)
	}
	if len(p.entries) == 0 {
		delete(b.pools, key.Pool)
	}
}

// Declare sets a holder's terms, or with nil removes them.
func (b *Book) Declare(holder string, terms *Terms) {
	b.mu.Lock()
	defer b.mu.Unlock()
	pools := sortedKeys(b.pools)
	if terms == nil {
		delete(b.terms, holder)
	} else {
		b.terms[holder] = *terms
		pools = slices.Concat(pools, poolsOf(terms.Reserved), poolsOf(terms.Placed))
	}
	for _, name := range pools {
		b.edit(Key{Pool: name, Holder: holder}, func(*entry) {})
	}
}

// Observe shows the book a version of an object on the host. It ignores one older than it knows.
func (b *Book) Observe(view View) {
	b.mu.Lock()
	defer b.mu.Unlock()
	known := b.entry(view.Key).view
	if view.Version < known.Version || view.Version == known.Version && !view.Gone {
		return
	}
	if view.Gone {
		view.Share = nil
	}
	// An object that replaces another has counted nothing at first, though what the other counted is still there.
	for name := range view.Hard {
		_, counted := view.Used[name]
		if amount, was := known.Used[name]; was && !counted {
			used := Amounts{name: amount}
			maps.Copy(used, view.Used)
			view.Used = used
		}
	}
	b.edit(view.Key, func(e *entry) {
		e.view, e.viewed = view, b.clock.Now()
		e.note(known.Used, view.Used, e.viewed)
	})
}

// Vanished is Observe for an object that is gone and whose last state was missed. It may have used its whole share.
func (b *Book) Vanished(view View) {
	view.Gone, view.Used = true, highest(view.Used, view.Share)
	b.Observe(view)
}

// View returns the latest known version of an object, with Version 0 if there is none.
func (b *Book) View(key Key) View {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.entry(key).view
}

// Used returns what the whole tenant uses of the resources in a pool's total.
func (b *Book) Used(pool string, total Amounts) Amounts {
	b.mu.Lock()
	defer b.mu.Unlock()
	used, sums := Amounts{}, b.pool(pool).sums
	for name := range total {
		used[name] = sums[name].used
	}
	return used
}

// Empty reports whether the book knows of nothing but the ledger's records.
func (b *Book) Empty() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.terms) == 0 && !slices.ContainsFunc(b.entries(), func(e *entry) bool { return e.view.Version != 0 })
}

func (b *Book) locked(do func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	do()
}

func (b *Book) inTurn(ctx context.Context, do func() error) error {
	select {
	case b.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-b.turn }()
	return do()
}

// repeat runs rounds, each on a current and open ledger, until one is done or fails. The caller has the turn.
func (b *Book) repeat(ctx context.Context, round func() (done bool, err error)) error {
	for range maxRounds {
		if err := b.open(ctx); err != nil {
			return err
		}
		if done, err := round(); done || err != nil {
			return err
		}
	}
	return ErrContended
}

// refresh reads what other replicas wrote.
func (b *Book) refresh(ctx context.Context) error {
	head, records, err := b.store.Read(ctx, b.head.Revision)
	whole := b.head.Revision != 0 && (head.Born != b.head.Born || head.Removals != b.head.Removals || head.Revision < b.head.Revision)
	if err == nil && whole {
		head, records, err = b.store.Read(ctx, 0)
	}
	if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if whole {
		for _, e := range b.entries() {
			b.setRecord(e.key, records[e.key])
		}
	}
	for key, record := range records {
		b.setRecord(key, record)
	}
	b.head = head
	return nil
}

func (b *Book) setRecord(key Key, record Record) {
	if b.entry(key).record.Revision != record.Revision {
		b.edit(key, func(e *entry) { e.record, e.recorded = record, b.clock.Now() })
	}
}

// commit stores records if the ledger is as this replica last read it, and reports whether it was.
func (b *Book) commit(ctx context.Context, open bool, records map[Key]Record) (bool, error) {
	head := b.head
	head.Open = open
	for _, record := range records {
		if len(record.Held) == 0 {
			head.Removals++
		}
	}
	revision, err := b.store.Write(ctx, head, records)
	if err != nil || revision == 0 {
		return false, err
	}
	if head.Revision = revision; head.Born == 0 {
		head.Born = revision
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.head = head
	for key, record := range records {
		if record.Revision = revision; len(record.Held) == 0 {
			record = Record{}
		}
		b.setRecord(key, record)
	}
	return true, nil
}

// open reads the ledger, and builds a missing one from the host.
func (b *Book) open(ctx context.Context) error {
	var surveyed int64
	for range maxRounds {
		err := b.refresh(ctx)
		switch {
		case err != nil || b.head.Open:
			return err
		case b.head.Born == 0:
			_, err = b.commit(ctx, false, nil)
		case b.head.Born != surveyed:
			surveyed, err = b.head.Born, b.survey(ctx)
		default:
			records := b.unrecorded()
			_, err = b.commit(ctx, len(records) < batchSize, records)
		}
		if err != nil {
			return err
		}
	}
	return ErrContended
}

// survey reads every share from the host, and makes the grants of a lost ledger that are still in flight conflict.
func (b *Book) survey(ctx context.Context) error {
	views, err := b.host.List(ctx)
	if err != nil {
		return err
	}
	var fences []Change
	for _, view := range views {
		b.Observe(view)
		b.locked(func() {
			if b.entry(view.Key).attached {
				fences = append(fences, Change{Key: view.Key})
			}
		})
	}
	_, err = b.apply(ctx, fences)
	return err
}

// unrecorded returns a batch of records raised to what the host shows.
func (b *Book) unrecorded() map[Key]Record {
	b.mu.Lock()
	defer b.mu.Unlock()
	records := map[Key]Record{}
	for _, e := range b.entries() {
		held := e.record.Held
		if len(records) < batchSize && e.view.Version >= e.record.Base && (!Covers(held, e.view.Share) || !Covers(held, e.view.Used)) {
			records[e.key] = Record{Held: highest(held, e.view.Share, e.view.Used), Base: e.view.Version}
		}
	}
	return records
}

// apply writes to the host, and returns the new versions of the objects that took the change.
func (b *Book) apply(ctx context.Context, changes []Change) (applied []View, err error) {
	for i, outcome := range b.host.Apply(ctx, changes) {
		switch {
		case outcome.Err != nil:
			err = errors.Join(err, outcome.Err)
		case outcome.View == nil:
			if view := b.View(changes[i].Key); view.Version != 0 && view.Version == changes[i].Version {
				b.Vanished(view)
			}
		default:
			b.Observe(*outcome.View)
			if outcome.Applied {
				applied = append(applied, *outcome.View)
			}
		}
	}
	return applied, err
}

// take lowers a batch of shares on the host, and then in the ledger unless a grant came in between.
// It fails only if none could be lowered.
func (b *Book) take(ctx context.Context, changes []Change) error {
	var writes []Change
	var lowered []View
	before := map[Key]Record{}
	b.locked(func() {
		for _, change := range changes[:min(len(changes), batchSize)] {
			e := b.entry(change.Key)
			before[e.key] = e.record
			if e.live() {
				writes = append(writes, change)
			} else if e.view.Version > e.record.Base {
				lowered = append(lowered, e.view)
			}
		}
	})
	applied, err := b.apply(ctx, writes)
	if lowered = append(lowered, applied...); len(lowered) == 0 {
		return err
	}
	return b.replace(ctx, before, lowered)
}

// replace sets records to what the views show, if they are still as they were before the views were taken.
func (b *Book) replace(ctx context.Context, before map[Key]Record, views []View) error {
	born := b.head.Born
	for range maxRounds {
		records := map[Key]Record{}
		b.locked(func() {
			for _, view := range views {
				if old := before[view.Key]; old.Revision != 0 && b.entry(view.Key).record.Revision == old.Revision {
					records[view.Key] = Record{Held: highest(view.Share, view.Used, uncounted(old.Held, view)), Base: max(old.Base, view.Version)}
				}
			}
		})
		if len(records) == 0 || b.head.Born != born {
			return nil
		}
		if done, err := b.commit(ctx, true, records); done || err != nil {
			return err
		}
		if err := b.refresh(ctx); err != nil {
			return err
		}
	}
	return ErrContended
}

// uncounted returns the part of held that an object limits and has not counted yet.
func uncounted(held Amounts, view View) Amounts {
	kept := Amounts{}
	for name := range view.Hard {
		if _, counted := view.Used[name]; !counted {
			kept[name] = held[name]
		}
	}
	return kept
}
