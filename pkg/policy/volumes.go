package policy

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/worker"
)

// MarkVolumes returns a loop that labels each volume which outlives its claim with the workspace that uses it.
// The caller starts the informers, and runs the loop on the leader.
func MarkVolumes(cluster *provision.Cluster, shared informers.SharedInformerFactory) (*worker.Loop, error) {
	volumes := shared.Core().V1().PersistentVolumes()
	informer, lister := volumes.Informer(), volumes.Lister()
	loop := &worker.Loop{Name: "volumes", Workers: 1}
	loop.All = func(ctx context.Context) ([]string, error) {
		if err := cluster.WaitForCaches(ctx); err != nil {
			return nil, err
		}
		err := worker.WaitForCache(ctx, informer, "PersistentVolumes")
		return informer.GetStore().ListKeys(), err
	}
	loop.Reconcile = func(ctx context.Context, name string) (time.Duration, error) {
		volume, err := lister.Get(name)
		if err == nil {
			err = markVolume(ctx, cluster, volume)
		}
		if apierrors.IsNotFound(err) {
			return 0, nil
		}
		return 0, err
	}
	_, err := informer.AddEventHandler(worker.OnAnyChange(func(name cache.ObjectName, _ bool) { loop.Add(name.Name) }))
	return loop, err
}

func markVolume(ctx context.Context, cluster *provision.Cluster, volume *corev1.PersistentVolume) error {
	claim := volume.Spec.ClaimRef
	if claim == nil || volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain || volume.Labels[usedByLabel] == claim.Namespace {
		return nil
	}
	if namespace := cluster.Namespace(claim.Namespace); namespace == nil || namespace.Labels[v1alpha1.WorkspaceLabel] == "" {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"labels":{%q:%q}}}`, volume.UID, usedByLabel, claim.Namespace)
	_, err := cluster.Client.CoreV1().PersistentVolumes().Patch(ctx, volume.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: provision.FieldManager})
	return err
}
