package localcluster

import (
	"context"
	"errors"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"
)

// AdminUser is the name of the cluster admin.
const AdminUser = "admin"

const (
	frontProxyUser = "front-proxy-client"
	tokenSeconds   = 365 * 24 * 60 * 60
)

// Files in the state folder.
const (
	clusterCA                   = "pki/ca"
	frontProxyCA                = "pki/front-proxy-ca"
	servingPair                 = "pki/kube-apiserver"
	frontProxyPair              = "pki/front-proxy-client"
	tokenKey                    = "pki/service-account.key"
	controllerManagerKubeconfig = "pki/kube-controller-manager.kubeconfig"
)

func (c *ControlPlane) writeCredentials() (err error) {
	if c.ca, err = loadOrCreateAuthority(c.path(clusterCA), "local-cluster"); err != nil {
		return err
	}
	proxyCA, err := loadOrCreateAuthority(c.path(frontProxyCA), "front-proxy")
	if err != nil {
		return err
	}
	if _, _, err := keyutil.LoadOrGenerateKeyFile(c.path(tokenKey)); err != nil {
		return err
	}
	if c.admin, err = c.UserConfig(AdminUser, "system:masters"); err != nil {
		return err
	}
	controllerManager, err := c.UserConfig("system:kube-controller-manager")
	if err != nil {
		return err
	}
	return errors.Join(
		c.ca.issueTo(c.path(servingPair), servingCertificate()),
		proxyCA.issueTo(c.path(frontProxyPair), clientCertificate(frontProxyUser)),
		WriteKubeconfig(c.path(controllerManagerKubeconfig), controllerManager),
		WriteKubeconfig(c.KubeconfigPath(), c.admin),
	)
}

// KubeconfigPath is the cluster admin's kubeconfig file.
func (c *ControlPlane) KubeconfigPath() string { return c.path("kubeconfig") }

// AdminConfig returns an unthrottled configuration for the cluster admin.
func (c *ControlPlane) AdminConfig() *rest.Config { return rest.CopyConfig(c.admin) }

// UserConfig returns an unthrottled configuration with a new client certificate for a user.
func (c *ControlPlane) UserConfig(user string, groups ...string) (*rest.Config, error) {
	pair, err := c.ca.issue(clientCertificate(user, groups...))
	if err != nil {
		return nil, fmt.Errorf("issue a certificate for %q: %w", user, err)
	}
	config := c.anonymousConfig()
	config.CertData, config.KeyData = pair.cert, pair.key
	return config, nil
}

// ServiceAccountConfig returns an unthrottled configuration with a new token for an existing ServiceAccount.
func (c *ControlPlane) ServiceAccountConfig(ctx context.Context, namespace, name string) (*rest.Config, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenSeconds))}}
	response, err := c.client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("get a token for %s/%s: %w", namespace, name, err)
	}
	config := c.anonymousConfig()
	config.BearerToken = response.Status.Token
	return config, nil
}

func (c *ControlPlane) anonymousConfig() *rest.Config {
	return &rest.Config{Host: "https://" + address(c.port), TLSClientConfig: rest.TLSClientConfig{CAData: c.ca.pem}, QPS: -1}
}
