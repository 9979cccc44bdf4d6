package certs

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/klog/v2"
)

const apiServiceName = "v1alpha1.tenancy.tenantry.dev"

var apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

// apiService is Tenantry's registration with kube-apiserver.
type apiService struct {
	client dynamic.ResourceInterface
}

// bundle returns the CAs that kube-apiserver trusts for Tenantry.
func (a apiService) bundle(ctx context.Context) ([]byte, error) {
	object, err := a.client.Get(ctx, apiServiceName, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading APIService %s: %w", apiServiceName, err)
	}
	encoded, _, err := unstructured.NestedString(object.Object, "spec", "caBundle")
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.DecodeString(encoded)
}

// inject sets the bundle if it differs. An APIService that does not exist is left for the installer to create.
func (a apiService) inject(ctx context.Context, bundle []byte) error {
	current, err := a.bundle(ctx)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil || bytes.Equal(current, bundle) {
		return err
	}
	patch := fmt.Appendf(nil, `{"spec":{"caBundle":%q,"insecureSkipTLSVerify":null}}`, base64.StdEncoding.EncodeToString(bundle))
	if _, err := a.client.Patch(ctx, apiServiceName, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("injecting the CA bundle into APIService %s: %w", apiServiceName, err)
	}
	klog.InfoS("Injected the CA bundle", "apiService", apiServiceName)
	return nil
}
