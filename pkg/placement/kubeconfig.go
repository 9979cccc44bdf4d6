package placement

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/status"
)

// The reasons why a MemberCluster has no usable kubeconfig.
const (
	ReasonSecretNotFound    = "SecretNotFound"
	ReasonInvalidKubeconfig = "InvalidKubeconfig"
)

// Kubeconfig is a checked kubeconfig.
type Kubeconfig struct {
	content string
	config  *rest.Config
}

// ReadKubeconfig returns the kubeconfig in a Secret. What is wrong with the Secret is a status.Problem.
func ReadKubeconfig(ctx context.Context, secrets typedcorev1.SecretInterface, ref v1alpha1.SecretKeyReference) (*Kubeconfig, error) {
	secret, err := secrets.Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, status.Problemf(ReasonSecretNotFound, "Secret %q does not exist in Tenantry's namespace", ref.Name)
	} else if err != nil {
		return nil, fmt.Errorf("reading Secret %q: %w", ref.Name, err)
	}
	content, found := secret.Data[ref.Key]
	if !found {
		return nil, status.Problemf(ReasonInvalidKubeconfig, "Secret %q has no key %q", ref.Name, ref.Key)
	}
	config, err := parseKubeconfig(content)
	if err != nil {
		return nil, status.Problemf(ReasonInvalidKubeconfig, "the kubeconfig in Secret %q %v", ref.Name, err)
	}
	return &Kubeconfig{content: string(content), config: config}, nil
}

func parseKubeconfig(content []byte) (*rest.Config, error) {
	kubeconfig, err := clientcmd.Load(content)
	if err != nil {
		// The parser's message may quote the credentials.
		return nil, errors.New("is not a kubeconfig in YAML or JSON")
	}
	// This comes first: the library's own validation opens the files that a kubeconfig names.
	if err := selfContained(kubeconfig); err != nil {
		return nil, err
	}
	if kubeconfig.CurrentContext == "" {
		return nil, errors.New("has no current-context")
	}
	config, err := clientcmd.NewDefaultClientConfig(*kubeconfig, nil).ClientConfig()
	if err == nil {
		_, err = rest.TLSConfigFor(config)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot be used: %w", err)
	}
	return config, nil
}

// selfContained keeps a kubeconfig from running a program in the server's pod, or sending the pod's files elsewhere.
func selfContained(kubeconfig *clientcmdapi.Config) error {
	const flatten = "; embed the content, as kubectl config view --minify --flatten does"
	for _, name := range slices.Sorted(maps.Keys(kubeconfig.AuthInfos)) {
		switch user := kubeconfig.AuthInfos[name]; {
		case user.Exec != nil:
			return fmt.Errorf("uses exec for user %q; give it a token or a client certificate", name)
		case user.AuthProvider != nil:
			return fmt.Errorf("uses an auth-provider for user %q; give it a token or a client certificate", name)
		case user.TokenFile != "":
			return fmt.Errorf("has a file path in tokenFile for user %q; give it the token itself", name)
		case user.ClientCertificate != "" || user.ClientKey != "":
			return fmt.Errorf("has a file path in client-certificate or client-key for user %q%s", name, flatten)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(kubeconfig.Clusters)) {
		if kubeconfig.Clusters[name].CertificateAuthority != "" {
			return fmt.Errorf("has a file path in certificate-authority for cluster %q%s", name, flatten)
		}
	}
	return nil
}
