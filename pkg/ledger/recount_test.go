package ledger

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRecountsAreTrustedOnlyOnceCreatesAreStored(t *testing.T) {
	clock := &world{now: time.Unix(1, 0)}
	book, view := NewBook(nil, nil, clock), View{Key: keyFor("web")}
	show := func(used int64) {
		view.Version, view.Used = view.Version+1, count(used)
		book.Observe(view)
	}
	expect := func(verdict Verdict, wait time.Duration) {
		t.Helper()
		started := clock.now
		assert.Equal(t, verdict, book.Judge(view.Key))
		assert.Equal(t, wait, clock.now.Sub(started))
	}

	show(1)
	clock.Sleep(inFlight / 4)
	expect(SendBack, inFlight*3/4)
	expect(Trust, 0)

	// This count may have been made during the create, and held up since.
	show(2)
	clock.Sleep(inFlight + mailed/2)
	expect(SendBack, 0)
	expect(Trust, 0)

	// Only a rise is a charge.
	show(3)
	clock.Sleep(time.Minute)
	show(3)
	show(2)
	expect(Trust, 0)

	for used := range int64(maxSendBacks) {
		show(10 + used)
		expect(SendBack, inFlight)
	}
	show(20)
	expect(CheckLater, 0)
	expect(CheckLater, 0)

	show(5)
	show(6)
	expect(SendBack, inFlight)
}
