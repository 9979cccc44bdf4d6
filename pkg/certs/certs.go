// Package certs provides the server's TLS certificate and makes the cluster trust it.
package certs

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
)

// minLifetime leaves room for each step of a rotation, given that certificates count in whole seconds.
const minLifetime = 6 * time.Second

// Options choose between supplied files and certificates that the server issues to itself.
type Options struct {
	// CertFile and KeyFile come from the generic server's flags.
	CertFile, KeyFile string
	CAFile            string
	CALifetime        time.Duration
	CertLifetime      time.Duration
}

// NewOptions returns the defaults, under which the server issues its own certificates.
func NewOptions() *Options {
	const day = 24 * time.Hour
	return &Options{CALifetime: 730 * day, CertLifetime: 90 * day}
}

// AddFlags registers the flags that the generic server lacks.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.CAFile, "tls-ca-file", o.CAFile, "CA bundle that verifies --tls-cert-file. It is given to the cluster, and reloaded when it changes.")
	flags.DurationVar(&o.CALifetime, "tls-ca-lifetime", o.CALifetime, "Lifetime of the server's own CA, which is replaced after two thirds of it.")
	flags.DurationVar(&o.CertLifetime, "tls-cert-lifetime", o.CertLifetime, "Lifetime of the server's own certificate, which is replaced after two thirds of it.")
}

// Validate returns every problem with the options.
func (o *Options) Validate() []error {
	var errs []error
	if (o.CertFile == "") != (o.KeyFile == "") || (o.CertFile == "") != (o.CAFile == "") {
		errs = append(errs, errors.New("--tls-cert-file, --tls-private-key-file and --tls-ca-file must be set together"))
	}
	if min(o.CALifetime, o.CertLifetime) < minLifetime {
		errs = append(errs, fmt.Errorf("--tls-ca-lifetime and --tls-cert-lifetime must be at least %s", minLifetime))
	}
	return errs
}

// material is a serving certificate, its key and the CAs to trust, in PEM.
type material struct {
	cert, key, bundle []byte
}

// source is where material comes from.
type source interface {
	load(ctx context.Context) (material, error)
	// follow calls refresh whenever load may have something new, until ctx ends.
	follow(ctx context.Context, refresh func(context.Context) error)
}

// Provider holds the current serving certificate and CA bundle.
type Provider struct {
	source     source
	apiService apiService
	changed    signal

	mutex     sync.RWMutex
	current   material
	listeners []dynamiccertificates.Listener
}

var (
	_ dynamiccertificates.CertKeyContentProvider = (*Provider)(nil)
	_ dynamiccertificates.CAContentProvider      = (*Provider)(nil)
)

// Load reads the supplied files, or else the Secret in the namespace, which it creates if need be.
func Load(ctx context.Context, o *Options, namespace string, host kubernetes.Interface, dynamicHost dynamic.Interface) (*Provider, error) {
	serviceName := "tenantry." + namespace + ".svc"
	p := &Provider{apiService: apiService{dynamicHost.Resource(apiServices)}, changed: newSignal()}
	if o.CertFile != "" {
		p.source = &files{options: o, serviceName: serviceName}
	} else {
		p.source = &secret{
			client:     host.CoreV1().Secrets(namespace),
			watched:    dynamicHost.Resource(secrets).Namespace(namespace),
			apiService: p.apiService,
			policy:     policy{serviceName: serviceName, caLifetime: o.CALifetime, certLifetime: o.CertLifetime},
		}
	}
	p.AddListener(p.changed)
	if err := p.refresh(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

// KeepFresh reloads and rotates the certificates until ctx ends. Every replica runs it.
func (p *Provider) KeepFresh(ctx context.Context) error {
	p.source.follow(ctx, p.refresh)
	return nil
}

// KeepInjected keeps the CA bundle in the APIService until ctx ends.
// Only one replica may run it: two whose bundles differ for a moment would overwrite each other.
func (p *Provider) KeepInjected(ctx context.Context) error {
	followObject(ctx, p.apiService.client, apiServiceName, time.Minute, p.changed, func(ctx context.Context) error {
		return p.apiService.inject(ctx, p.CurrentCABundleContent())
	})
	return nil
}

func (p *Provider) refresh(ctx context.Context) error {
	next, err := p.source.load(ctx)
	if err != nil {
		return err
	}
	if err := recordExpiry(next.cert); err != nil {
		return err
	}
	p.mutex.Lock()
	previous, listeners := p.current, slices.Clone(p.listeners)
	p.current = next
	p.mutex.Unlock()
	if !bytes.Equal(previous.cert, next.cert) || !bytes.Equal(previous.bundle, next.bundle) {
		for _, listener := range listeners {
			listener.Enqueue()
		}
	}
	return nil
}

// Name identifies the provider in logs.
func (p *Provider) Name() string { return "tenantry" }

// AddListener has the listener told of each new certificate or bundle.
func (p *Provider) AddListener(listener dynamiccertificates.Listener) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.listeners = append(p.listeners, listener)
}

// CurrentCertKeyContent returns the serving certificate and its key.
func (p *Provider) CurrentCertKeyContent() (cert, key []byte) {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	return p.current.cert, p.current.key
}

// CurrentCABundleContent returns the CAs that clients must trust.
func (p *Provider) CurrentCABundleContent() []byte {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	return p.current.bundle
}

// VerifyOptions returns options that accept the serving certificate.
func (p *Provider) VerifyOptions() (x509.VerifyOptions, bool) {
	roots := x509.NewCertPool()
	ok := roots.AppendCertsFromPEM(p.CurrentCABundleContent())
	return x509.VerifyOptions{Roots: roots}, ok
}
