package apiserver

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/authorization/path"
	"k8s.io/apiserver/pkg/authorization/union"
	genericapiserver "k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const frontProxyCATimeout = 5 * time.Second

// loadHostConfig has no client-side rate limit: the cluster's priority and fairness does that job.
func loadHostConfig(kubeconfig string) (*rest.Config, error) {
	load := rest.InClusterConfig
	if kubeconfig != "" {
		load = func() (*rest.Config, error) { return clientcmd.BuildConfigFromFlags("", kubeconfig) }
	}
	config, err := load()
	if err != nil {
		return nil, fmt.Errorf("finding the cluster (outside a pod, set --kubeconfig): %w", err)
	}
	config.QPS = -1
	config.UserAgent = "tenantry"
	return config, nil
}

func newProtobufClient(config *rest.Config) (*kubernetes.Clientset, error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	return kubernetes.NewForConfig(config)
}

func servesMutatingAdmissionPolicies(host kubernetes.Interface) (bool, error) {
	served, err := host.Discovery().ServerResourcesForGroupVersion(admissionregistrationv1.SchemeGroupVersion.String())
	if err != nil {
		return false, fmt.Errorf("discovering the cluster's admission APIs: %w", err)
	}
	return slices.ContainsFunc(served.APIResources, func(resource metav1.APIResource) bool {
		return resource.Name == "mutatingadmissionpolicies"
	}), nil
}

// awaitFrontProxyCA holds back the first requests. The library reads the CA only once the server listens,
// and until then would take every user that kube-apiserver passes on for anonymous.
func awaitFrontProxyCA(info *genericapiserver.AuthenticationInfo) {
	if info.RequestHeaderConfig == nil {
		return
	}
	delegate, ca := info.Authenticator, info.RequestHeaderConfig.CAContentProvider
	var once sync.Once
	info.Authenticator = authenticator.RequestFunc(func(request *http.Request) (*authenticator.Response, bool, error) {
		once.Do(func() {
			// Without a CA in the end, the requests are refused as usual.
			_ = wait.PollUntilContextTimeout(context.WithoutCancel(request.Context()), 10*time.Millisecond, frontProxyCATimeout, true,
				func(context.Context) (bool, error) { return len(ca.CurrentCABundleContent()) > 0, nil })
		})
		return delegate.AuthenticateRequest(request)
	})
}

// newAuthorizer stands in for the options' ApplyTo, whose client is fixed at 200 requests a second.
func newAuthorizer(o *genericoptions.DelegatingAuthorizationOptions) (authorizer.Authorizer, error) {
	config, err := loadHostConfig(o.RemoteKubeConfigFile)
	if err != nil {
		return nil, err
	}
	config.Timeout = o.ClientTimeout
	client, err := newProtobufClient(config)
	if err != nil {
		return nil, err
	}
	delegated, err := authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: client.AuthorizationV1(),
		AllowCacheTTL:             o.AllowCacheTTL,
		DenyCacheTTL:              o.DenyCacheTTL,
		WebhookRetryBackoff:       o.WebhookRetryBackoff,
	}.New()
	if err != nil {
		return nil, err
	}
	openPaths, err := path.NewAuthorizer(o.AlwaysAllowPaths)
	if err != nil {
		return nil, fmt.Errorf("--authorization-always-allow-paths: %w", err)
	}
	return union.New(
		union.NamedAuthorizer{AuthorizerName: "kubernetes.io/always-allow-groups", Authorizer: authorizerfactory.NewPrivilegedGroups(o.AlwaysAllowGroups...)},
		union.NamedAuthorizer{AuthorizerName: "kubernetes.io/always-allow-paths", Authorizer: openPaths},
		union.NamedAuthorizer{AuthorizerName: "tenantry.dev/deny-anonymous", Authorizer: authorizer.AuthorizerFunc(denyAnonymous)},
		union.NamedAuthorizer{AuthorizerName: "kubernetes.io/webhook", Authorizer: delegated},
	)
}

// denyAnonymous keeps any pod that can reach the port from making the server send reviews to the cluster.
func denyAnonymous(_ context.Context, request authorizer.Attributes) (authorizer.Decision, string, error) {
	if caller := request.GetUser(); caller == nil || caller.GetName() == user.Anonymous {
		return authorizer.DecisionDeny, "only the health checks are open to anonymous callers", nil
	}
	return authorizer.DecisionNoOpinion, "", nil
}
