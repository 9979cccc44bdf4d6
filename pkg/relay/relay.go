// Package relay stands in front of the webhook listener, and turns callers away while the server is hung.
//
// kube-apiserver charges the quotas of all namespaces on five workers, and makes four attempts at each charge, so calls
// that wait out their timeout hold up the whole cluster. A hung process cannot refuse them, so another one has to.
// TLS passes through: the relay holds no key and no state.
package relay

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"
)

const (
	// lingerFor bounds how long a caller that was turned away can keep its connection.
	lingerFor = time.Second
	// acceptPause waits out a lack of file descriptors.
	acceptPause = 100 * time.Millisecond
)

// Serve passes the listener's connections to the server at that address, until ctx ends.
func Serve(ctx context.Context, listener *net.TCPListener, server string, log *slog.Logger) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(ctx, func() { _ = listener.Close() })

	pulse := newPulse(ctx, log)
	running.Go(func() { pulse.follow(ctx, pinger(server)) })
	for {
		caller, err := listener.AcceptTCP()
		switch {
		case err == nil:
			running.Go(func() { pass(pulse.whileAnswering(), caller, server) })
		case errors.Is(err, net.ErrClosed):
			return
		default:
			log.Error("Cannot accept a connection", "err", err)
			time.Sleep(acceptPause)
		}
	}
}

func pass(ctx context.Context, caller *net.TCPConn, address string) {
	defer hangUp(caller)
	server, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() {
		_ = server.Close()
		_ = caller.SetWriteDeadline(time.Now())
	})()
	go func() {
		_, _ = io.Copy(server, caller)
		_ = server.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(caller, server)
}

// hangUp reads what the caller has sent, since closing over unread bytes resets the connection. That could cost the
// caller the end of an answer, and kube-apiserver retries a sign-in for seconds after a reset.
func hangUp(caller *net.TCPConn) {
	_ = caller.CloseWrite()
	_ = caller.SetReadDeadline(time.Now().Add(lingerFor))
	_, _ = io.Copy(io.Discard, caller)
	_ = caller.Close()
}
