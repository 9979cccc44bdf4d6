package localcluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const servingSecret = "tenantry-tls"

// Replicas are several servers behind a balancer that stands in for their Service.
// API connections go to the ready replicas in turn, and so does each single webhook call.
type Replicas struct {
	Servers []*Tenantry

	plane                *ControlPlane
	apiTurn, webhookTurn atomic.Int64
	stop                 context.CancelFunc
	balancing            sync.WaitGroup
}

// StartReplicas is StartTenantry for several servers, whose flags must name an external etcd.
// They take the place of a single server, which must not be running.
func (c *ControlPlane) StartReplicas(ctx context.Context, count int, flags ...string) (_ *Replicas, err error) {
	service, err := c.prepareService(ctx)
	if err != nil {
		return nil, err
	}
	r := &Replicas{plane: c}
	for i := range count {
		server := &Tenantry{plane: c, name: fmt.Sprint(serverName, "-", i+1), namespace: ServerNamespace, flags: flags, service: service}
		if server.own, err = c.keptPorts(server.name); err != nil {
			return nil, err
		}
		r.Servers = append(r.Servers, server)
	}
	var life context.Context
	life, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	defer func() {
		if err != nil {
			r.Close()
		}
	}()
	if err := errors.Join(r.listen(life, service.api, r.balanceAPI), r.listen(life, service.webhook, r.balanceWebhooks)); err != nil {
		return nil, err
	}
	for _, server := range r.Servers {
		if err := server.Launch(); err != nil {
			return nil, err
		}
	}
	for _, server := range r.Servers {
		if err := server.WaitReady(ctx); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Close kills the servers and frees the Service's ports.
func (r *Replicas) Close() {
	for _, server := range r.Servers {
		server.Kill()
	}
	r.stop()
	r.balancing.Wait()
}

func (r *Replicas) listen(ctx context.Context, port int, serve func(context.Context, net.Listener)) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address(port))
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	r.balancing.Go(func() { serve(ctx, listener) })
	return nil
}

// dialNext connects to the next replica that is ready and alive.
func (r *Replicas) dialNext(ctx context.Context, turn *atomic.Int64, address func(*Tenantry) string) (*Tenantry, net.Conn, error) {
	first := int(turn.Add(1))
	for i := range r.Servers {
		if server := r.Servers[(first+i)%len(r.Servers)]; server.ready.Load() {
			if conn, err := new(net.Dialer).DialContext(ctx, "tcp", address(server)); err == nil {
				return server, conn, nil
			}
		}
	}
	return nil, nil, errors.New("no replica is ready")
}

// balanceAPI passes TLS through, since the servers need kube-apiserver's client certificate.
func (r *Replicas) balanceAPI(ctx context.Context, listener net.Listener) {
	for {
		caller, err := listener.Accept()
		if err != nil {
			return
		}
		_, replica, err := r.dialNext(ctx, &r.apiTurn, (*Tenantry).Address)
		if err != nil {
			_ = caller.Close()
			continue
		}
		forward := func(to, from net.Conn) {
			_, _ = io.Copy(to, from)
			_ = to.Close()
		}
		r.balancing.Go(func() { forward(replica, caller) })
		r.balancing.Go(func() { forward(caller, replica) })
	}
}

// balanceWebhooks ends TLS itself: kube-apiserver keeps its connection open, so one replica would get nearly every call.
func (r *Replicas) balanceWebhooks(ctx context.Context, listener net.Listener) {
	quiet := log.New(io.Discard, "", 0)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: serverName})
	proxy.Transport, proxy.ErrorLog = &http.Transport{DialTLSContext: r.dialWebhook, DisableKeepAlives: true}, quiet
	server := &http.Server{
		Handler: proxy, ErrorLog: quiet, ReadHeaderTimeout: time.Minute,
		TLSConfig: &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return r.servingCertificate(ctx) }},
	}
	_ = server.ServeTLS(listener, "", "") // It ends when the listener is closed.
	_ = server.Close()
}

func (r *Replicas) dialWebhook(ctx context.Context, _, _ string) (net.Conn, error) {
	direct, err := r.Servers[0].Direct(ctx, r.plane.anonymousConfig())
	if err != nil {
		return nil, err
	}
	config, err := rest.TLSConfigFor(direct)
	if err != nil {
		return nil, err
	}
	server, conn, err := r.dialNext(ctx, &r.webhookTurn, (*Tenantry).WebhookAddress)
	if err != nil {
		return nil, err
	}
	server.webhookCalls.Add(1)
	return tls.Client(conn, config), nil
}

func (r *Replicas) servingCertificate(ctx context.Context) (*tls.Certificate, error) {
	secret, err := r.plane.client.CoreV1().Secrets(ServerNamespace).Get(ctx, servingSecret, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	return &pair, err
}
