package ledger

import (
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
)

const (
	total       = 12
	reservation = 2
	// reserver is the one workspace that has a reservation. It is never deleted.
	reserver = "w0"
)

var totals = Totals{poolName: count(total)}

// replica runs one operation at a time, as a coroutine that stops before and after each call.
type replica struct {
	link *link
	book *Book
	seen int
	// stalled is how many turns the operation sits out, as in a long pause of its process.
	stalled int
	resume  func() (struct{}, bool)
	kill    func()
}

type model struct {
	*world
	replicas []*replica
	created  int
	// grants were admitted by a replica, and have yet to be stored by kube-apiserver.
	grants []View
	// stored counts those that were.
	stored int
}

func newModel(seed uint64) *model {
	m := &model{world: &world{
		random: rand.New(rand.NewPCG(seed, 0)), objects: map[string]View{}, draining: map[string]int64{}, records: map[Key]Record{},
	}}
	for range 4 {
		m.addWorkspace()
	}
	for range 3 {
		m.replicas = append(m.replicas, m.startReplica())
	}
	return m
}

func termsOf(holder string) *Terms {
	if holder == reserver {
		return &Terms{Reserved: Totals{poolName: count(reservation)}}
	}
	return &Terms{}
}

func (m *model) startReplica() *replica {
	r := &replica{link: &link{world: m.world, lossy: true}, seen: len(m.events), kill: func() {}}
	r.book = NewBook(r.link, r.link, m.world)
	for _, holder := range m.holders() {
		r.book.Declare(holder, termsOf(holder))
		r.book.Observe(m.objects[holder])
	}
	return r
}

func (m *model) addWorkspace() {
	holder := "w" + strconv.Itoa(m.created)
	m.created++
	for _, r := range m.replicas {
		r.book.Declare(holder, termsOf(holder))
	}
	m.put(View{Key: keyFor(holder), UID: types.UID(holder), Hard: count(total), Used: count(0)})
}

func (r *replica) begin(operation func()) {
	if r.resume == nil {
		r.resume, r.kill = iter.Pull(func(yield func(struct{}) bool) {
			r.link.pause = func() bool { return yield(struct{}{}) }
			operation()
		})
	}
}

func (r *replica) advance() {
	if r.stalled--; r.resume == nil || r.stalled > 0 {
		return
	}
	if _, running := r.resume(); !running {
		r.resume = nil
	} else if r.link.random.IntN(20) == 0 {
		r.stalled = r.link.random.IntN(80)
	}
}

// charge does what kube-apiserver and the webhook do for new pods.
func (m *model) charge(ctx context.Context, r *replica, view View, added int64) {
	charged := view
	charged.Used = count(view.Used.Pods().Value() + added)
	if Covers(view.Share, charged.Used) {
		m.put(charged)
		return
	}
	r.begin(func() {
		verified, err := r.book.Verify(ctx, view.Key, view.UID, view.Version)
		if err == nil {
			charged.Share, err = r.book.Lend(ctx, verified, charged.Used, count(total))
		}
		if err == nil {
			m.grants = append(m.grants, charged)
		}
	})
}

// deliver stores a grant, in any order, unless its object has changed or the write is lost.
func (m *model) deliver() {
	if len(m.grants) == 0 {
		return
	}
	i := m.random.IntN(len(m.grants))
	if grant := m.grants[i]; m.objects[grant.Key.Holder].Version == grant.Version && m.random.IntN(8) > 0 {
		m.put(grant)
		m.stored++
	}
	m.grants = slices.Delete(m.grants, i, i+1)
}

// replaceWorkspace leaves the pods behind for a while. Only the ledger remembers them, so without one they go at once.
func (m *model) replaceWorkspace(view View) {
	if m.head.Open {
		m.draining[view.Key.Holder] = view.Used.Pods().Value()
	}
	view.Gone = true
	m.put(view)
	m.addWorkspace()
}

func (m *model) step(ctx context.Context) {
	i := m.random.IntN(len(m.replicas))
	r, holders := m.replicas[i], m.holders()
	view := m.objects[holders[m.random.IntN(len(holders))]]
	switch dice := m.random.IntN(1000); {
	case dice < 620:
		r.advance()
	case dice < 720:
		m.charge(ctx, r, view, 1+m.random.Int64N(4))
	case dice < 750:
		m.deliver()
	case dice < 775:
		view.Used = count(view.Used.Pods().Value() / 2)
		m.put(view)
	case dice < 900:
		if r.seen < len(m.events) {
			r.book.Observe(m.events[r.seen])
			r.seen++
		}
	case dice < 950:
		m.Sleep(grace)
	case dice < 970:
		r.begin(func() { _, _ = r.book.Balance(ctx, totals) })
	case dice < 976:
		r.begin(func() { _ = r.book.Fund(ctx, keyFor(reserver), count(total)) })
	case dice < 984:
		r.begin(func() { _ = r.book.Sweep(ctx) })
	case dice < 988:
		clear(m.draining)
	case dice < 992 && view.Key.Holder != reserver:
		m.replaceWorkspace(view)
	case dice < 998:
		r.kill()
		m.replicas[i] = m.startReplica()
	default:
		m.head = Head{}
		clear(m.records)
		clear(m.draining)
	}
}

// quiesce ends all faults, and returns a book that has seen everything.
func (m *model) quiesce(t *testing.T) *Book {
	for _, r := range m.replicas {
		r.kill()
	}
	clear(m.draining)
	r := m.startReplica()
	r.link.pause, r.link.lossy = func() bool { return true }, false
	require.NoError(t, r.book.Sweep(t.Context()))
	return r.book
}

func TestNoUnitIsSpentTwiceOrLostForGood(t *testing.T) {
	var stored int
	for seed := range uint64(300) {
		m := newModel(seed)
		for step := range 4000 {
			m.step(t.Context())
			if exposure := m.exposure(); exposure > total {
				t.Fatalf("seed %d, step %d: %d pods could exist, of %d", seed, step, exposure, total)
			}
		}
		stored += m.stored

		book, holders := m.quiesce(t), m.holders()
		last, left := m.objects[holders[len(holders)-1]], int64(total)
		for _, holder := range holders[:len(holders)-1] {
			view, reserved := m.objects[holder], termsOf(holder).Reserved[poolName]
			left -= max(view.Used.Pods().Value(), reserved.Pods().Value())
		}
		lend := func(need int64) error {
			_, err := book.Lend(t.Context(), m.objects[last.Key.Holder], count(need), count(total))
			if errors.Is(err, ErrStale) {
				// Building a lost ledger changes every object.
				_, err = book.Lend(t.Context(), m.objects[last.Key.Holder], count(need), count(total))
			}
			return err
		}
		require.ErrorAs(t, lend(left+1), new(*Shortage), "seed %d", seed)
		require.NoError(t, lend(left), "seed %d", seed)
	}
	assert.Greater(t, stored, 1000, "too few loans for the runs to mean anything")
}
