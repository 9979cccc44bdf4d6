package identity

import (
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"

	certutil "k8s.io/client-go/util/cert"
)

// maxConnections bounds what anonymous callers can make the server ask of a provider.
const maxConnections = 64

// NewHTTPClient returns a client for a provider. It trusts the CA file, or else the system's CAs.
// It follows no redirect, which would carry a token or password to a host that nobody checked.
func NewHTTPClient(caFile string) (*http.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxConnsPerHost, transport.MaxIdleConnsPerHost = maxConnections, maxConnections
	if caFile != "" {
		roots, err := certutil.NewPool(caFile)
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return &http.Client{
		Transport:     transport,
		Timeout:       reviewTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

// WithoutURL returns the cause of a failed request. The URL that net/http adds to it may be a token.
func WithoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
