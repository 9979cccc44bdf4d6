package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	certutil "k8s.io/client-go/util/cert"
)

// files is the source for certificates that someone else issues.
type files struct {
	options     *Options
	serviceName string
}

// load accepts only a set that kube-apiserver would, so a half-written update never replaces a working one.
func (f *files) load(context.Context) (material, error) {
	cert, certErr := os.ReadFile(f.options.CertFile)
	key, keyErr := os.ReadFile(f.options.KeyFile)
	bundle, bundleErr := os.ReadFile(f.options.CAFile)
	if err := errors.Join(certErr, keyErr, bundleErr); err != nil {
		return material{}, fmt.Errorf("reading the TLS files: %w", err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return material{}, fmt.Errorf("--tls-cert-file and --tls-private-key-file: %w", err)
	}
	roots, err := certutil.NewPoolFromBytes(bundle)
	if err != nil {
		return material{}, fmt.Errorf("--tls-ca-file: %w", err)
	}
	intermediates := x509.NewCertPool()
	intermediates.AppendCertsFromPEM(cert)
	if _, err := pair.Leaf.Verify(x509.VerifyOptions{DNSName: f.serviceName, Roots: roots, Intermediates: intermediates}); err != nil {
		return material{}, fmt.Errorf("--tls-cert-file must be valid for %s under --tls-ca-file: %w", f.serviceName, err)
	}
	return material{cert: cert, key: key, bundle: bundle}, nil
}

func (f *files) follow(ctx context.Context, refresh func(context.Context) error) {
	repeat(ctx, retryInterval, nil, refresh)
}
