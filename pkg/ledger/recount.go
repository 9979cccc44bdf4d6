package ledger

import (
	"time"
)

const (
	// inFlight is how long a create is given from its charge until the host's quota controller can count it.
	inFlight = 100 * time.Millisecond
	// mailed is how long a count can wait for that controller's rate limit: five workers share 20 writes a second.
	mailed = 300 * time.Millisecond
	// maxSendBacks since usage last fell keep a holder that is charged all the time from never getting anything back.
	maxSendBacks = 3
)

// Verdict is what to do with a recount that lowers an object's usage.
type Verdict int

const (
	// Trust means that the count began after the last create was stored.
	Trust Verdict = iota
	// SendBack means to refuse the count. One that begins now will include what was charged so far.
	SendBack
	// CheckLater means to accept a count that may be too low, and ask for another when the holder is quiet.
	CheckLater
)

// doubts is what an entry remembers in order to judge a recount.
type doubts struct {
	charged, sentBack time.Time
	sendBacks         int
}

// UntilQuiet returns how long to wait for a recount of an object to be trusted, unless it is charged again.
func (b *Book) UntilQuiet(key Key) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.entry(key).charged.Add(inFlight + mailed).Sub(b.clock.Now())
}

// note takes in a change of usage.
func (d *doubts) note(before, after Amounts, now time.Time) {
	if !Covers(before, after) {
		d.charged = now
	}
	if !Covers(after, before) {
		d.sendBacks = 0
	}
}

// Judge decides on a recount of the latest version of an object. The host counts what is stored, and so forgets a create
// that has been charged and is not stored yet. Before it returns SendBack, Judge waits for such creates.
func (b *Book) Judge(key Key) Verdict {
	var d doubts
	b.locked(func() { d = b.entry(key).doubts })
	stored := d.charged.Add(inFlight)
	wait := stored.Sub(b.clock.Now())
	switch {
	case wait <= -mailed || !d.sentBack.Before(stored):
		return Trust
	case d.sendBacks >= maxSendBacks:
		return CheckLater
	}
	b.clock.Sleep(max(wait, 0))
	b.locked(func() {
		e := b.entry(key)
		e.sentBack = b.clock.Now()
		e.sendBacks++
	})
	return SendBack
}
