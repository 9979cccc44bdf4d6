package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/status"
)

// source is where a grant is written.
type source string

const (
	fromTenant    source = "tenant"
	fromKeystone  source = "keystone"
	fromWorkspace source = "workspace"
	fromResources source = "resources"
	fromHand      source = "hand-made"
	fromCluster   source = "cluster-wide"
)

type grant struct {
	Subject v1alpha1.Subject `json:"subject"`
	Role    string           `json:"role"`
	// Workspace is empty for a grant that holds in all of them.
	Workspace string       `json:"workspace,omitempty"`
	Source    source       `json:"source"`
	Binding   string       `json:"binding,omitempty"`
	Expires   *metav1.Time `json:"expires,omitempty"`
}

func (s *session) accessCommand() *cobra.Command {
	var (
		format      output
		only        subjectFlags
		clusterWide bool
	)
	cmd := &cobra.Command{
		Use:   "access [TENANT]",
		Short: "Show who has access to a tenant, and where each grant comes from",
		Long: `Show each grant in force in a tenant, and where it comes from: the members of the tenant or of a workspace,
Keystone, a RoleBinding in the resources of the tenant or a template, or one that was made by hand.
Kubernetes does not know who is in a group, so give a user's groups with --group.`,
		Example: `  kubectl tenantry access acme
  kubectl tenantry access acme --user bob@example.com --group acme-devs`,
		Args: arguments(0, 1), ValidArgsFunction: completeFirst(s.completeNames("tenants")),
		RunE: s.connected(func(ctx context.Context, args []string) error {
			subjects, err := only.parse()
			if err != nil {
				return err
			}
			tenant, err := s.chooseTenant(ctx, args...)
			if err != nil {
				return err
			}
			grants, err := s.grants(ctx, tenant, clusterWide)
			if err != nil {
				return err
			}
			if len(subjects) > 0 {
				grants = s.grantsTo(subjects, grants)
			}
			switch {
			case format.structured():
				return encode(s.out, &format, append([]grant{}, grants...))
			case len(grants) == 0:
				s.err.printf("No grants found in tenant %q.", tenant)
				return nil
			}
			return s.out.table(grantRows(grants))
		}),
	}
	format.addFlag(cmd)
	only.addTo(cmd, "", "whose grants to show")
	cmd.Flags().BoolVar(&clusterWide, "cluster-wide", false, "also show ClusterRoleBindings, which reach into every namespace")
	return cmd
}

func (s *session) grants(ctx context.Context, name string, clusterWide bool) ([]grant, error) {
	tenant, workspaces, err := s.tenantWithWorkspaces(ctx, name)
	if err != nil {
		return nil, err
	}
	bindings, forbidden, err := s.bindingsIn(ctx, namespacesOf(workspaces)...)
	if err != nil {
		return nil, err
	}
	if len(forbidden) > 0 {
		s.err.warn("hand-made grants are missing, since you may not list RoleBindings in: " + status.Names(forbidden))
	}
	if hidden := int(tenant.Status.Workspaces) - len(workspaces); hidden > 0 {
		s.err.warn(fmt.Sprintf("grants are missing for %s that you cannot see", count(hidden, "workspace")))
	}
	grants := memberGrants(tenant, workspaces)
	for i := range bindings {
		binding, from := &bindings[i], fromHand
		if forMembers(binding) {
			continue
		} else if managed(binding) {
			from = fromResources
		}
		grants = appendBound(grants, &binding.ObjectMeta, binding.RoleRef, binding.Subjects, from)
	}
	if clusterWide {
		list, err := s.kube.RbacV1().ClusterRoleBindings().List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for i := range list.Items {
			binding := &list.Items[i]
			grants = appendBound(grants, &binding.ObjectMeta, binding.RoleRef, binding.Subjects, fromCluster)
		}
	}
	slices.SortStableFunc(grants, func(a, b grant) int { return strings.Compare(a.Subject.String(), b.Subject.String()) })
	return grants, nil
}

func memberGrants(tenant *v1alpha1.Tenant, workspaces []v1alpha1.Workspace) []grant {
	var grants []grant
	add := func(member v1alpha1.Member, workspace string, from source) {
		grants = append(grants, grant{Subject: access.Canonical(member.Subject()), Role: string(member.Role), Workspace: workspace, Source: from, Expires: member.Expires})
	}
	declared := sets.New(tenant.Spec.Members...)
	for _, member := range access.TenantGrants(tenant) {
		if declared.Has(member) {
			declared.Delete(member)
			add(member, "", fromTenant)
		} else {
			add(member, "", fromKeystone)
		}
	}
	barred := access.Barred(tenant)
	for i := range workspaces {
		for _, member := range access.WorkspaceGrants(&workspaces[i], barred) {
			add(member, workspaces[i].Name, fromWorkspace)
		}
	}
	return grants
}

func appendBound(grants []grant, binding *metav1.ObjectMeta, role rbacv1.RoleRef, subjects []rbacv1.Subject, from source) []grant {
	for _, subject := range boundSubjects(subjects, binding.Namespace) {
		grants = append(grants, grant{Subject: subject, Role: role.Kind + "/" + role.Name, Workspace: binding.Namespace, Source: from, Binding: binding.Name})
	}
	return grants
}

// grantsTo counts the groups that every such subject is in, and names the others.
func (s *session) grantsTo(subjects []v1alpha1.Subject, grants []grant) []grant {
	wanted := sets.New(subjects...)
	groups, anyUser := []string{user.AllAuthenticated}, false
	for _, subject := range subjects {
		anyUser = anyUser || subject.Kind == v1alpha1.UserKind
		if subject.Kind == v1alpha1.ServiceAccountKind {
			groups = append(groups, serviceaccount.MakeGroupNames(subject.Namespace)...)
		}
	}
	for _, group := range groups {
		wanted.Insert(v1alpha1.Subject{Kind: v1alpha1.GroupKind, Name: group})
	}
	otherGroups := sets.New[string]()
	grants = slices.DeleteFunc(grants, func(g grant) bool {
		if !wanted.Has(g.Subject) && g.Subject.Kind == v1alpha1.GroupKind {
			otherGroups.Insert(g.Subject.Name)
		}
		return !wanted.Has(g.Subject)
	})
	if anyUser && len(otherGroups) > 0 {
		s.err.warn("the user may also be in these groups, which have access: " + status.Names(sets.List(otherGroups)))
	}
	return grants
}

func grantRows(grants []grant) [][]cell {
	rows := [][]cell{cells("SUBJECT", "ROLE", "WORKSPACE", "SOURCE", "BINDING", "EXPIRES")}
	for _, g := range grants {
		row := cells(g.Subject.String(), g.Role, g.Workspace, string(g.Source), g.Binding, timestamp(g.Expires))
		switch {
		case g.Role == string(v1alpha1.RoleCreator):
			row[2].text = "(own)"
		case g.Workspace == "":
			row[2].text = "(all)"
		case g.Source == fromHand:
			row[3].colour = yellow
		}
		rows = append(rows, row)
	}
	return rows
}
