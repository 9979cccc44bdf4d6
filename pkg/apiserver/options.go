package apiserver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/admission/plugin/namespace/lifecycle"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	logsapi "k8s.io/component-base/logs/api/v1"

	"github.com/tenantry/tenantry/pkg/certs"
	"github.com/tenantry/tenantry/pkg/etcd"
)

// Options configure the server.
type Options struct {
	Kubeconfig         string
	Namespace          string
	WebhookPort        int
	WebhookServicePort int32

	Etcd           *etcd.Options
	Certs          *certs.Options
	SecureServing  *genericoptions.SecureServingOptionsWithLoopback
	Authentication *genericoptions.DelegatingAuthenticationOptions
	Authorization  *genericoptions.DelegatingAuthorizationOptions
	Admission      *genericoptions.AdmissionOptions
	Audit          *genericoptions.AuditOptions
	Features       *genericoptions.FeatureOptions
	Logging        *logsapi.LoggingConfiguration
}

// NewOptions returns the defaults.
func NewOptions() *Options {
	o := &Options{
		Namespace:          "tenantry-system",
		WebhookPort:        9443,
		WebhookServicePort: 9443,
		Etcd:               etcd.NewOptions(),
		Certs:              certs.NewOptions(),
		SecureServing:      genericoptions.NewSecureServingOptions().WithLoopback(),
		Authentication:     genericoptions.NewDelegatingAuthenticationOptions(),
		Authorization:      genericoptions.NewDelegatingAuthorizationOptions(),
		Admission:          genericoptions.NewAdmissionOptions(),
		Audit:              genericoptions.NewAuditOptions(),
		Features:           genericoptions.NewFeatureOptions(),
		Logging:            logsapi.NewLoggingConfiguration(),
	}
	o.SecureServing.BindPort = 8443
	o.SecureServing.Required = true
	// kube-apiserver sends every user's requests and watches down one connection.
	o.SecureServing.HTTP2MaxStreamsPerConnection = 1000
	// Every kind is cluster-scoped.
	o.Admission.DefaultOffPlugins.Insert(lifecycle.PluginName)
	return o
}

// AddFlags registers a flag for each option.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Kubeconfig, "kubeconfig", o.Kubeconfig,
		"Kubeconfig of the cluster to serve, and the default for --authentication-kubeconfig and --authorization-kubeconfig. Empty means the pod's ServiceAccount.")
	flags.StringVar(&o.Namespace, "namespace", o.Namespace, "Namespace of the server's Service, Secret and Lease.")
	flags.IntVar(&o.WebhookPort, "webhook-port", o.WebhookPort, "Port on --bind-address that serves the webhooks.")
	flags.Int32Var(&o.WebhookServicePort, "webhook-service-port", o.WebhookServicePort, "Port of the server's Service that leads to --webhook-port.")
	o.Etcd.AddFlags(flags)
	o.Certs.AddFlags(flags)
	o.SecureServing.AddFlags(flags)
	o.Authentication.AddFlags(flags)
	o.Authorization.AddFlags(flags)
	o.Admission.AddFlags(flags)
	o.Audit.AddFlags(flags)
	o.Features.AddFlags(flags)
	logsapi.AddFlags(o.Logging, flags)

	// The library's text describes self-signed certificates on disk, which this server never makes.
	flags.Lookup("cert-dir").Hidden = true
	flags.Lookup("tls-cert-file").Usage = "Serving certificate for tenantry.<namespace>.svc, reloaded when it changes. " +
		"Empty means that the server keeps its own in Secret tenantry-tls."
}

// complete fills in the options that follow from others.
func (o *Options) complete() {
	o.Authentication.RemoteKubeConfigFile = cmp.Or(o.Authentication.RemoteKubeConfigFile, o.Kubeconfig)
	o.Authorization.RemoteKubeConfigFile = cmp.Or(o.Authorization.RemoteKubeConfigFile, o.Kubeconfig)
	// The certs package loads the files instead of the library, since two listeners share them.
	supplied := &o.SecureServing.ServerCert.CertKey
	o.Certs.CertFile, o.Certs.KeyFile = supplied.CertFile, supplied.KeyFile
	*supplied = genericoptions.CertKey{}
}

func (o *Options) validate() error {
	errs := slices.Concat(
		o.Etcd.Validate(), o.Certs.Validate(), o.SecureServing.Validate(), o.Authentication.Validate(),
		o.Authorization.Validate(), o.Admission.Validate(), o.Audit.Validate(), o.Features.Validate(),
	)
	report := func(flag string, problems []string) {
		for _, problem := range problems {
			errs = append(errs, fmt.Errorf("%s: %s", flag, problem))
		}
	}
	report("--namespace", validation.IsDNS1123Label(o.Namespace))
	report("--webhook-port", validation.IsValidPortNum(o.WebhookPort))
	report("--webhook-service-port", validation.IsValidPortNum(int(o.WebhookServicePort)))
	if o.WebhookPort == o.SecureServing.BindPort {
		errs = append(errs, errors.New("--webhook-port and --secure-port must differ"))
	}
	return errors.Join(errs...)
}
