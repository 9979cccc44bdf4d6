package app

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/net/http/httpguts"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenantry/tenantry/pkg/apiserver"
	"github.com/tenantry/tenantry/pkg/identity"
	"github.com/tenantry/tenantry/pkg/identity/aws"
	"github.com/tenantry/tenantry/pkg/identity/keystone"
	"github.com/tenantry/tenantry/pkg/registry/identitymapping"
	"github.com/tenantry/tenantry/pkg/worker"
)

type identityFeature struct {
	clusterID, stsEndpoint, stsCAFile string
	systemNames                       aws.SystemNames

	keystoneURL, keystoneCAFile, keystoneSecret, projectRole string
	keystoneResync                                           time.Duration

	webhook identity.Webhook
}

func (f *identityFeature) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&f.clusterID, "aws-cluster-id", "", "Turns on sign-in from AWS IAM. Tokens must be made for this cluster name, which should be unique to the cluster.")
	flags.StringVar(&f.stsEndpoint, "aws-sts-endpoint", "", "https URL through which STS is reached, such as a VPC endpoint. Empty means the STS host that each token names.")
	flags.StringVar(&f.stsCAFile, "aws-sts-ca-file", "", "CA bundle that verifies STS. Empty means the system's.")
	flags.StringSliceVar(&f.systemNames.Users, "aws-allowed-system-users", nil, `Exact user names under "system:" that IdentityMappings may give.`)
	flags.StringSliceVar(&f.systemNames.Groups, "aws-allowed-system-groups", nil, `Exact groups under "system:" that IdentityMappings may give.`)

	flags.StringVar(&f.keystoneURL, "keystone-url", "", "Turns on sign-in from Keystone, and tenants' spec.keystone. For example https://keystone.example.com/v3.")
	flags.StringVar(&f.keystoneCAFile, "keystone-ca-file", "", "CA bundle that verifies Keystone. Empty means the system's.")
	flags.StringVar(&f.keystoneSecret, "keystone-credentials-secret", "tenantry-keystone", "Secret in the server's namespace with a Keystone admin's OS_USERNAME, OS_PASSWORD and so on.")
	flags.StringVar(&f.projectRole, "keystone-project-role", "member", "Keystone role that a tenant's users get on its project.")
	flags.DurationVar(&f.keystoneResync, "keystone-resync-period", 5*time.Minute, "How often Keystone is checked for drift.")
}

func (f *identityFeature) install(ctx context.Context, core *core) error {
	if err := errors.Join(f.installAWS(core), f.installKeystone(core)); err != nil || len(f.webhook) == 0 {
		return err
	}
	certificate, err := identity.Certificate(ctx, core.Host.CoreV1().Secrets(core.Namespace))
	if err != nil {
		return err
	}
	core.WebhookCertificates = append(core.WebhookCertificates, certificate)
	core.Webhooks.Handle(http.MethodPost+" "+identity.Path, f.webhook)
	return nil
}

func (f *identityFeature) installAWS(core *core) error {
	mappings, err := aws.NewMappings(core.catalog, f.systemNames)
	if err != nil {
		return err
	}
	mappings.OnAccountChange(core.workspaces.ManagerChanged)
	core.workspaces.Accounts = append(core.workspaces.Accounts, mappings.Account)
	registry := &identitymapping.Registry{Mappings: mappings, Recorder: core.recorder, SignInOff: f.clusterID == ""}
	registry.Kind().Serve(core.Scheme, core.platform, core.Serve)
	core.lead(registry.StatusLoop())
	if f.clusterID == "" {
		return nil
	}

	if !httpguts.ValidHeaderFieldValue(f.clusterID) {
		return errors.New("--aws-cluster-id must not contain control characters")
	}
	sts := aws.STS{ClusterID: f.clusterID}
	if sts.Client, err = identity.NewHTTPClient(f.stsCAFile); err != nil {
		return fmt.Errorf("--aws-sts-ca-file: %w", err)
	}
	if f.stsEndpoint != "" {
		endpoint, err := identity.ParseURL("--aws-sts-endpoint", f.stsEndpoint, false)
		if err != nil {
			return err
		} else if strings.Trim(endpoint.Path, "/") != "" {
			return errors.New("--aws-sts-endpoint must have no path, since clients sign the path")
		}
		sts.Endpoint = endpoint.Host
	}
	f.webhook = append(f.webhook, &aws.Provider{STS: sts, Mappings: mappings})
	return nil
}

