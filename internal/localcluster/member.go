package localcluster

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
)

// PrepareMember applies the shipped manifests for a member cluster, and returns the credentials of their ServiceAccount.
func (c *ControlPlane) PrepareMember(ctx context.Context) (*rest.Config, error) {
	objects, err := shippedManifests("member")
	if err != nil {
		return nil, err
	}
	if err := c.apply(ctx, objects...); err != nil {
		return nil, err
	}
	return c.ServiceAccountConfig(ctx, ServerNamespace, serverName)
}

// RegisterMember prepares another control plane and makes it a MemberCluster of this one, on which Tenantry must run.
// Its kubeconfig is kept in a Secret of the same name, under the key "kubeconfig". The call can be repeated.
func (c *ControlPlane) RegisterMember(ctx context.Context, name string, member *ControlPlane) error {
	config, err := member.PrepareMember(ctx)
	if err != nil {
		return fmt.Errorf("prepare member %s: %w", name, err)
	}
	kubeconfig, err := Kubeconfig(config)
	if err != nil {
		return err
	}
	const key = "kubeconfig"
	secret, cluster := newObject("v1", "Secret", name), newObject(groupVersion, "MemberCluster", name)
	secret.SetNamespace(ServerNamespace)
	secret.Object["data"] = map[string][]byte{key: kubeconfig}
	cluster.Object["spec"] = map[string]map[string]string{"kubeconfigSecretRef": {"name": name, "key": key}}
	return c.apply(ctx, secret, cluster)
}

func newObject(apiVersion, kind, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)
	object.SetName(name)
	return object
}
