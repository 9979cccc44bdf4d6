package identity

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	secretName = "tenantry-sign-in"
	// serverName selects the certificate. It is never looked up.
	serverName       = "sign-in.tenantry.invalid"
	certificateYears = 100
)

// Certificate returns the webhook's own certificate, which it creates if need be.
//
// kube-apiserver reads the webhook's configuration once, from a file that Tenantry cannot update.
// The server's rotating certificate would one day lock everyone out, so this one is pinned and does not rotate.
func Certificate(ctx context.Context, secrets corev1client.SecretInterface) (dynamiccertificates.SNICertKeyContentProvider, error) {
	secret, err := secrets.Get(ctx, secretName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		if secret, err = createCertificate(ctx, secrets); apierrors.IsAlreadyExists(err) {
			secret, err = secrets.Get(ctx, secretName, metav1.GetOptions{})
		}
	}
	if err != nil {
		return nil, fmt.Errorf("keeping the sign-in certificate in Secret %s: %w", secretName, err)
	}
	certificate, err := dynamiccertificates.NewStaticSNICertKeyContent(secretName, secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey], serverName)
	if err != nil {
		return nil, fmt.Errorf("reading the sign-in certificate in Secret %s: %w", secretName, err)
	}
	return certificate, nil
}

func createCertificate(ctx context.Context, secrets corev1client.SecretInterface) (*corev1.Secret, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: serverName},
		DNSNames:    []string{serverName},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(certificateYears, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	data := map[string][]byte{}
	if data[corev1.TLSCertKey], err = certutil.EncodeCertificates(&x509.Certificate{Raw: der}); err != nil {
		return nil, err
	}
	if data[corev1.TLSPrivateKeyKey], err = keyutil.MarshalPrivateKeyToPEM(key); err != nil {
		return nil, err
	}
	return secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: secretName}, Type: corev1.SecretTypeTLS, Data: data}, metav1.CreateOptions{})
}

// ConfigFile returns the file for kube-apiserver's --authentication-token-webhook-config-file. It holds nothing secret.
func ConfigFile(ctx context.Context, secrets corev1client.SecretInterface, server *url.URL) ([]byte, error) {
	secret, err := secrets.Get(ctx, secretName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("sign-in is off: start the server with --aws-cluster-id or --keystone-url first (%w)", err)
	} else if err != nil {
		return nil, err
	}
	const name = "tenantry"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server: server.JoinPath(Path).String(), TLSServerName: serverName, CertificateAuthorityData: secret.Data[corev1.TLSCertKey],
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}

// ParseURL reads a provider's or the webhook's address from a flag. Its error does not repeat the text, which may hold a password.
func ParseURL(flag, text string, allowHTTP bool) (*url.URL, error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "https" && (!allowHTTP || parsed.Scheme != "http") || parsed.Host == "" || parsed.User != nil || parsed.RawQuery != "" {
		return nil, fmt.Errorf("%s must be a URL such as https://host:port, with no user and no query", flag)
	}
	return parsed, nil
}
