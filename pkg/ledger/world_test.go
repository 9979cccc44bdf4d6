package ledger

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	poolName = "pods"
	pods     = corev1.ResourcePods
)

var errLost = errors.New("the call or its answer was lost")

func count(n int64) Amounts { return Amounts{pods: *resource.NewQuantity(n, resource.DecimalSI)} }

func keyFor(holder string) Key { return Key{Pool: poolName, Holder: holder} }

// world is a cluster, an etcd and a clock. It does each call at once; a link adds the delays and losses.
type world struct {
	random  *rand.Rand
	now     time.Time
	version int64

	objects map[string]View
	// events are what informers are told, each at its own pace.
	events []View
	// draining holds the pods of namespaces whose ResourceQuota is gone already.
	draining map[string]int64

	head    Head
	records map[Key]Record
}

func (w *world) Now() time.Time        { return w.now }
func (w *world) Sleep(d time.Duration) { w.now = w.now.Add(d) }

func (w *world) put(view View) View {
	w.version++
	view.Version = w.version
	w.objects[view.Key.Holder], w.events = view, append(w.events, view)
	if view.Gone {
		delete(w.objects, view.Key.Holder)
	}
	return view
}

func (w *world) holders() []string { return slices.Sorted(maps.Keys(w.objects)) }

// exposure is how many pods could exist if nobody asked for more.
func (w *world) exposure() (sum int64) {
	for _, view := range w.objects {
		sum += max(view.Share.Pods().Value(), view.Used.Pods().Value())
	}
	for _, left := range w.draining {
		sum += left
	}
	return sum
}

// link is one replica's Store and Host.
type link struct {
	*world
	// pause lets the others act, and returns false once the replica has crashed.
	pause func() bool
	lossy bool
}

func (l *link) call(do func()) error {
	for _, step := range []func(){do, func() {}} {
		if !l.pause() || l.lossy && l.random.IntN(60) == 0 {
			return errLost
		}
		step()
	}
	return nil
}

func (l *link) Read(_ context.Context, after int64) (head Head, records map[Key]Record, err error) {
	err = l.call(func() {
		head, records = l.head, maps.Clone(l.records)
		maps.DeleteFunc(records, func(_ Key, record Record) bool { return record.Revision <= after })
	})
	return head, records, err
}

func (l *link) Write(_ context.Context, head Head, records map[Key]Record) (revision int64, err error) {
	err = l.call(func() {
		if head.Revision != l.head.Revision {
			return
		}
		l.version++
		revision = l.version
		head.Revision, head.Born = revision, cmp.Or(l.head.Born, revision)
		l.head = head
		for key, record := range records {
			record.Revision = revision
			if l.records[key] = record; len(record.Held) == 0 {
				delete(l.records, key)
			}
		}
	})
	return revision, err
}

func (l *link) Get(_ context.Context, key Key) (found *View, err error) {
	if err := l.call(func() {
		if view, exists := l.objects[key.Holder]; exists {
			found = &view
		}
	}); err != nil {
		return nil, err
	}
	return found, nil
}

func (l *link) List(context.Context) (views []View, err error) {
	err = l.call(func() {
		for _, holder := range l.holders() {
			views = append(views, l.objects[holder])
		}
	})
	return views, err
}

func (l *link) Apply(_ context.Context, changes []Change) []Outcome {
	outcomes := make([]Outcome, len(changes))
	for i, change := range changes {
		if err := l.call(func() {
			view, exists := l.objects[change.Key.Holder]
			if !exists {
				return
			}
			outcomes[i] = Outcome{View: &view, Applied: change.Version == 0 || change.Version == view.Version}
			if change.Version == view.Version {
				view.Share = highest(change.Share)
			}
			if outcomes[i].Applied {
				view = l.put(view)
			}
		}); err != nil {
			outcomes[i] = Outcome{Err: err}
		}
	}
	return outcomes
}

func (l *link) Vacated(_ context.Context, key Key) (vacated bool, err error) {
	err = l.call(func() {
		_, exists := l.objects[key.Holder]
		_, draining := l.draining[key.Holder]
		vacated = !exists && !draining
	})
	return vacated, err
}
