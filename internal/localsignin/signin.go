// Package localsignin points a local cluster's kube-apiserver at Tenantry's token webhook, as an admin would.
package localsignin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenantry/tenantry/internal/localcluster"
)

// Webhook is the configuration file, and once connected a client that calls the webhook as kube-apiserver does.
type Webhook struct {
	path   string
	client *rest.RESTClient
}

// Prepare returns flags for kube-apiserver, which needs some file before Tenantry can print the real one.
// Until Connect, that file names standIn, the https URL of a server of the caller's own.
func Prepare(dir, standIn string) (*Webhook, []string, error) {
	w := &Webhook{path: filepath.Join(dir, "sign-in.yaml")}
	flags := []string{"--authentication-token-webhook-config-file=" + w.path, "--authentication-token-webhook-cache-ttl=0"}
	return w, flags, localcluster.WriteKubeconfig(w.path, &rest.Config{Host: standIn})
}

// Connect has Tenantry print the file, and restarts kube-apiserver with it.
func (w *Webhook) Connect(ctx context.Context, plane *localcluster.ControlPlane, server *localcluster.Tenantry) error {
	root, err := localcluster.Root()
	if err != nil {
		return err
	}
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, filepath.Join(root, "bin", "tenantry"), "sign-in-config",
		"--kubeconfig="+plane.KubeconfigPath(), "--server=https://"+server.WebhookAddress())
	command.Stderr = &stderr
	file, err := command.Output()
	if err != nil {
		return fmt.Errorf("tenantry sign-in-config: %w: %s", err, &stderr)
	}
	if err := os.WriteFile(w.path, file, 0o600); err != nil {
		return err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(file)
	if err != nil {
		return err
	}
	config.QPS, config.NegotiatedSerializer = -1, scheme.Codecs.WithoutConversion()
	if w.client, err = rest.UnversionedRESTClientFor(config); err != nil {
		return err
	}
	plane.StopAPIServer()
	if err := plane.Start(ctx); err != nil {
		return err
	}
	return server.WaitReady(ctx)
}

// Review asks the webhook itself, past the ten seconds for which kube-apiserver remembers any good token.
func (w *Webhook) Review(ctx context.Context, token string) (authenticationv1.TokenReviewStatus, error) {
	review := authenticationv1.TokenReview{
		TypeMeta: metav1.TypeMeta{APIVersion: authenticationv1.SchemeGroupVersion.String(), Kind: "TokenReview"},
		Spec:     authenticationv1.TokenReviewSpec{Token: token},
	}
	body, err := json.Marshal(review)
	if err == nil {
		err = w.client.Post().Body(body).Do(ctx).Into(&review)
	}
	return review.Status, err
}
