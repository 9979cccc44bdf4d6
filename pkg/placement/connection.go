package placement

import (
	"context"
	"errors"
	"net"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/tenantry/tenantry/pkg/admission"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/status"
)

// connection is a client for one kubeconfig.
type connection struct {
	kubeconfig string
	config     *rest.Config
	client     *kubernetes.Clientset
	// dialer can drop the connections to a hung cluster, on which new requests would otherwise wait too.
	dialer *connrotation.Dialer
}

func newConnection(kubeconfig *Kubeconfig) (*connection, error) {
	c := &connection{
		kubeconfig: kubeconfig.content, config: rest.CopyConfig(kubeconfig.config),
		dialer: connrotation.NewDialer((&net.Dialer{Timeout: probeTimeout}).DialContext),
	}
	c.config.QPS, c.config.UserAgent, c.config.Dial = -1, "tenantry", c.dialer.DialContext
	protobuf := rest.CopyConfig(c.config)
	protobuf.ContentType = runtime.ContentTypeProtobuf
	protobuf.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	var err error
	c.client, err = kubernetes.NewForConfig(protobuf)
	return c, err
}

// probe asks which cluster this is.
func (c *connection) probe(ctx context.Context) (id types.UID, version string, err error) {
	system, err := c.client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return "", "", explain(err)
	}
	info, err := c.client.ServerVersionWithContext(ctx)
	if err != nil {
		return "", "", explain(err)
	}
	return system.UID, info.GitVersion, nil
}

// admit checks that the cluster can be a member, and returns the user whom it takes Tenantry for.
func (c *connection) admit(ctx context.Context) (string, error) {
	switch err := c.client.RESTClient().Get().AbsPath("/apis", v1alpha1.GroupName).Do(ctx).Error(); {
	case err == nil:
		return "", status.Problemf("RunsTenantry", "the kubeconfig leads to the host, or to another cluster that runs Tenantry, which cannot be a member")
	case !apierrors.IsNotFound(err):
		return "", explain(err)
	}
	// A cache that is refused would wait in silence.
	one := metav1.ListOptions{Limit: 1}
	if _, err := c.client.RbacV1().RoleBindings("").List(ctx, one); err != nil {
		return "", explain(err)
	}
	if _, err := c.client.RbacV1().ClusterRoleBindings().List(ctx, one); err != nil {
		return "", explain(err)
	}
	user, err := admission.UserName(ctx, c.client)
	return user, explain(err)
}

func explain(err error) error {
	switch network := (*net.OpError)(nil); {
	case err == nil:
		return nil
	case apierrors.IsUnauthorized(err):
		return status.Problemf("Unauthorized", "the cluster does not accept the kubeconfig's credentials; put new ones into the Secret")
	case apierrors.IsForbidden(err):
		return status.Problemf("Forbidden", "%v; apply Tenantry's manifest for member clusters there", err)
	case errors.As(err, &network):
		// The local port would make a new message of each attempt.
		err = &net.OpError{Op: network.Op, Net: network.Net, Addr: network.Addr, Err: network.Err}
	}
	return status.Problemf(reasonUnreachable, "the cluster does not answer: %v", err)
}
