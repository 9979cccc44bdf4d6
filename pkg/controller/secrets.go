package controller

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/worker"
)

// WatchSharedSecrets gives the controller the Secrets of a namespace that may be copied.
// The caller runs the informer.
func (c *Workspaces) WatchSharedSecrets(namespace string) (cache.SharedIndexInformer, error) {
	informer := coreinformers.NewFilteredSecretInformer(c.Host.Client, namespace, 0, cache.Indexers{}, func(options *metav1.ListOptions) {
		options.LabelSelector = v1alpha1.SharedLabel + "=true"
	})
	c.Secret = func(name string) *corev1.Secret {
		found, _, _ := informer.GetStore().GetByKey(namespace + "/" + name)
		secret, _ := found.(*corev1.Secret)
		return secret
	}
	c.WaitForSecrets = func(ctx context.Context) error { return worker.WaitForCache(ctx, informer, "shared Secrets") }
	_, err := informer.AddEventHandler(worker.OnAnyChange(func(secret cache.ObjectName, _ bool) {
		for _, tenant := range c.Catalog.Tenants.List() {
			if slices.Contains(tenant.Spec.Secrets, secret.Name) {
				c.Catalog.InputChanged(c.Catalog.WorkspacesOfTenant(tenant.Name)...)
			}
		}
		for _, template := range c.Catalog.Templates.List() {
			if slices.Contains(template.Spec.Secrets, secret.Name) {
				c.Catalog.InputChanged(c.Catalog.WorkspacesUsing(template.Name)...)
			}
		}
	}))
	return informer, err
}
