package apiserver

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	genericapiserver "k8s.io/apiserver/pkg/server"
)

const (
	// A review holds two objects, each of up to kube-apiserver's limit of 3 MiB.
	maxWebhookBodyBytes = 7 << 20
	// No caller can be configured to wait longer.
	webhookTimeout = 30 * time.Second
)

// listenForWebhooks opens a second port with the API's TLS settings, so that webhook calls never queue
// behind users' requests. The returned function serves it until its context ends.
func (o *Options) listenForWebhooks(ctx context.Context, api *genericapiserver.SecureServingInfo, env *Environment) (func(context.Context) error, error) {
	address := net.JoinHostPort(o.SecureServing.BindAddress.String(), strconv.Itoa(o.WebhookPort))
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serving on --webhook-port: %w", err)
	}
	serving := *api
	serving.Listener, serving.ClientCA = listener, nil
	return func(ctx context.Context) error {
		serving.SNICerts = env.WebhookCertificates
		drained, closed, err := serving.Serve(limitWebhookRequests(env.Webhooks), webhookDrainTimeout, ctx.Done())
		if err != nil {
			return err
		}
		<-closed
		<-drained
		return nil
	}, nil
}

// limitWebhookRequests bounds what an anonymous caller can make the server hold.
func limitWebhookRequests(handler http.Handler) http.Handler {
	handler = http.MaxBytesHandler(handler, maxWebhookBodyBytes)
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		deadline := time.Now().Add(webhookTimeout)
		connection := http.NewResponseController(w)
		// These fail only on a connection that has already closed.
		_ = connection.SetReadDeadline(deadline)
		_ = connection.SetWriteDeadline(deadline)
		ctx, cancel := context.WithDeadline(request.Context(), deadline)
		defer cancel()
		handler.ServeHTTP(w, request.WithContext(ctx))
	})
}
