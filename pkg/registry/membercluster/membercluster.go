// Package membercluster holds what is particular to serving MemberClusters.
package membercluster

import (
	"context"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/warning"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/placement"
	"github.com/tenantry/tenantry/pkg/registry"
	"github.com/tenantry/tenantry/pkg/status"
	"github.com/tenantry/tenantry/pkg/store"
)

type write = registry.Write[*v1alpha1.MemberCluster]

// Registry is what serving MemberClusters depends on.
type Registry struct {
	Table *store.Table[*v1alpha1.MemberCluster]
	// Secrets are those of the server's namespace.
	Secrets typedcorev1.SecretInterface
}

// Kind describes MemberClusters.
func (r *Registry) Kind() *registry.Kind[*v1alpha1.MemberCluster] {
	return &registry.Kind[*v1alpha1.MemberCluster]{
		Table: r.Table, Name: "MemberCluster",
		Columns: []registry.Column[*v1alpha1.MemberCluster]{{
			Name: "Version", Description: "The cluster's Kubernetes version.",
			Cell: func(_ access.Caller, cluster *v1alpha1.MemberCluster) string { return cluster.Status.Version },
		}},
		Prepare:  prepare,
		Validate: func(cluster, _ *v1alpha1.MemberCluster) field.ErrorList { return validation.MemberCluster(cluster) },
		Checks:   []registry.Check[*v1alpha1.MemberCluster]{r.checkKubeconfig},
	}
}

func prepare(_ context.Context, w *write) error {
	if !w.Deleting() {
		w.KeepFinalizer(v1alpha1.BindingsFinalizer)
	}
	if w.Creating() {
		status.Set(w.New, 0, status.Ready(status.Problemf(placement.ReasonConnecting, "the cluster has not answered yet"), ""))
	}
	return nil
}

// checkKubeconfig answers at once what the status would report. The Secret may come later, and is checked at each use.
func (r *Registry) checkKubeconfig(ctx context.Context, w *write) error {
	ref := w.New.Spec.KubeconfigSecretRef
	if len(w.Errors) > 0 || !w.Creating() && ref == w.Old.Spec.KubeconfigSecretRef {
		return nil
	}
	switch _, err := placement.ReadKubeconfig(ctx, r.Secrets, ref); {
	case status.Reason(err) == placement.ReasonInvalidKubeconfig:
		w.Errors = append(w.Errors, field.Invalid(field.NewPath("spec", "kubeconfigSecretRef"), field.OmitValueType{}, err.Error()))
	case err != nil:
		warning.AddWarning(ctx, "", err.Error())
	}
	return nil
}
