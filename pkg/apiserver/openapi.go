package apiserver

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/registry/rest"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/compatibility"
	clientrest "k8s.io/client-go/rest"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// OpenAPI returns the OpenAPI v3 document that a server would publish for the resources. It opens no port and reads no storage.
func OpenAPI(storage map[string]rest.Storage) ([]byte, error) {
	scheme, err := NewScheme()
	if err != nil {
		return nil, err
	}
	env := &Environment{Scheme: scheme, Codecs: serializer.NewCodecFactory(scheme), storage: storage}
	config := genericapiserver.NewConfig(env.Codecs)
	config.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	// The library insists on these two, which nothing here uses.
	config.ExternalAddress, config.LoopbackClientConfig = "localhost:443", &clientrest.Config{}
	if err := describeAPI(config); err != nil {
		return nil, err
	}
	// The document changes with the API, not with each build.
	config.OpenAPIV3Config.Info.Version = v1alpha1.SchemeGroupVersion.Version
	server, err := newServer(env, config)
	if err != nil {
		return nil, err
	}
	server.PrepareRun()
	response := httptest.NewRecorder()
	server.UnprotectedHandler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/openapi/v3/apis/"+v1alpha1.SchemeGroupVersion.String(), nil))
	if response.Code != http.StatusOK {
		return nil, fmt.Errorf("building the OpenAPI document: status %d: %s", response.Code, response.Body)
	}
	return response.Body.Bytes(), nil
}
