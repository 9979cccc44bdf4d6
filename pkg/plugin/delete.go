package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/status"
	"github.com/tenantry/tenantry/pkg/worker"
)

type deleteOptions struct {
	confirmFlags
	withWorkspaces, wait bool
}

func (s *session) deleteTenantCommand() *cobra.Command {
	var o deleteOptions
	cmd := &cobra.Command{
		Use:   "tenant NAME",
		Short: "Delete a tenant, and if asked its workspaces",
		Long: `Show what would be lost, ask, and delete a tenant. This is for platform admins.
Each workspace follows its deletionPolicy: Delete destroys the namespace, Retain keeps it, and Refuse stops the
command before its first change.`,
		Example: "  kubectl tenantry delete tenant acme --with-workspaces",
		Args:    arguments(1, 1), ValidArgsFunction: completeFirst(s.completeNames("tenants")),
		RunE: s.connected(func(ctx context.Context, args []string) error { return s.deleteTenant(ctx, args[0], &o) }),
	}
	o.addTo(cmd)
	cmd.Flags().BoolVar(&o.withWorkspaces, "with-workspaces", false, "also delete the tenant's workspaces")
	cmd.Flags().BoolVar(&o.wait, "wait", true, "wait until the tenant and its namespaces are gone")
	return cmd
}

func (s *session) deleteTenant(ctx context.Context, name string, o *deleteOptions) error {
	// An owner may delete every workspace, and would learn only then that it may not delete the tenant.
	rights := []right{overAll("delete", "tenants", name)}
	if o.withWorkspaces {
		rights = append(rights, overAll("list", "workspaces", ""), overAll("delete", "workspaces", ""))
	}
	if err := s.require(ctx, "only a platform admin deletes tenants", rights...); err != nil {
		return err
	}
	tenant, workspaces, err := s.tenantWithWorkspaces(ctx, name)
	if err != nil {
		return err
	}
	workspaces = slices.DeleteFunc(workspaces, func(workspace v1alpha1.Workspace) bool { return workspace.DeletionTimestamp != nil })
	action, loss := fmt.Sprintf("delete tenant %q", name), &impact{}
	loss.addf(informs, "tenant", "it has %s and %s", count(len(tenant.AllMembers()), "member"), count(len(workspaces), "workspace"))
	switch {
	case len(workspaces) == 0:
	case !o.withWorkspaces:
		loss.addf(blocks, "tenant", "it still has workspaces; move or delete them, or give --with-workspaces")
	default:
		action += " and its " + count(len(workspaces), "workspace")
		_, errs := fanOut(workspaces, func(workspace v1alpha1.Workspace) (struct{}, error) {
			return struct{}{}, s.assessLoss(ctx, &workspace, loss)
		})
		if err := firstError(errs); err != nil {
			return err
		}
	}
	if goAhead, err := s.confirm(ctx, &o.confirmFlags, action, loss); !goAhead {
		return err
	}

	_, errs := fanOut(workspaces, func(workspace v1alpha1.Workspace) (struct{}, error) {
		return struct{}{}, s.deleteAsShown(ctx, &workspace)
	})
	for i, err := range errs {
		if err == nil {
			s.out.printf("workspace %q deleted", workspaces[i].Name)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if err := s.tenants.Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(tenant.UID))); worker.IgnoreGone(err) != nil {
		return err
	}
	if o.wait {
		if err := s.await(ctx, o.timeout, func() (string, error) { return s.whatKeeps(ctx, tenant) }); err != nil {
			return err
		}
	}
	s.out.printf("tenant %q deleted", name)
	return nil
}

func (s *session) assessLoss(ctx context.Context, workspace *v1alpha1.Workspace, loss *impact) error {
	topic := "workspace/" + workspace.Name
	switch workspace.Spec.DeletionPolicy {
	case v1alpha1.DeletionRefuse:
		loss.addf(blocks, topic, "the deletionPolicy of workspace %q is Refuse; change it to Delete or Retain", workspace.Name)
		return nil
	case v1alpha1.DeletionRetain:
		loss.addf(informs, topic, "the namespace is kept, without quota or guardrails, and with %s", count(int(workspace.Status.HandMadeBindings), "hand-made RoleBinding"))
		return nil
	}
	var clusters []string
	for _, cluster := range workspace.Status.Clusters {
		clusters = append(clusters, cluster.Name)
	}
	if len(clusters) > 0 {
		loss.addf(warns, topic, "its namespaces on these member clusters are destroyed: %s", status.Names(clusters))
	}
	if len(namespacesOf([]v1alpha1.Workspace{*workspace})) == 0 {
		loss.addf(informs, topic, "it holds no namespace")
		return nil
	}
	pods, podsErr := s.listMetadata(ctx, corev1.SchemeGroupVersion.WithResource("pods"), workspace.Name)
	claims, claimsErr := s.describeClaims(ctx, workspace.Name, true)
	if err := cmp.Or(podsErr, claimsErr); apierrors.IsForbidden(err) {
		loss.addf(unchecked, topic, "the namespace is destroyed, and you may not see what is in it")
		return nil
	} else if err != nil {
		return err
	}
	loss.addf(warns, topic, "the namespace is destroyed, with %s and %s", count(len(pods), "pod"), count(len(claims), "volume claim"))
	for _, claim := range claims {
		loss.addf(warns, topic, "claim %s", claim)
	}
	return nil
}

// deleteAsShown refuses a workspace whose deletion would now do more than what was agreed to.
func (s *session) deleteAsShown(ctx context.Context, shown *v1alpha1.Workspace) error {
	return worker.IgnoreGone(retry.RetryOnConflict(conflictBackoff, func() error {
		workspace, err := s.workspaces.Get(ctx, shown.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if workspace.UID != shown.UID || workspace.Spec.DeletionPolicy != shown.Spec.DeletionPolicy {
			return fmt.Errorf("workspace %q has changed since its impact was shown, and is kept; run the command again", shown.Name)
		}
		return s.workspaces.Delete(ctx, shown.Name, *metav1.NewRVDeletionPrecondition(workspace.ResourceVersion))
	}))
}

func (s *session) whatKeeps(ctx context.Context, deleted *v1alpha1.Tenant) (string, error) {
	tenant, workspaces, err := s.tenantWithWorkspaces(ctx, deleted.Name)
	switch {
	case err != nil || tenant.UID != deleted.UID:
		return "", worker.IgnoreGone(err)
	case len(workspaces) == 0:
		return fmt.Sprintf("tenant %q: %s", tenant.Name, ready(tenant.Status.CommonStatus).Message), nil
	}
	return fmt.Sprintf("%s to go, such as %q: %s", count(len(workspaces), "workspace"), workspaces[0].Name, ready(workspaces[0].Status.CommonStatus).Message), nil
}
