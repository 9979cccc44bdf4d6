package plugin

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/status"
)

type adoptOptions struct {
	confirmFlags
	tenant string
	owners choice
}

func (s *session) adoptCommand() *cobra.Command {
	var o adoptOptions
	cmd := &cobra.Command{
		Use:   "adopt NAMESPACE --tenant TENANT",
		Short: "Make an existing namespace a workspace",
		Long: `Show what a tenant's rules mean for an existing namespace, ask, and make it a workspace. This is for platform admins
who may read the namespace. Nothing in the namespace is deleted, and the workspace's deletionPolicy is Retain.`,
		Example: `  kubectl tenantry adopt legacy-shop --tenant acme --dry-run
  kubectl tenantry adopt legacy-shop --tenant acme --owner-references remove`,
		Args: arguments(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: s.connected(func(ctx context.Context, args []string) error { return s.adopt(ctx, args[0], &o) }),
	}
	o.addTo(cmd)
	s.tenantFlag(cmd, &o.tenant, "tenant", "the tenant that gets the namespace")
	o.owners.addTo(cmd, "owner-references", "", "what to do if the namespace has owners, whose deletion would delete it", "remove", "keep")
	cobra.CheckErr(cmd.MarkFlagRequired("tenant"))
	return cmd
}

func (s *session) adopt(ctx context.Context, name string, o *adoptOptions) error {
	if err := s.require(ctx, "adopt is for platform admins", overAll("create", "workspaces", "")); err != nil {
		return err
	}
	namespace, err := s.kube.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	existing, err := s.workspaces.Get(ctx, name, metav1.GetOptions{})
	exists := err == nil
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return err
	case exists && existing.Spec.Tenant != o.tenant:
		return fmt.Errorf("%q is a workspace of tenant %q; use: kubectl tenantry move %[1]s --to %[3]s", name, existing.Spec.Tenant, o.tenant)
	case exists && existing.DeletionTimestamp != nil:
		return fmt.Errorf("workspace %q is being deleted; wait until it is gone", name)
	case namespace.Annotations[moveAnnotation] != "":
		return fmt.Errorf("a move of %q is unfinished; use: kubectl tenantry move %[1]s --to %s", name, o.tenant)
	}
	a, err := s.newArrival(ctx, namespace, o.tenant)
	if err != nil {
		return err
	}
	workspace := &v1alpha1.Workspace{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.WorkspaceSpec{Tenant: o.tenant, Adopt: true, DeletionPolicy: v1alpha1.DeletionRetain}}
	held := exists && namespace.Annotations[v1alpha1.WorkspaceUIDAnnotation] == string(existing.UID)
	if held {
		a.addf(informs, "tenant", "the namespace is a workspace of tenant %q already", o.tenant)
	} else if err := together(
		func() error { return a.assess(ctx, workspace) },
		func() error { return a.handMade(ctx, "stays, and gives", func(v1alpha1.Subject) bool { return true }) },
	); err != nil {
		return err
	}
	if former := namespace.Labels[v1alpha1.TenantLabel]; former != "" && former != o.tenant {
		a.addf(warns, "tenant", "the namespace belonged to tenant %q, and may hold its data and Secrets", former)
	}
	a.owners(o.owners.value)
	if goAhead, err := s.confirm(ctx, &o.confirmFlags, fmt.Sprintf("adopt namespace %q into tenant %q", name, o.tenant), &a.impact); !goAhead {
		return err
	}

	if o.owners.value == "remove" && len(namespace.OwnerReferences) > 0 {
		if err := s.removeOwners(ctx, namespace); err != nil {
			return err
		}
	}
	switch {
	case held:
		workspace = existing
	case exists:
		workspace, err = mergePatch(ctx, s.workspaces, name, specPatch[v1alpha1.WorkspaceSpec]{Metadata: metav1.ObjectMeta{UID: existing.UID}, Spec: workspace.Spec})
	default:
		workspace, err = s.workspaces.Create(ctx, workspace, metav1.CreateOptions{FieldManager: fieldManager})
	}
	if err == nil {
		_, err = s.awaitReady(ctx, workspace, o.timeout)
	}
	if err == nil {
		s.out.printf("namespace %q adopted by tenant %q", name, o.tenant)
	}
	return err
}

func ownerNames(obj metav1.Object) string {
	var owners []string
	for _, owner := range obj.GetOwnerReferences() {
		owners = append(owners, fmt.Sprintf("%s %q (%s)", owner.Kind, owner.Name, owner.APIVersion))
	}
	return status.Names(owners)
}

func (a *arrival) owners(decision string) {
	const topic = "owners"
	switch owners := ownerNames(a.namespace); {
	case owners == "":
	case decision == "remove":
		a.addf(warns, topic, "the namespace loses its ownerReferences to %s; stop whatever set them, or it may still delete the namespace", owners)
	case decision == "keep":
		a.addf(warns, topic, "the cluster will delete the namespace, with its data, once %s is gone", owners)
	default:
		a.addf(blocks, topic, "the cluster will delete the namespace, with its data, once %s is gone; give --owner-references remove or keep", owners)
	}
}

func (s *session) removeOwners(ctx context.Context, namespace *corev1.Namespace) error {
	patch := map[string]map[string]*string{"metadata": {"uid": new(string(namespace.UID)), "ownerReferences": nil}}
	patched, err := mergePatch(ctx, s.kube.CoreV1().Namespaces(), namespace.Name, patch)
	switch {
	case err != nil:
		return fmt.Errorf("removing the ownerReferences of namespace %q: %w", namespace.Name, err)
	case len(patched.OwnerReferences) > 0:
		return fmt.Errorf("a webhook put the ownerReference to %s back, so nothing was adopted; remove that webhook first", ownerNames(patched))
	}
	s.out.printf("ownerReferences of namespace %q removed", namespace.Name)
	return nil
}
