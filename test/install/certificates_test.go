package install

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	certutil "k8s.io/client-go/util/cert"

	"github.com/tenantry/tenantry/pkg/certs"
	"github.com/tenantry/tenantry/test/harness"
)

const apiServiceName = "v1alpha1.tenancy.tenantry.dev"

// handshake returns the verified chain of a new connection.
func handshake(ctx context.Context, address, name string, bundle []byte) ([]*x509.Certificate, error) {
	roots, err := certutil.NewPoolFromBytes(bundle)
	if err != nil {
		return nil, err
	}
	connection, err := (&tls.Dialer{Config: &tls.Config{ServerName: name, RootCAs: roots}}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	return connection.(*tls.Conn).ConnectionState().VerifiedChains[0], nil
}

func apiServiceBundle(ctx context.Context, t require.TestingT) []byte {
	resource := schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
	object, err := harness.Admin().Dynamic.Resource(resource).Get(ctx, apiServiceName, metav1.GetOptions{})
	require.NoError(t, err)
	encoded, _, err := unstructured.NestedString(object.Object, "spec", "caBundle")
	require.NoError(t, err)
	bundle, err := base64.StdEncoding.DecodeString(encoded)
	require.NoError(t, err)
	return bundle
}

func webhookBundles(ctx context.Context, t require.TestingT) (bundles [][]byte) {
	list, err := harness.Admin().Kube.AdmissionregistrationV1().MutatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
	require.NoError(t, err)
	for _, configuration := range list.Items {
		for _, webhook := range configuration.Webhooks {
			bundles = append(bundles, webhook.ClientConfig.CABundle)
		}
	}
	require.NotEmpty(t, bundles)
	return bundles
}

// kube-apiserver keeps its connections open, so the test also makes new ones with the bundles that it holds.
func TestRotationFailsNoRequest(t *testing.T) {
	t.Parallel()
	const name = "tenantry." + home + ".svc"
	ctx, server, team := t.Context(), harness.Server(), harness.NewTeam(t)
	harness.Eventually(t, func(c *assert.CollectT) { webhookBundles(ctx, c) })

	// A second replica races the server for each step.
	options := &certs.Options{CALifetime: caLifetime, CertLifetime: certLifetime}
	replica, err := certs.Load(ctx, options, home, harness.Admin().Kube, harness.Admin().Dynamic)
	require.NoError(t, err)
	var rotating sync.WaitGroup
	t.Cleanup(rotating.Wait)
	rotating.Go(func() { assert.NoError(t, replica.KeepFresh(ctx)) })

	var firstCA *x509.Certificate
	leaves := sets.New[string]()
	require.NoError(t, wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, harness.Timeout, true, func(context.Context) (bool, error) {
		_, err := team.Owner.Tenants().Get(ctx, team.Name, metav1.GetOptions{})
		require.NoError(t, err)
		for _, bundle := range webhookBundles(ctx, t) {
			_, err := handshake(ctx, server.WebhookAddress(), name, bundle)
			require.NoError(t, err)
		}
		bundle := apiServiceBundle(ctx, t)
		chain, err := handshake(ctx, server.Address(), name, bundle)
		require.NoError(t, err)
		leaves.Insert(chain[0].SerialNumber.String())
		if firstCA == nil {
			firstCA = chain[1]
		}

		roots, err := certutil.NewPoolFromBytes(bundle)
		require.NoError(t, err)
		pair, err := tls.X509KeyPair(replica.CurrentCertKeyContent())
		require.NoError(t, err)
		_, err = pair.Leaf.Verify(x509.VerifyOptions{DNSName: name, Roots: roots})
		require.NoError(t, err)

		trusted, err := certutil.ParseCertsPEM(bundle)
		require.NoError(t, err)
		return leaves.Len() >= 3 && trusted[0].NotAfter.After(firstCA.NotAfter), nil
	}), "the first CA was never replaced")
}

func TestLostBundleIsInjectedAgain(t *testing.T) {
	harness.Admin().MustKubectl(t, "", "patch", "apiservice", apiServiceName, "--type=merge", "-p", `{"spec":{"caBundle":null}}`)
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.NotEmpty(c, apiServiceBundle(t.Context(), c))
	})
	require.NoError(t, harness.Server().WaitReady(t.Context()))
}
