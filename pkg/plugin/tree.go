package plugin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// node is a tenant or a workspace in the tree.
type node struct {
	Name  string       `json:"name"`
	Roles access.Roles `json:"roles,omitempty"`
	// Ready is empty for a tenant that the caller cannot see.
	Ready      metav1.ConditionStatus `json:"ready,omitempty"`
	Reason     string                 `json:"reason,omitempty"`
	Cordon     *v1alpha1.Cordon       `json:"cordon,omitempty"`
	Expires    *metav1.Time           `json:"expires,omitempty"`
	Workspaces []node                 `json:"workspaces,omitempty"`
}

func newNode(name string, roles access.Roles, status v1alpha1.CommonStatus) node {
	condition := ready(status)
	return node{Name: name, Roles: roles, Ready: condition.Status, Reason: condition.Reason}
}

func (s *session) treeCommand() *cobra.Command {
	var format output
	cmd := &cobra.Command{
		Use:     "tree [TENANT]",
		Short:   "Show your tenants, their workspaces, your roles and what is ready",
		Example: "  kubectl tenantry tree",
		Args:    arguments(0, 1), ValidArgsFunction: completeFirst(s.completeNames("tenants")),
		RunE: s.connected(func(ctx context.Context, args []string) error {
			tree, err := s.tree(ctx, args)
			switch {
			case err != nil:
				return err
			case len(tree) == 0 && len(args) > 0:
				return fmt.Errorf("tenant %q not found", args[0])
			case format.structured():
				return encode(s.out, &format, tree)
			case len(tree) == 0:
				s.err.printf("You belong to no tenant. A platform admin or a tenant's owner can add you.")
				return nil
			}
			return s.out.table(treeRows(tree))
		}),
	}
	format.addFlag(cmd)
	return cmd
}

func (s *session) tree(ctx context.Context, only []string) ([]node, error) {
	var tenantOptions, workspaceOptions metav1.ListOptions
	for _, name := range only {
		tenantOptions, workspaceOptions = withField("metadata.name", name), withField("spec.tenant", name)
	}
	var (
		caller     access.Caller
		tenants    *v1alpha1.TenantList
		workspaces *v1alpha1.WorkspaceList
	)
	if err := together(
		func() (err error) { tenants, err = s.tenants.List(ctx, tenantOptions); return err },
		func() (err error) { workspaces, err = s.workspaces.List(ctx, workspaceOptions); return err },
		func() (err error) { caller, err = s.caller(ctx); return err },
	); err != nil {
		return nil, err
	}
	nodes, standings := map[string]node{}, map[string]access.Standing{}
	for i := range tenants.Items {
		tenant := &tenants.Items[i]
		standings[tenant.Name] = caller.In(tenant)
		parent := newNode(tenant.Name, standings[tenant.Name].Roles, tenant.Status.CommonStatus)
		parent.Cordon = tenant.Spec.Cordon
		nodes[tenant.Name] = parent
	}
	for i := range workspaces.Items {
		workspace := &workspaces.Items[i]
		parent, seen := nodes[workspace.Spec.Tenant]
		if !seen {
			parent.Name, standings[workspace.Spec.Tenant] = workspace.Spec.Tenant, caller.In(nil)
		}
		child := newNode(workspace.Name, standings[parent.Name].RolesOn(workspace), workspace.Status.CommonStatus)
		child.Expires = workspace.Spec.Expires
		parent.Workspaces = append(parent.Workspaces, child)
		nodes[parent.Name] = parent
	}
	tree := []node{}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		tree = append(tree, nodes[name])
	}
	return tree, nil
}

func treeRows(tree []node) [][]cell {
	rows := [][]cell{cells("NAME", "ROLE", "READY", "NOTE")}
	for _, tenant := range tree {
		rows = append(rows, tenant.row(cell{tenant.Name, bold}))
		for i, workspace := range tenant.Workspaces {
			branch := "├─ "
			if i == len(tenant.Workspaces)-1 {
				branch = "└─ "
			}
			rows = append(rows, workspace.row(cell{text: branch + workspace.Name}))
		}
	}
	return rows
}

func (n node) row(name cell) []cell {
	if n.Ready == "" {
		return append([]cell{name}, cells("-", "-")...)
	}
	var roles, notes []string
	for _, role := range n.Roles {
		roles = append(roles, string(role))
	}
	if len(roles) == 0 {
		roles = []string{"platform"}
	}
	readiness := cell{string(n.Ready), green}
	if n.Ready != metav1.ConditionTrue {
		readiness.colour, notes = red, []string{n.Reason}
	}
	if n.Cordon != nil {
		notes = append(notes, strings.TrimSuffix("cordoned: "+n.Cordon.Reason, ": "))
	}
	if n.Expires != nil {
		notes = append(notes, "expires "+timestamp(n.Expires))
	}
	return []cell{name, {text: strings.Join(roles, ",")}, readiness, {strings.Join(notes, "; "), yellow}}
}
