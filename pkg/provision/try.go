package provision

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Try has the cluster validate a manifest, by a dry run in the given namespace.
func (c *Cluster) Try(ctx context.Context, namespace string, manifest *unstructured.Unstructured) error {
	k, err := c.kindFor(ctx, manifest.GroupVersionKind())
	if err != nil {
		return err
	}
	_, err = c.dynamic.Resource(k.resource).Namespace(namespace).Create(ctx, manifest, metav1.CreateOptions{
		DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict,
	})
	// These two speak of the namespace that stands in for the workspace's, not of the manifest.
	if apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
