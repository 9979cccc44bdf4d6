package ledger

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// entry is all that a replica knows of a key.
type entry struct {
	key    Key
	record Record
	// view has Version 0 if no object is known.
	view             View
	attached         bool
	reserved, placed Amounts
	// recorded and viewed are when this replica learned of the record and the view.
	recorded, viewed time.Time
	doubts
}

// standing is an entry's, or a whole pool's, part in one resource.
type standing struct {
	used quantity
	// held may be in use without anyone asking.
	held quantity
	// claimed is held, or the reservation if that is more.
	claimed quantity
	// idle is the part of held that can be taken back.
	idle quantity
}

func (s standing) combine(other standing, op func(a, b quantity) quantity) standing {
	return standing{op(s.used, other.used), op(s.held, other.held), op(s.claimed, other.claimed), op(s.idle, other.idle)}
}

func (e *entry) live() bool { return e.view.Version != 0 && !e.view.Gone }

// movable reports whether the share of a resource can be lowered. A deleted object's can, unless a successor has one.
func (e *entry) movable(name corev1.ResourceName) bool {
	_, counted := e.view.Used[name]
	return counted && e.attached && (!e.view.Gone || e.view.Version > e.record.Base)
}

func (e *entry) standing(name corev1.ResourceName) standing {
	s := standing{used: most(e.view.Used[name], e.placed[name])}
	s.held = most(s.used, e.view.Share[name], e.record.Held[name])
	s.claimed = most(s.held, e.reserved[name])
	if e.movable(name) {
		s.idle = minus(s.claimed, most(s.used, e.reserved[name]))
	}
	return s
}

// pool keeps running sums, so that a grant costs the same in a tenant of any size.
type pool struct {
	entries map[string]*entry
	sums    map[corev1.ResourceName]standing
}

func (p *pool) count(e *entry, op func(a, b quantity) quantity) {
	for name := range highest(e.record.Held, e.view.Share, e.view.Used, e.reserved, e.placed) {
		p.sums[name] = p.sums[name].combine(e.standing(name), op)
	}
}

func (p *pool) sorted() []*entry {
	entries := make([]*entry, 0, len(p.entries))
	for _, holder := range sortedKeys(p.entries) {
		entries = append(entries, p.entries[holder])
	}
	return entries
}

// room returns the most that an entry can hold as things are, and how much more if idle shares are taken back.
// Within its own reservation it need not leave room for others' reservations, only for what they hold.
func (p *pool) room(e *entry, name corev1.ResourceName, total quantity) (now, idle quantity) {
	others := p.sums[name].combine(e.standing(name), minus)
	return most(minus(total, others.claimed), least(e.reserved[name], minus(total, others.held))), others.idle
}

// lack returns what must be taken back before an entry can hold need, or why that would not be enough.
func (p *pool) lack(e *entry, need, total Amounts) (Amounts, *Shortage) {
	lack := Amounts{}
	for _, name := range sortedKeys(need) {
		room, _ := p.room(e, name, total[name])
		if !less(room, need[name]) {
			continue
		}
		_, idle := p.room(e, name, total[name])
		if limit, _ := p.room(e, name, plus(total[name], idle)); less(limit, need[name]) {
			return nil, &Shortage{Pool: e.key.Pool, Resource: name, Total: total[name], Used: p.sums[name].used, Limit: most(limit, quantity{})}
		}
		lack[name] = least(idle, minus(need[name], room))
	}
	return lack, nil
}

// headroom is what each holder should have beyond its use, and the low-water mark at which it is topped up.
// It hands out half of what is spare, so that most loans find the rest free.
func (p *pool) headroom(total Amounts) (full, low Amounts) {
	full, low = Amounts{}, Amounts{}
	for name, amount := range total {
		sums, unit := p.sums[name], step(name)
		spare := plus(minus(amount, sums.claimed), sums.idle)
		even := spare.AsApproximateFloat64() / unit.AsApproximateFloat64() / float64(2*max(len(p.entries), 1))
		steps := int64(max(1, min(even, maxSteps)))
		full[name], low[name] = times(unit, steps), times(unit, (steps+1)/2)
	}
	return full, low
}

// donors picks the fewest eligible entries that make up the lack while each keeps some headroom.
// It also reports whether they make up all of it.
func (p *pool) donors(lack, keep Amounts, eligible func(*entry) bool) (changes []Change, enough bool) {
	floor := func(e *entry, name corev1.ResourceName) quantity {
		return most(plus(e.view.Used[name], keep[name]), e.reserved[name])
	}
	type offer struct {
		entry *entry
		spare quantity
	}
	entries, chosen := slices.DeleteFunc(p.sorted(), func(e *entry) bool { return !eligible(e) }), map[*entry]bool{}
	enough = true
	for _, name := range sortedKeys(lack) {
		missing := lack[name]
		var offers []offer
		for _, e := range entries {
			switch spare := minus(e.standing(name).held, floor(e, name)); {
			case !e.movable(name) || !positive(spare):
			case chosen[e]:
				missing = minus(missing, spare)
			default:
				offers = append(offers, offer{e, spare})
			}
		}
		slices.SortStableFunc(offers, func(a, b offer) int { return b.spare.Cmp(a.spare) })
		for ; len(offers) > 0 && positive(missing); offers = offers[1:] {
			chosen[offers[0].entry], missing = true, minus(missing, offers[0].spare)
		}
		enough = enough && !positive(missing)
	}
	for _, e := range entries {
		if chosen[e] {
			share := highest(e.view.Share)
			for name := range keep {
				share[name] = least(share[name], floor(e, name))
			}
			changes = append(changes, Change{Key: e.key, Version: e.view.Version, Share: highest(share)})
		}
	}
	return changes, enough
}

// reclaim is donors that dips into headroom only if the surplus beyond it is too little.
func (p *pool) reclaim(lack, total Amounts, eligible func(*entry) bool) []Change {
	keep, _ := p.headroom(total)
	changes, enough := p.donors(lack, keep, eligible)
	if !enough {
		keep = maps.Clone(keep)
		for name := range lack {
			keep[name] = quantity{}
		}
		changes, _ = p.donors(lack, keep, eligible)
	}
	return changes
}

// grant returns the record that covers a new share.
func (e *entry) grant(share Amounts) Record {
	return Record{Held: highest(e.record.Held, share), Base: max(e.record.Base, e.view.Version), Granted: true}
}