func (f *identityFeature) installKeystone(core *core) error {
	if f.keystoneResync < time.Second || f.projectRole == "" {
		return errors.New("--keystone-resync-period must be at least 1s, and --keystone-project-role must not be empty")
	}
	client, err := f.keystoneClient(core)
	if err != nil {
		return err
	}
	tenants := &keystone.Tenants{Client: client, Catalog: core.catalog, Recorder: core.recorder, ProjectRole: f.projectRole, Resync: f.keystoneResync}
	tenants.Connect()
	core.lead(&tenants.Loop)
	core.tenantKind.Checks = append(core.tenantKind.Checks, tenants.Check)
	core.tenants.Cleanups = append(core.tenants.Cleanups, tenants.Cleanup)
	managers := &keystone.Managers{Client: client, Catalog: core.catalog, Resync: f.keystoneResync, Changed: core.workspaces.ManagerChanged}
	core.workspaces.Accounts = append(core.workspaces.Accounts, managers.Account)
	if client == nil {
		return nil
	}

	managers.Connect()
	core.WhileLeading(managers.Loop.Name, managers.Run)
	core.AddHealthCheck("controller-"+managers.Loop.Name, managers.Loop.Health)
	metadataClient, err := metadata.NewForConfig(core.HostConfig)
	if err != nil {
		return err
	}
	secrets, err := tenants.WatchSecrets(metadataClient, core.Namespace)
	if err != nil {
		return err
	}
	core.Go("keystone secrets", worker.RunInformer(secrets))
	f.webhook = append(f.webhook, &keystone.Provider{Client: client, Catalog: core.catalog})
	return nil
}

// keystoneClient returns nil while Keystone is not configured.
func (f *identityFeature) keystoneClient(core *core) (*keystone.Client, error) {
	if f.keystoneURL == "" {
		return nil, nil
	}
	address, err := identity.ParseURL("--keystone-url", f.keystoneURL, true)
	if err != nil {
		return nil, err
	}
	httpClient, err := identity.NewHTTPClient(f.keystoneCAFile)
	if err != nil {
		return nil, fmt.Errorf("--keystone-ca-file: %w", err)
	}
	return keystone.NewClient(address, httpClient, core.Host.CoreV1().Secrets(core.Namespace), f.keystoneSecret), nil
}

// Commands returns the program's subcommands.
func Commands() []*cobra.Command { return []*cobra.Command{signInConfigCommand()} }

func signInConfigCommand() *cobra.Command {
	var server, namespace string
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	command := &cobra.Command{
		Use:     "sign-in-config --server https://HOST:PORT",
		Short:   "Print the file for kube-apiserver's --authentication-token-webhook-config-file",
		Example: "  tenantry sign-in-config --server https://10.96.12.34:9443 > tenantry-sign-in.yaml",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			address, err := identity.ParseURL("--server", server, false)
			if err != nil {
				return err
			}
			config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
			if err != nil {
				return err
			}
			client, err := corev1client.NewForConfig(config)
			if err != nil {
				return err
			}
			file, err := identity.ConfigFile(command.Context(), client.Secrets(namespace), address)
			if err != nil {
				return err
			}
			_, err = command.OutOrStdout().Write(file)
			return err
		},
	}
	command.Flags().StringVar(&server, "server", "", "Where kube-apiserver reaches the webhook port, usually the Service's cluster IP: control planes seldom resolve Service names.")
	command.Flags().StringVar(&namespace, "namespace", apiserver.NewOptions().Namespace, "The server's namespace.")
	command.Flags().StringVar(&rules.ExplicitPath, "kubeconfig", "", "Kubeconfig of the cluster. Empty means the same as for kubectl, or else the pod's ServiceAccount.")
	return command
}
