package apiserver

import (
	"context"
	"fmt"
	"net/http"

	etcdkubernetes "go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	mutatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	"k8s.io/apiserver/pkg/endpoints/openapi"
	"k8s.io/apiserver/pkg/registry/rest"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	clientrest "k8s.io/client-go/rest"

	"github.com/tenantry/tenantry/pkg/certs"
	"github.com/tenantry/tenantry/pkg/etcd"
	generatedopenapi "github.com/tenantry/tenantry/pkg/generated/openapi"
	"github.com/tenantry/tenantry/pkg/version"
	"github.com/tenantry/tenantry/pkg/worker"
)

// configure connects to the cluster and opens the API port.
func (o *Options) configure(ctx context.Context, store *etcdkubernetes.Client) (*Environment, *genericapiserver.Config, error) {
	env, err := o.newEnvironment(store)
	if err != nil {
		return nil, nil, err
	}
	certificates, err := certs.Load(ctx, o.Certs, o.Namespace, env.Host, env.HostDynamic)
	if err != nil {
		return nil, nil, err
	}
	env.AddHealthCheck("etcd", func() error { return etcd.Ping(ctx, store.KV) })
	env.AddHealthCheck("disk", o.Etcd.CheckDisk)
	env.CABundle = certificates
	env.Go("certificate rotation", certificates.KeepFresh)
	env.WhileLeading("CA bundle injection", certificates.KeepInjected)
	o.SecureServing.ServerCert.GeneratedCert = certificates

	config, err := o.newGenericConfig(env)
	if err != nil {
		return nil, nil, err
	}
	env.Loopback = clientrest.CopyConfig(config.LoopbackClientConfig)
	env.Loopback.ContentType = runtime.ContentTypeJSON
	env.Loopback.UserAgent = env.HostConfig.UserAgent
	env.Loopback.DisableCompression = true
	return env, config, nil
}

func (o *Options) newEnvironment(store *etcdkubernetes.Client) (env *Environment, err error) {
	env = &Environment{
		Namespace:          o.Namespace,
		Etcd:               store,
		EtcdPrefix:         o.Etcd.Prefix,
		Webhooks:           http.NewServeMux(),
		WebhookServicePort: o.WebhookServicePort,
		storage:            map[string]rest.Storage{},
	}
	if env.Scheme, err = NewScheme(); err != nil {
		return nil, err
	}
	env.Codecs = serializer.NewCodecFactory(env.Scheme)
	if env.HostConfig, err = loadHostConfig(o.Kubeconfig); err != nil {
		return nil, err
	}
	if env.Host, err = newProtobufClient(env.HostConfig); err != nil {
		return nil, err
	}
	if env.HostDynamic, err = dynamic.NewForConfig(env.HostConfig); err != nil {
		return nil, err
	}
	env.HostInformers = informers.NewSharedInformerFactoryWithOptions(env.Host, 0, informers.WithTransform(worker.DropManagedFields))
	if env.Authorizer, err = newAuthorizer(o.Authorization); err != nil {
		return nil, fmt.Errorf("setting up authorization: %w", err)
	}
	return env, nil
}

func (o *Options) newGenericConfig(env *Environment) (*genericapiserver.Config, error) {
	config := genericapiserver.NewConfig(env.Codecs)
	config.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	config.ShutdownWatchTerminationGracePeriod = watchDrainTimeout
	config.Authorization.Authorizer = env.Authorizer
	if err := describeAPI(config); err != nil {
		return nil, err
	}
	if err := o.SecureServing.ApplyToConfig(config); err != nil {
		return nil, fmt.Errorf("serving on --secure-port: %w", err)
	}
	if err := o.Authentication.ApplyTo(&config.Authentication, config.SecureServing, config.OpenAPIConfig); err != nil {
		return nil, fmt.Errorf("setting up authentication: %w", err)
	}
	awaitFrontProxyCA(&config.Authentication)
	if err := o.Audit.ApplyTo(config); err != nil {
		return nil, fmt.Errorf("setting up auditing: %w", err)
	}
	if err := o.Features.ApplyTo(config, env.Host, env.HostInformers); err != nil {
		return nil, err
	}
	served, err := servesMutatingAdmissionPolicies(env.Host)
	if err != nil {
		return nil, err
	}
	if !served {
		// The plugin would hold every write while it waits for an API that never comes.
		o.Admission.DefaultOffPlugins.Insert(mutatingpolicy.PluginName)
	}
	if err := o.Admission.ApplyTo(config, env.HostInformers, env.Host, env.HostDynamic, feature.DefaultFeatureGate, config.EffectiveVersion); err != nil {
		return nil, fmt.Errorf("setting up admission: %w", err)
	}
	return config, nil
}

func describeAPI(config *genericapiserver.Config) error {
	// Given the server's scheme, the namer would publish the internal version too.
	external, err := newExternalScheme()
	if err != nil {
		return err
	}
	namer := openapi.NewDefinitionNamer(external)
	config.OpenAPIConfig = genericapiserver.DefaultOpenAPIConfig(generatedopenapi.GetOpenAPIDefinitions, namer)
	config.OpenAPIConfig.Info.Title = "Tenantry"
	config.OpenAPIConfig.Info.Version = version.String()
	config.OpenAPIV3Config = genericapiserver.DefaultOpenAPIV3Config(generatedopenapi.GetOpenAPIDefinitions, namer)
	config.OpenAPIV3Config.Info = config.OpenAPIConfig.Info
	return nil
}
