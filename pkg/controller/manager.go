package controller

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/worker"
)

// Accounts returns the UID of the account that a subject stands for, or "" if it knows of none.
// known is the UID on record. Any other answer ends the manager's rights, so it must not come from a stale cache.
type Accounts func(ctx context.Context, subject v1alpha1.Subject, known types.UID) (types.UID, error)

// observeManager returns a change that ties the manager to its account, or records that the account is gone.
func (c *Workspaces) observeManager(ctx context.Context, workspace *v1alpha1.Workspace) (func(*v1alpha1.Workspace), error) {
	nothing := func(*v1alpha1.Workspace) {}
	manager, known := workspace.Spec.Manager, workspace.Status.ManagerUID
	if manager == nil || meta.IsStatusConditionTrue(workspace.Status.Conditions, v1alpha1.ConditionManagerRevoked) {
		return nothing, nil
	}
	var uid types.UID
	for _, accounts := range c.Accounts {
		var err error
		if uid, err = accounts(ctx, access.Canonical(*manager), known); err != nil {
			return nothing, err
		} else if uid != "" {
			break
		}
	}
	return func(latest *v1alpha1.Workspace) {
		switch {
		case !ptr.Equal(latest.Spec.Manager, manager) || latest.Status.ManagerUID != known || uid == known:
		case known == "":
			latest.Status.ManagerUID = uid
		default:
			meta.SetStatusCondition(&latest.Status.Conditions, metav1.Condition{
				Type: v1alpha1.ConditionManagerRevoked, Status: metav1.ConditionTrue, Reason: "AccountDeleted", ObservedGeneration: latest.Generation,
				Message: fmt.Sprintf("the manager's account %q was deleted, and a new one of that name has no rights here; an owner can name another manager", manager),
			})
		}
	}, nil
}

// WatchServiceAccounts adds the host's ServiceAccounts to the controller's Accounts. The caller runs the informer.
func (c *Workspaces) WatchServiceAccounts(client metadata.Interface) (cache.SharedIndexInformer, error) {
	resource := corev1.SchemeGroupVersion.WithResource("serviceaccounts")
	informer := metadatainformer.NewFilteredMetadataInformer(client, resource, metav1.NamespaceAll, 0, cache.Indexers{}, nil).Informer()
	err := informer.SetTransform(func(obj any) (any, error) {
		if account, ok := obj.(*metav1.PartialObjectMetadata); ok {
			account.ObjectMeta = metav1.ObjectMeta{Namespace: account.Namespace, Name: account.Name, UID: account.UID, ResourceVersion: account.ResourceVersion}
		}
		return obj, nil
	})
	if err != nil {
		return nil, err
	}
	c.Accounts = append(c.Accounts, func(ctx context.Context, subject v1alpha1.Subject, known types.UID) (types.UID, error) {
		if subject.Kind != v1alpha1.ServiceAccountKind {
			return "", nil
		}
		if cached, found, _ := informer.GetStore().GetByKey(subject.Namespace + "/" + subject.Name); found && cached.(metav1.Object).GetUID() == known {
			return known, nil
		}
		account, err := client.Resource(resource).Namespace(subject.Namespace).Get(ctx, subject.Name, metav1.GetOptions{})
		if err != nil {
			return "", worker.IgnoreGone(err)
		}
		return account.UID, nil
	})
	_, err = informer.AddEventHandler(worker.OnAnyChange(func(name cache.ObjectName, _ bool) {
		c.ManagerChanged(v1alpha1.Subject{Kind: v1alpha1.ServiceAccountKind, Namespace: name.Namespace, Name: name.Name})
	}))
	return informer, err
}
