package apiserver

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

func TestObjectsRoundTripThroughTheInternalVersion(t *testing.T) {
	scheme, err := NewScheme()
	require.NoError(t, err)
	codec := serializer.NewCodecFactory(scheme).LegacyCodec(v1alpha1.SchemeGroupVersion)
	tenant := &v1alpha1.Tenant{}
	tenant.Name = "acme"

	encoded, err := runtime.Encode(codec, tenant)
	require.NoError(t, err)
	assert.Contains(t, string(encoded), `"apiVersion":"tenancy.tenantry.dev/v1alpha1"`)
	decoded, err := runtime.Decode(codec, encoded)
	require.NoError(t, err)
	require.IsType(t, tenant, decoded)
	assert.Equal(t, "acme", decoded.(*v1alpha1.Tenant).Name)

	_, _, err = scheme.ConvertFieldLabel(v1alpha1.SchemeGroupVersion.WithKind("Workspace"), "spec.tenant", "acme")
	require.NoError(t, err)
}

func TestBadFlagsAreNamed(t *testing.T) {
	for flag, want := range map[string]string{
		"--namespace=platform":  "",
		"--namespace=Platform":  "--namespace",
		"--webhook-port=8443":   "must differ",
		"--webhook-port=0":      "--webhook-port",
		"--tls-cert-file=a.crt": "must be set together",
		"--tls-ca-lifetime=1s":  "must be at least",
	} {
		t.Run(flag, func(t *testing.T) {
			options, flags := NewOptions(), pflag.NewFlagSet("", pflag.ContinueOnError)
			options.AddFlags(flags)
			require.NoError(t, flags.Parse([]string{flag}))
			options.complete()
			if want == "" {
				require.NoError(t, options.validate())
			} else {
				require.ErrorContains(t, options.validate(), want)
			}
		})
	}
}

func TestFailedTaskStopsTheOthersAndIsTheOnlyError(t *testing.T) {
	err := runTasks(t.Context(), []task{
		{"finished", func(context.Context) error { return nil }},
		{"waiting", func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }},
		{"broken", func(context.Context) error { return errors.New("no luck") }},
	})
	require.EqualError(t, err, "broken: no luck")
}

func TestWebhookBodiesAreLimited(t *testing.T) {
	read := func(size int) (err error) {
		handler := limitWebhookRequests(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
			_, err = io.Copy(io.Discard, request.Body)
		}))
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", bytes.NewReader(make([]byte, size)))
		handler.ServeHTTP(httptest.NewRecorder(), request)
		return err
	}
	require.NoError(t, read(maxWebhookBodyBytes))
	require.ErrorContains(t, read(maxWebhookBodyBytes+1), "too large")
}
