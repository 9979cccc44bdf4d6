package ledger

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// inFlight is how long a create is given from its charge until the host's quota controller can count it.
	inFlight = 100 * time.Millisecond
	// mailed is how long a count can wait for that controller's rate limit: five workers share 20 writes a second.
	mailed = 300 * time.Millisecond
	// maxSendBacks in a row keep a holder that is charged all the time from never getting anything back.
	maxSendBacks = 3
	sendBackRow  = time.Second
)

// Verdict is what to do with a recount that lowers an object's usage.
type Verdict int

const (
	// Trust means that the count began after the last create was stored, or cannot be stored itself.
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

// Judge decides on a recount of that version of an object. The host counts what is stored, and so forgets a create that
// has been charged and is not stored yet. Before it returns SendBack, Judge waits for such creates.
func (b *Book) Judge(key Key, uid types.UID, version int64) (verdict Verdict) {
	var wait time.Duration
	b.locked(func() {
		e, now := b.entry(key), b.clock.Now()
		if !e.live() || e.view.UID != uid || e.view.Version > version {
			return
		}
		charged := e.charged
		if e.view.Version < version {
			charged = now
		}
		if stored := charged.Add(inFlight); now.Sub(stored) < mailed && e.sentBack.Before(stored) {
			verdict, wait = e.sendBack(now, stored)
		}
	})
	b.clock.Sleep(wait)
	return verdict
}

func (d *doubts) sendBack(now, stored time.Time) (Verdict, time.Duration) {
	if now.Sub(d.sentBack) > sendBackRow {
		d.sendBacks = 0
	}
	if d.sendBacks++; d.sendBacks > maxSendBacks {
		d.sendBacks = 0
		return CheckLater, 0
	}
	wait := max(stored.Sub(now), 0)
	d.sentBack = now.Add(wait)
	return SendBack, wait
}
