package localcluster

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// keyPair is a PEM certificate and its key, kept on disk as <base>.crt and <base>.key.
type keyPair struct{ cert, key []byte }

func newKeyPair(sign func(crypto.Signer) ([]byte, error)) (keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, err
	}
	der, err := sign(key)
	if err != nil {
		return keyPair{}, err
	}
	certPEM, certErr := cert.EncodeCertificates(&x509.Certificate{Raw: der})
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return keyPair{cert: certPEM, key: keyPEM}, errors.Join(certErr, keyErr)
}

func (p keyPair) write(base string) error {
	if err := keyutil.WriteKey(base+".key", p.key); err != nil {
		return err
	}
	return cert.WriteCert(base+".crt", p.cert)
}

// authority is a certificate authority that is kept across restarts.
type authority struct {
	pair tls.Certificate
	pem  []byte
}

func loadOrCreateAuthority(base, name string) (*authority, error) {
	if _, err := os.Stat(base + ".crt"); errors.Is(err, fs.ErrNotExist) {
		pair, err := newKeyPair(func(key crypto.Signer) ([]byte, error) {
			ca, err := cert.NewSelfSignedCACert(cert.Config{CommonName: name, NotBefore: time.Now().Add(-time.Hour)}, key)
			if err != nil {
				return nil, err
			}
			return ca.Raw, nil
		})
		if err != nil {
			return nil, err
		}
		if err := pair.write(base); err != nil {
			return nil, err
		}
	}
	pair, err := tls.LoadX509KeyPair(base+".crt", base+".key")
	if err != nil {
		return nil, fmt.Errorf("load %s.crt: %w", base, err)
	}
	pem, err := cert.EncodeCertificates(pair.Leaf)
	return &authority{pair: pair, pem: pem}, err
}

func (a *authority) issue(template *x509.Certificate) (keyPair, error) {
	template.NotBefore, template.NotAfter = a.pair.Leaf.NotBefore, a.pair.Leaf.NotAfter
	template.KeyUsage = x509.KeyUsageDigitalSignature
	return newKeyPair(func(key crypto.Signer) ([]byte, error) {
		return x509.CreateCertificate(rand.Reader, template, a.pair.Leaf, key.Public(), a.pair.PrivateKey)
	})
}

func (a *authority) issueTo(base string, template *x509.Certificate) error {
	pair, err := a.issue(template)
	if err != nil {
		return err
	}
	return pair.write(base)
}

func clientCertificate(user string, groups ...string) *x509.Certificate {
	return &x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
}

func servingCertificate() *x509.Certificate {
	return &x509.Certificate{
		Subject:     pkix.Name{CommonName: "kube-apiserver"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
}

// Kubeconfig returns a self-contained kubeconfig with the address and credentials of config.
func Kubeconfig(config *rest.Config) ([]byte, error) {
	const name = "local"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{
			name: {ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Token: config.BearerToken},
		},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}

// WriteKubeconfig saves the Kubeconfig of config, readable by its owner only.
func WriteKubeconfig(path string, config *rest.Config) error {
	content, err := Kubeconfig(config)
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o600)
}
