// Package uninstall removes what a deleted installation would otherwise leave in the cluster's way.
package uninstall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

var apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

// Finish deletes Tenantry's webhooks and admission policies and lifts its finalizers, with a line on out for each.
// It deletes no namespace and nothing in one, and can be run again.
func Finish(ctx context.Context, client metadata.Interface, out io.Writer) error {
	name := v1alpha1.SchemeGroupVersion.Version + "." + v1alpha1.GroupName
	if _, err := client.Resource(apiServices).Get(ctx, name, metav1.GetOptions{}); err == nil {
		return fmt.Errorf("APIService %s still exists; first run helm uninstall or kubectl delete -k", name)
	} else if !apierrors.IsNotFound(err) {
		return fmt.Errorf("looking for APIService %s: %w", name, err)
	}
	var errs []error
	// The garbage collector removes these too, unless the uninstall orphaned them.
	for _, resource := range []string{"mutatingwebhookconfigurations", "validatingadmissionpolicybindings", "validatingadmissionpolicies"} {
		errs = append(errs, deleteRegistered(ctx, client, resource, out))
	}
	return errors.Join(append(errs, releaseBindings(ctx, client, out))...)
}

func deleteRegistered(ctx context.Context, client metadata.Interface, resource string, out io.Writer) error {
	objects := client.Resource(admissionregistrationv1.SchemeGroupVersion.WithResource(resource))
	list, err := objects.List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=tenantry"})
	if err != nil {
		return err
	}
	var errs []error
	for _, object := range list.Items {
		if err := objects.Delete(ctx, object.Name, metav1.DeleteOptions{}); err == nil {
			fmt.Fprintf(out, "deleted %s %q\n", resource, object.Name)
		} else if !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// releaseBindings lets the namespaces go that were being deleted when the server stopped.
func releaseBindings(ctx context.Context, client metadata.Interface, out io.Writer) error {
	bindings := client.Resource(rbacv1.SchemeGroupVersion.WithResource("rolebindings"))
	// No selector: a binding that has lost its label holds up its namespace all the same.
	list, err := bindings.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"$deleteFromPrimitiveList/finalizers":[%q]}}`, v1alpha1.AccessFinalizer)
	var errs []error
	for _, binding := range list.Items {
		if !slices.Contains(binding.Finalizers, v1alpha1.AccessFinalizer) {
			continue
		}
		if _, err := bindings.Namespace(binding.Namespace).Patch(ctx, binding.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}); err == nil {
			fmt.Fprintf(out, "released RoleBinding %q in namespace %q\n", binding.Name, binding.Namespace)
		} else if !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
