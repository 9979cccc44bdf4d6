package relay

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net/http"
	"sync"
	"time"
)

// Patience is how long a silent server is waited for. What is left of the quota webhook's timeout of one second is for
// kube-apiserver to refuse the charges that have queued up meanwhile.
const Patience = 500 * time.Millisecond

const beat = 100 * time.Millisecond

// pulse knows whether the server is hung.
type pulse struct {
	log *slog.Logger

	mu        sync.Mutex
	answering context.Context
	giveUp    context.CancelFunc
}

func newPulse(ctx context.Context, log *slog.Logger) *pulse {
	p := &pulse{log: log}
	p.renew(ctx)
	return p
}

func (p *pulse) renew(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answering, p.giveUp = context.WithCancel(ctx)
}

// whileAnswering returns a context that ends when the server hangs. It has ended already if the server is hung now.
func (p *pulse) whileAnswering() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.answering
}

// follow calls ping at each beat, and takes the server for hung while a call is overdue.
func (p *pulse) follow(ctx context.Context, ping func(context.Context)) {
	beats := time.NewTicker(beat)
	defer beats.Stop()
	for ; ctx.Err() == nil; <-beats.C {
		answered := make(chan struct{})
		go func() {
			defer close(answered)
			ping(ctx)
		}()
		if !inTime(answered, beats.C) {
			p.giveUp()
			p.log.Warn("The server does not answer; turning its webhooks' callers away")
			<-answered
			p.renew(ctx)
			p.log.Info("The server is no longer hung")
		}
	}
}

// inTime counts beats and not time, so that a stall of the whole machine is not held against the server.
func inTime(answered <-chan struct{}, beats <-chan time.Time) bool {
	for range Patience / beat {
		select {
		case <-answered:
			return true
		case <-beats:
		}
	}
	return false
}

// pinger returns a function that waits for any answer. A refused connection is one: it holds up no caller.
func pinger(server string) func(context.Context) {
	// Nothing is sent and nothing is believed, so it does not matter who answers.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	return func(ctx context.Context) {
		request, err := http.NewRequestWithContext(ctx, http.MethodHead, "https://"+server, nil)
		if err != nil {
			return
		}
		if response, err := transport.RoundTrip(request); err == nil {
			_ = response.Body.Close()
		}
	}
}
