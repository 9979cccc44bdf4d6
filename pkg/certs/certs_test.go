package certs

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	testPolicy = policy{serviceName: "tenantry.test.svc", caLifetime: 60 * time.Minute, certLifetime: 15 * time.Minute}
	epoch      = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
)

// step advances a keyring and passes it through its stored form, as the server does.
func step(t *testing.T, p policy, ring keyring, trusted []*x509.Certificate, now time.Time) (keyring, bool) {
	t.Helper()
	next, changed, err := p.advance(ring, trusted, now)
	require.NoError(t, err)
	data, err := next.encode()
	require.NoError(t, err)
	return decodeKeyring(data), changed
}

func (k keyring) bundle() []*x509.Certificate {
	var certs []*x509.Certificate
	for _, authority := range k.authorities {
		certs = append(certs, authority.Leaf)
	}
	return certs
}

func (k keyring) verify(bundle []*x509.Certificate, name string, now time.Time) error {
	roots := x509.NewCertPool()
	for _, cert := range bundle {
		roots.AddCert(cert)
	}
	_, err := k.serving.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name, CurrentTime: now})
	return err
}

func TestFirstCertificateHasTheServersNames(t *testing.T) {
	ring, _ := step(t, testPolicy, keyring{}, nil, epoch)
	for _, name := range []string{"tenantry.test.svc", "localhost", "127.0.0.1"} {
		require.NoError(t, ring.verify(ring.bundle(), name, epoch))
	}
	require.Error(t, ring.verify(ring.bundle(), "tenantry.other.svc", epoch))

	moved := testPolicy
	moved.serviceName = "tenantry.other.svc"
	ring, _ = step(t, moved, ring, nil, epoch)
	require.NoError(t, ring.verify(ring.bundle(), "tenantry.other.svc", epoch))
}

func TestRotationStaysTrustedWhenEitherSideLags(t *testing.T) {
	const lag = 3
	first, _ := step(t, testPolicy, keyring{}, nil, epoch)
	history, writes := []keyring{first}, 0
	for minute := 1; minute <= 300; minute++ {
		now := epoch.Add(time.Duration(minute) * time.Minute)
		latest, stale := history[minute-1], history[max(0, minute-lag)]
		ring, changed := step(t, testPolicy, latest, latest.bundle(), now)
		require.NoError(t, ring.verify(stale.bundle(), testPolicy.serviceName, now), "lagging kube-apiserver at minute %d", minute)
		require.NoError(t, stale.verify(ring.bundle(), testPolicy.serviceName, now), "lagging replica at minute %d", minute)
		require.LessOrEqual(t, len(ring.authorities), 2)
		history = append(history, ring)
		if changed {
			writes++
		}
	}
	assert.LessOrEqual(t, writes, 45, "nothing is written between rotations")
}

func TestNewAuthoritySignsOnlyOnceTheClusterHoldsIt(t *testing.T) {
	first, _ := step(t, testPolicy, keyring{}, nil, epoch)
	ring, _ := step(t, testPolicy, first, first.bundle(), epoch.Add(40*time.Minute))
	require.Len(t, ring.authorities, 2)
	later := epoch.Add(55 * time.Minute)

	ring, _ = step(t, testPolicy, ring, first.bundle(), later)
	assert.True(t, isSignedBy(ring.serving, ring.authorities[0]))

	ring, _ = step(t, testPolicy, ring, ring.bundle(), later)
	assert.True(t, isSignedBy(ring.serving, ring.authorities[1]))

	_, changed := step(t, testPolicy, ring, nil, later)
	assert.False(t, changed, "a wiped bundle must not bring the old CA back")
}

func TestExpiredOrDamagedCertificatesAreReplacedAtOnce(t *testing.T) {
	first, _ := step(t, testPolicy, keyring{}, nil, epoch)
	later := epoch.Add(24 * time.Hour)
	ring, _ := step(t, testPolicy, first, first.bundle(), later)
	assert.Len(t, ring.authorities, 1)
	require.NoError(t, ring.verify(ring.bundle(), testPolicy.serviceName, later))

	data, err := first.encode()
	require.NoError(t, err)
	data["tls.key"] = []byte("damaged")
	ring, _ = step(t, testPolicy, decodeKeyring(data), nil, epoch)
	require.NoError(t, ring.verify(first.bundle(), testPolicy.serviceName, epoch))
}

func TestSuppliedFilesReloadOnlyAsAWorkingSet(t *testing.T) {
	dir := t.TempDir()
	write := func(data map[string][]byte, entries ...string) {
		for _, entry := range entries {
			require.NoError(t, os.WriteFile(filepath.Join(dir, entry), data[entry], 0o600))
		}
	}
	generate := func() map[string][]byte {
		ring, _ := step(t, testPolicy, keyring{}, nil, time.Now())
		data, err := ring.encode()
		require.NoError(t, err)
		return data
	}
	source := &files{serviceName: testPolicy.serviceName, options: &Options{
		CertFile: filepath.Join(dir, "tls.crt"), KeyFile: filepath.Join(dir, "tls.key"), CAFile: filepath.Join(dir, "ca.crt"),
	}}
	provider, first, second := &Provider{source: source}, generate(), generate()
	write(first, "tls.crt", "tls.key", "ca.crt")
	require.NoError(t, provider.refresh(t.Context()))
	changed := newSignal()
	provider.AddListener(changed)

	write(second, "tls.crt", "tls.key")
	require.ErrorContains(t, provider.refresh(t.Context()), "unknown authority")
	cert, _ := provider.CurrentCertKeyContent()
	assert.Equal(t, first["tls.crt"], cert)
	assert.Empty(t, changed)

	write(second, "ca.crt")
	require.NoError(t, provider.refresh(t.Context()))
	cert, _ = provider.CurrentCertKeyContent()
	assert.Equal(t, second["tls.crt"], cert)
	assert.Equal(t, second["ca.crt"], provider.CurrentCABundleContent())
	assert.Len(t, changed, 1)

	source.serviceName = "tenantry.other.svc"
	require.ErrorContains(t, provider.refresh(t.Context()), "must be valid for tenantry.other.svc")
}
