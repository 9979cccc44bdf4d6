package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"slices"
	"time"
)

const (
	// backdate lets a peer whose clock is behind accept a new certificate.
	backdate = time.Hour
	// maxSettleTime is ample for a new bundle to reach every kube-apiserver and webhook configuration.
	maxSettleTime = 10 * time.Minute
)

// keyring is what the Secret holds.
type keyring struct {
	authorities []*tls.Certificate // oldest first
	serving     *tls.Certificate
}

// policy decides when to rotate. It does no I/O and reads no clock.
type policy struct {
	serviceName  string
	caLifetime   time.Duration
	certLifetime time.Duration
}

// advance returns the keyring that should be stored now. trusted are the CAs that the cluster is known to hold.
//
// A CA is replaced in three steps, so that every certificate in use is always trusted: its successor joins the bundle;
// once the cluster has had time to load that, the successor signs; and the old CA leaves only when it has expired.
func (p policy) advance(current keyring, trusted []*x509.Certificate, now time.Time) (next keyring, changed bool, err error) {
	next.authorities = slices.DeleteFunc(slices.Clone(current.authorities), func(authority *tls.Certificate) bool {
		return !now.Before(authority.Leaf.NotAfter)
	})
	if n := len(next.authorities); n == 0 || isDue(next.authorities[n-1].Leaf, p.caLifetime, now) {
		authority, err := p.issueAuthority(now)
		if err != nil {
			return keyring{}, false, err
		}
		next.authorities = append(next.authorities, authority)
	}
	next.serving = current.serving
	if signer := p.chooseSigner(next, trusted, now); p.needsServing(next.serving, signer, now) {
		if next.serving, err = p.issueServing(signer, now); err != nil {
			return keyring{}, false, err
		}
	}
	return next, next.serving != current.serving || !slices.Equal(next.authorities, current.authorities), nil
}

// chooseSigner returns the newest CA that already signs or is safe to move to, or else the oldest.
func (p policy) chooseSigner(ring keyring, trusted []*x509.Certificate, now time.Time) *tls.Certificate {
	for i := len(ring.authorities) - 1; i > 0; i-- {
		candidate, predecessor := ring.authorities[i], ring.authorities[i-1]
		joined := issuedAt(candidate.Leaf)
		// After downtime the predecessor may have little life left to wait in.
		settleTime := min(maxSettleTime, p.caLifetime/6, predecessor.Leaf.NotAfter.Sub(joined)/2)
		settled := now.Sub(joined) >= settleTime && slices.ContainsFunc(trusted, candidate.Leaf.Equal)
		if settled || isSignedBy(ring.serving, candidate) {
			return candidate
		}
	}
	return ring.authorities[0]
}

func (p policy) needsServing(serving, signer *tls.Certificate, now time.Time) bool {
	if !isSignedBy(serving, signer) || serving.Leaf.VerifyHostname(p.serviceName) != nil {
		return true
	}
	// One that already ends with its CA gains nothing from being issued again.
	return isDue(serving.Leaf, p.certLifetime, now) && serving.Leaf.NotAfter.Before(signer.Leaf.NotAfter)
}

func isSignedBy(serving, authority *tls.Certificate) bool {
	return serving != nil && serving.Leaf.CheckSignatureFrom(authority.Leaf) == nil
}

func issuedAt(cert *x509.Certificate) time.Time {
	return cert.NotBefore.Add(backdate)
}

// isDue reports whether two thirds have passed of the certificate's lifetime, or of the configured one if that is shorter.
func isDue(cert *x509.Certificate, configured time.Duration, now time.Time) bool {
	lifetime := min(configured, cert.NotAfter.Sub(issuedAt(cert)))
	return now.Sub(issuedAt(cert)) >= lifetime/3*2
}

func (p policy) issueAuthority(now time.Time) (*tls.Certificate, error) {
	return issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: fmt.Sprintf("tenantry-ca@%d", now.Unix())},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(p.caLifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		MaxPathLenZero:        true,
		BasicConstraintsValid: true,
	}, nil)
}

func (p policy) issueServing(signer *tls.Certificate, now time.Time) (*tls.Certificate, error) {
	return issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "tenantry"},
		DNSNames:    []string{p.serviceName, "localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   now.Add(-backdate),
		NotAfter:    now.Add(min(p.certLifetime, signer.Leaf.NotAfter.Sub(now))),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, signer)
}

// issue makes a key and a certificate for it, which is self-signed if signer is nil.
func issue(template *x509.Certificate, signer *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generating a key: %w", err)
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("signing a certificate: %w", err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{der}, Leaf: leaf, PrivateKey: key}, nil
}
