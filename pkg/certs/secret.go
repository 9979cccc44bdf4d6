package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
)

const (
	secretName = "tenantry-tls"
	// The bundle and the CAs' keys are in the same order, oldest first.
	bundleEntry = "ca.crt"
	caKeysEntry = "ca.key"
)

var secrets = corev1.SchemeGroupVersion.WithResource("secrets")

// secret is the source for certificates that the server issues to itself. Replicas agree through conditional writes.
type secret struct {
	client     corev1client.SecretInterface
	watched    dynamic.ResourceInterface
	apiService apiService
	policy     policy
}

func (s *secret) load(ctx context.Context) (material, error) {
	var data map[string][]byte
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err := retry.OnError(retry.DefaultRetry, lostRace, func() (err error) {
		data, err = s.rotate(ctx)
		return err
	})
	if err != nil {
		return material{}, fmt.Errorf("keeping the certificates in Secret %s: %w", secretName, err)
	}
	return material{cert: data[corev1.TLSCertKey], key: data[corev1.TLSPrivateKeyKey], bundle: data[bundleEntry]}, nil
}

func (s *secret) follow(ctx context.Context, refresh func(context.Context) error) {
	interval := min(s.policy.certLifetime/20, s.policy.caLifetime/20, time.Minute)
	followObject(ctx, s.watched, secretName, interval, newSignal(), refresh)
}

// rotate issues whatever is due, and returns the Secret's data as stored.
func (s *secret) rotate(ctx context.Context) (map[string][]byte, error) {
	stored, err := s.client.Get(ctx, secretName, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if missing {
		stored = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: secretName}, Type: corev1.SecretTypeTLS}
	} else if err != nil {
		return nil, err
	}
	if len(stored.Data[corev1.TLSCertKey]) > 0 && len(stored.Data[caKeysEntry]) == 0 {
		return nil, fmt.Errorf("it has no %s, so someone else issued it; mount it and set --tls-cert-file, --tls-private-key-file and --tls-ca-file, or delete it", caKeysEntry)
	}

	current := decodeKeyring(stored.Data)
	var trusted []*x509.Certificate
	if len(current.authorities) > 1 {
		// An unreadable bundle trusts nothing, which only postpones the move to a new CA.
		bundle, _ := s.apiService.bundle(ctx)
		trusted, _ = certutil.ParseCertsPEM(bundle)
	}
	next, changed, err := s.policy.advance(current, trusted, time.Now())
	if err != nil || !changed {
		return stored.Data, err
	}
	data, err := next.encode()
	if err != nil {
		return nil, err
	}
	if stored.Data == nil {
		stored.Data = map[string][]byte{}
	}
	maps.Copy(stored.Data, data)
	if missing {
		_, err = s.client.Create(ctx, stored, metav1.CreateOptions{})
	} else {
		_, err = s.client.Update(ctx, stored, metav1.UpdateOptions{})
	}
	if err != nil {
		return nil, err
	}
	klog.InfoS("Updated the TLS certificates", "secret", secretName, "authorities", len(next.authorities), "expires", next.serving.Leaf.NotAfter)
	return data, nil
}

// decodeKeyring leaves out what is damaged, so that it is issued again.
func decodeKeyring(data map[string][]byte) keyring {
	var ring keyring
	certs, keys := data[bundleEntry], data[caKeysEntry]
	for {
		var cert, key *pem.Block
		cert, certs = pem.Decode(certs)
		key, keys = pem.Decode(keys)
		if cert == nil || key == nil {
			break
		}
		if authority, err := tls.X509KeyPair(pem.EncodeToMemory(cert), pem.EncodeToMemory(key)); err == nil {
			ring.authorities = append(ring.authorities, &authority)
		}
	}
	if serving, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey]); err == nil {
		ring.serving = &serving
	}
	return ring
}

func (k keyring) encode() (map[string][]byte, error) {
	data := map[string][]byte{}
	add := func(certEntry, keyEntry string, pair *tls.Certificate) error {
		key, err := keyutil.MarshalPrivateKeyToPEM(pair.PrivateKey)
		data[keyEntry] = append(data[keyEntry], key...)
		data[certEntry] = append(data[certEntry], pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: pair.Leaf.Raw})...)
		return err
	}
	for _, authority := range k.authorities {
		if err := add(bundleEntry, caKeysEntry, authority); err != nil {
			return nil, err
		}
	}
	return data, add(corev1.TLSCertKey, corev1.TLSPrivateKeyKey, k.serving)
}
