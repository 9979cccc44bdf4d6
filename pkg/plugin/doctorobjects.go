package plugin

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/status"
)

const unanswered = skip("it needs an answer from Tenantry")

func (d *doctor) checkNamespaces(ctx context.Context, found *findings) error {
	// Namespaces are read first, so that a workspace that is being created is not taken for missing.
	namespaces, err := d.allNamespaces()
	if err != nil {
		return err
	}
	// Any workspace that the caller cannot see would look missing too.
	if err := d.require(ctx, "it needs a platform admin", overAll("list", "workspaces", "")); err != nil {
		return skip(err.Error())
	}
	workspaces, err := d.workspaces.List(ctx, metav1.ListOptions{})
	if err != nil {
		return unanswered
	}
	claims := map[string]string{}
	for i := range workspaces.Items {
		claims[workspaces.Items[i].Name] = string(workspaces.Items[i].UID)
	}
	for i := range namespaces.Items {
		namespace := &namespaces.Items[i]
		name, claim := namespace.Name, namespace.Annotations[v1alpha1.WorkspaceUIDAnnotation]
		adopt := fmt.Sprintf("kubectl tenantry adopt %s --tenant %s", name, cmp.Or(namespace.Labels[v1alpha1.TenantLabel], "TENANT"))
		switch {
		case namespace.DeletionTimestamp != nil:
		case namespace.Annotations[moveAnnotation] != "":
			found.addf(broken, fmt.Sprintf("kubectl tenantry move %s --to TENANT", name), "the move of %q is unfinished", name)
		case claim == "":
		case claim != claims[name]:
			found.addf(broken, "apply its Workspace again, or: "+adopt, "%q is an orphan: its Workspace is gone, so its bindings and quota are no longer kept up", name)
		case len(namespace.OwnerReferences) > 0:
			found.addf(doubted, adopt+" --owner-references remove", "%q will be deleted, with its data, once %s is gone", name, ownerNames(namespace))
		}
	}
	return nil
}

func (d *doctor) stuck(obj metav1.Object) bool {
	since := obj.GetDeletionTimestamp()
	return since != nil && time.Since(since.Time) >= d.stuckAfter
}

func (d *doctor) checkDeletions(_ context.Context, found *findings) error {
	namespaces, err := d.allNamespaces()
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	for i := 0; err == nil && i < len(namespaces.Items); i++ {
		namespace := &namespaces.Items[i]
		for _, condition := range namespace.Status.Conditions {
			if d.stuck(namespace) && condition.Type == corev1.NamespaceDeletionDiscoveryFailure && condition.Status == corev1.ConditionTrue &&
				strings.Contains(condition.Message, v1alpha1.GroupName) {
				found.addf(broken, "start Tenantry; or, if it is gone for good: kubectl delete apiservice "+apiServiceName, "namespace %q waits for Tenantry's API", namespace.Name)
			}
		}
	}
	tenants, tenantsErr := d.seenTenants()
	workspaces, workspacesErr := d.seenWorkspaces()
	if tenantsErr != nil || workspacesErr != nil {
		return unanswered
	}
	occupied := map[string]bool{}
	for i := range workspaces.Items {
		workspace := &workspaces.Items[i]
		occupied[workspace.Spec.Tenant] = true
		if d.stuck(workspace) {
			found.addf(broken, "let the controller behind each finalizer finish, or remove the finalizer from its object; give up a dead member cluster with kubectl delete membercluster",
				"workspace %q has been deleting since %s: %s", workspace.Name, timestamp(workspace.DeletionTimestamp), ready(workspace.Status.CommonStatus).Message)
		}
	}
	for i := range tenants.Items {
		if tenant := &tenants.Items[i]; d.stuck(tenant) && !occupied[tenant.Name] {
			found.addf(broken, "see what holds its finalizers: kubectl describe "+qualified("tenants")+" "+tenant.Name,
				"tenant %q has been deleting since %s, with the finalizers %s", tenant.Name, timestamp(tenant.DeletionTimestamp), status.Names(tenant.Finalizers))
		}
	}
	return nil
}

// qualified names a resource so that kubectl cannot take it for another project's.
func qualified(resource string) string { return resource + "." + v1alpha1.GroupName }

func (d *doctor) checkReadiness(ctx context.Context, found *findings) error {
	for _, resource := range []string{"tenants", "workspaces", "workspacetemplates", "memberclusters", "identitymappings"} {
		var list struct {
			Items []struct {
				Metadata metav1.ObjectMeta     `json:"metadata"`
				Status   v1alpha1.CommonStatus `json:"status"`
			} `json:"items"`
		}
		err := decode(d.tenancy.RESTClient().Get().Resource(resource).Do(ctx), &list)
		// The later kinds are for admins, and some are optional.
		if err != nil && (resource == "tenants" || !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err)) {
			return unanswered
		}
		for i := range list.Items {
			name, condition := list.Items[i].Metadata.Name, ready(list.Items[i].Status)
			if condition.Status == metav1.ConditionFalse && condition.Reason != status.ReasonRollingOut && list.Items[i].Metadata.DeletionTimestamp == nil {
				found.addf(doubted, "do as the message says; its history is in: kubectl describe "+qualified(resource)+" "+name,
					"%s %q is not ready: %s", strings.TrimSuffix(resource, "s"), name, condition.Message)
			}
		}
	}
	return nil
}
