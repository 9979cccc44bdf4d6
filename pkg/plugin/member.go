package plugin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apiequality "k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/status"
	"github.com/tenantry/tenantry/pkg/worker"
)

// conflictBackoff outlasts a rollout, during which status is written often.
var conflictBackoff = wait.Backoff{Steps: 12, Duration: 5 * time.Millisecond, Factor: 1.5, Jitter: 1}

type memberOptions struct {
	subjectFlags
	tenant, workspace, role string
	timeout                 time.Duration
	// changed is the tenant or workspace with its new members.
	changed object
}

func (s *session) memberCommand(o *memberOptions, roleUsage string, run func(context.Context, []v1alpha1.Subject) error) *cobra.Command {
	cmd := s.acting(&cobra.Command{
		Args: arguments(1, -1), ValidArgsFunction: completeFirst(s.completeNames("tenants")),
	}, func(ctx context.Context, args []string) (object, error) {
		subjects, err := o.parseSome(args[1:]...)
		if err != nil {
			return nil, err
		}
		o.tenant = args[0]
		err = run(ctx, subjects)
		return o.changed, err
	})
	o.addTo(cmd, "", "whose membership to change")
	timeoutFlag(cmd, &o.timeout)
	cmd.Flags().StringVar(&o.workspace, "workspace", "", "change the members of this workspace, not the tenant's")
	cmd.Flags().StringVar(&o.role, "role", "", roleUsage)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("workspace", s.completeNames("workspaces")))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("role", cobra.FixedCompletions([]string{"owner", "creator", "admin", "edit", "view"}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func (o *memberOptions) place() string {
	if o.workspace != "" {
		return fmt.Sprintf("workspace %q", o.workspace)
	}
	return fmt.Sprintf("tenant %q", o.tenant)
}

func (s *session) memberAddCommand() *cobra.Command {
	var (
		o       memberOptions
		expires string
	)
	cmd := s.memberCommand(&o, "owner, creator, admin, edit, view or a template's role", func(ctx context.Context, subjects []v1alpha1.Subject) error {
		until, err := parseExpiry(expires, time.Now())
		if err != nil {
			return err
		}
		role := v1alpha1.Role(o.role)
		if err := s.changeMembers(ctx, &o, func(members []v1alpha1.Member) []v1alpha1.Member {
			for _, subject := range subjects {
				i := slices.IndexFunc(members, func(m v1alpha1.Member) bool { return access.Canonical(m.Subject()) == subject && m.Role == role })
				if i < 0 {
					i, members = len(members), append(members, subject.As(role))
				}
				members[i].Expires = until
			}
			return members
		}); err != nil {
			return err
		}
		for _, subject := range subjects {
			s.out.printf("%s has the role %s in %s", subject, role, o.place())
		}
		return nil
	})
	cmd.Use, cmd.Short = "add TENANT [USER...] --role ROLE", "Give a role in a tenant or in one of its workspaces"
	cmd.Long = "Give a role, and wait until it is in force. Other roles of the same subject stay. Adding a role again replaces its expiry."
	cmd.Example = `  kubectl tenantry member add acme bob@example.com --role edit
  kubectl tenantry member add acme --group qa --role view --workspace acme-web --expires 30d`
	cmd.Flags().StringVar(&expires, "expires", "", "end the role after a span such as 8h or 30d, or at an RFC 3339 time")
	cobra.CheckErr(cmd.MarkFlagRequired("role"))
	return cmd
}

func (s *session) memberRemoveCommand() *cobra.Command {
	var (
		o          memberOptions
		everywhere bool
	)
	cmd := s.memberCommand(&o, "take only this role", func(ctx context.Context, subjects []v1alpha1.Subject) error {
		if everywhere {
			return s.removeEverywhere(ctx, &o, subjects)
		}
		absent, err := s.removeMembers(ctx, &o, subjects)
		if err == nil && len(absent) > 0 {
			err = fmt.Errorf("%s has no such member: %s; see: kubectl tenantry access %s", o.place(), status.Names(names(absent)), o.tenant)
		}
		return err
	})
	cmd.Use, cmd.Short = "remove TENANT [USER...]", "Take roles away"
	cmd.Long = `Take roles away. Whoever loses the last role in a tenant also leaves the members of its workspaces.
RoleBindings that were made by hand stay, unless you give --everywhere. That also finds subjects that only a
workspace names, and fails if any grant is left. Access through a group is not touched.`
	cmd.Example = `  kubectl tenantry member remove acme bob@example.com --everywhere
  kubectl tenantry member remove acme --group qa --workspace acme-web`
	cmd.Flags().BoolVar(&everywhere, "everywhere", false, "also remove from every workspace and hand-made RoleBinding of the tenant")
	cmd.MarkFlagsMutuallyExclusive("everywhere", "role")
	cmd.MarkFlagsMutuallyExclusive("everywhere", "workspace")
	return cmd
}

// removeMembers returns the subjects that had no role to lose.
func (s *session) removeMembers(ctx context.Context, o *memberOptions, subjects []v1alpha1.Subject) (absent []v1alpha1.Subject, err error) {
	if err = s.changeMembers(ctx, o, func(members []v1alpha1.Member) []v1alpha1.Member {
		absent = slices.Clone(subjects)
		return slices.DeleteFunc(members, func(member v1alpha1.Member) bool {
			subject := access.Canonical(member.Subject())
			goes := slices.Contains(subjects, subject) && (o.role == "" || o.role == string(member.Role))
			absent = slices.DeleteFunc(absent, func(other v1alpha1.Subject) bool { return goes && other == subject })
			return goes
		})
	}); err != nil {
		return nil, err
	}
	for _, subject := range subjects {
		switch {
		case slices.Contains(absent, subject):
		case o.role == "":
			s.out.printf("%s removed from %s", subject, o.place())
		default:
			s.out.printf("%s no longer has the role %s in %s", subject, o.role, o.place())
		}
	}
	return absent, nil
}

type membersPatch struct {
	Members []v1alpha1.Member `json:"members"`
	Manager *v1alpha1.Subject `json:"manager,omitempty"`
}

func patchMembers[T metav1.Object](ctx context.Context, client patcher[T], obj T, patch membersPatch) (T, error) {
	return mergePatch(ctx, client, obj.GetName(), specPatch[membersPatch]{Metadata: metav1.ObjectMeta{ResourceVersion: obj.GetResourceVersion()}, Spec: patch})
}

// changeMembers returns once the change is in force, or the caller can no longer tell because it has removed itself.
func (s *session) changeMembers(ctx context.Context, o *memberOptions, change func([]v1alpha1.Member) []v1alpha1.Member) error {
	var settled func() error
	err := retry.RetryOnConflict(conflictBackoff, func() error {
		if o.workspace == "" {
			tenant, err := s.tenants.Get(ctx, o.tenant, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if members := change(slices.Clone(tenant.Spec.Members)); !apiequality.Semantic.DeepEqual(members, tenant.Spec.Members) {
				tenant, err = patchMembers(ctx, s.tenants, tenant, membersPatch{Members: members})
			}
			o.changed, settled = tenant, func() error { return s.awaitRollout(ctx, tenant, o.timeout) }
			return err
		}
		workspace, err := s.workspaces.Get(ctx, o.workspace, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if workspace.Spec.Tenant != o.tenant {
			return fmt.Errorf("workspace %q belongs to tenant %q, not %q", workspace.Name, workspace.Spec.Tenant, o.tenant)
		}
		if members := change(slices.Clone(workspace.Spec.Members)); !apiequality.Semantic.DeepEqual(members, workspace.Spec.Members) {
			workspace, err = patchMembers(ctx, s.workspaces, workspace, membersPatch{Members: members})
		}
		o.changed, settled = workspace, func() error { return s.awaitObserved(ctx, workspace, o.timeout) }
		return err
	})
	if err != nil {
		return err
	}
	return worker.IgnoreGone(settled())
}
