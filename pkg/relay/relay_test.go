package relay

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var quiet = slog.New(slog.DiscardHandler)

func TestOnlyASilenceBeyondPatienceIsAHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		answers := make(chan struct{})
		p := newPulse(ctx, quiet)
		var following sync.WaitGroup
		following.Go(func() { p.follow(ctx, func(context.Context) { <-answers }) })
		calls := p.whileAnswering()

		// The clock of a synctest bubble is not real.
		for range 3 {
			time.Sleep(Patience - beat/2)
			answers <- struct{}{}
			time.Sleep(beat / 2)
		}
		require.NoError(t, calls.Err())

		time.Sleep(Patience + beat/2)
		assert.Error(t, calls.Err())
		time.Sleep(time.Hour)
		assert.Error(t, p.whileAnswering().Err())

		answers <- struct{}{}
		synctest.Wait()
		assert.NoError(t, p.whileAnswering().Err())
		stop()
		close(answers)
		following.Wait()
	})
}

func TestCallersAreTurnedAwayWhileTheServerIsHungOrStopped(t *testing.T) {
	var hung sync.RWMutex
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		hung.RLock()
		defer hung.RUnlock()
		body, _ := io.ReadAll(request.Body)
		_, _ = w.Write(body)
	}))
	defer server.Close()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { Serve(ctx, listener, server.Listener.Addr().String(), quiet) })
	defer serving.Wait()
	defer stop()

	// The client has no timeout, so only the relay can end a call to a hung server.
	echo := func(text string) (string, error) {
		response, err := server.Client().Post("https://"+listener.Addr().String(), "text/plain", strings.NewReader(text))
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return string(body), err
	}
	requireServed := func() {
		large := strings.Repeat("review", 1<<20)
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			got, err := echo(large)
			require.NoError(c, err)
			assert.Len(c, got, len(large))
		}, time.Minute, beat)
	}

	requireServed()
	hung.Lock()
	for _, connection := range []string{"kept", "new"} {
		_, err := echo("review")
		assert.ErrorIs(t, err, io.EOF, connection)
	}
	hung.Unlock()
	requireServed()

	server.Client().CloseIdleConnections()
	server.Close()
	_, err = echo("review")
	assert.ErrorIs(t, err, io.EOF)
}
