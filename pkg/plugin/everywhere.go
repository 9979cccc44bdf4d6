package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/status"
	"github.com/tenantry/tenantry/pkg/worker"
)

// removeEverywhere takes the memberships first: while they hold, the leaver could make new bindings.
func (s *session) removeEverywhere(ctx context.Context, o *memberOptions, subjects []v1alpha1.Subject) error {
	caller, err := s.caller(ctx)
	if err != nil {
		return err
	}
	if slices.Contains(subjects, caller.Self) {
		return errors.New("you would lose access before the bindings are cleaned; have another owner run this, or leave without --everywhere")
	}
	tenant, err := s.tenants.Get(ctx, o.tenant, metav1.GetOptions{})
	if err != nil {
		return err
	}
	// Someone who sees only some of the workspaces would leave grants behind without knowing.
	if !caller.In(tenant).Roles.Has(v1alpha1.RoleOwner) {
		if err := s.require(ctx, "--everywhere is for the tenant's owners and for platform admins", overAll("patch", "tenants", o.tenant), overAll("list", "workspaces", "")); err != nil {
			return err
		}
	}
	// The server's warning about hand-made bindings would be about those that are cleaned next.
	absent, err := s.removeMembers(withWarnings(ctx, func(string) {}), o, subjects)
	if err != nil {
		return err
	}
	leaves := func(subject v1alpha1.Subject) bool { return slices.Contains(subjects, access.Canonical(subject)) }
	tenant, workspaces, err := s.tenantWithWorkspaces(ctx, o.tenant)
	if err != nil {
		return err
	}
	left, errs := fanOut(workspaces, func(workspace v1alpha1.Workspace) (bool, error) {
		return s.leaveWorkspace(ctx, o, tenant, &workspace, leaves)
	})
	for i := range workspaces {
		if left[i] {
			s.out.printf("workspace %q changed", workspaces[i].Name)
		}
	}
	swept, err := s.sweep(ctx, namespacesOf(workspaces), leaves)
	if err = errors.Join(errors.Join(errs...), err); err == nil && len(absent) == len(subjects) && !swept && !slices.Contains(left, true) {
		s.err.warn(fmt.Sprintf("nothing in tenant %q names %s", o.tenant, status.Names(names(subjects))))
	}
	return err
}

func (s *session) leaveWorkspace(ctx context.Context, o *memberOptions, tenant *v1alpha1.Tenant, workspace *v1alpha1.Workspace, leaves func(v1alpha1.Subject) bool) (bool, error) {
	leaver := func(member v1alpha1.Member) bool { return leaves(member.Subject()) }
	if !slices.ContainsFunc(access.Named(workspace), leaver) {
		return false, nil
	}
	name := workspace.Name
	err := retry.RetryOnConflict(conflictBackoff, func() (err error) {
		if workspace, err = s.workspaces.Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		patch := membersPatch{Members: slices.DeleteFunc(workspace.Spec.Members, leaver)}
		if manager := workspace.Spec.Manager; manager != nil && leaves(*manager) {
			// An update cannot leave a workspace without its manager. An owner gains nothing by the title.
			i := slices.IndexFunc(tenant.Spec.Members, func(member v1alpha1.Member) bool { return member.Role == v1alpha1.RoleOwner })
			if i < 0 {
				return errors.New("its manager can only be replaced, and the tenant has no owner to take over")
			}
			patch.Manager = new(tenant.Spec.Members[i].Subject())
		}
		workspace, err = patchMembers(ctx, s.workspaces, workspace, patch)
		return err
	})
	if err == nil {
		err = s.awaitObserved(ctx, workspace, o.timeout)
	}
	if worker.IgnoreGone(err) != nil {
		return false, fmt.Errorf("workspace %q: %w", name, err)
	}
	return err == nil, nil
}
