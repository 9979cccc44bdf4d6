package plugin

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

const barWidth = 20

// usage is one resource of one of a tenant's quotas.
type usage struct {
	Quota      string              `json:"quota"`
	Resource   corev1.ResourceName `json:"resource"`
	Used       resource.Quantity   `json:"used"`
	Hard       resource.Quantity   `json:"hard"`
	Workspaces []workspaceUsage    `json:"workspaces,omitempty"`
}

type workspaceUsage struct {
	Name     string             `json:"name"`
	Used     resource.Quantity  `json:"used"`
	Hard     *resource.Quantity `json:"hard,omitempty"`
	Reserved *resource.Quantity `json:"reserved,omitempty"`
	// Placed is what the workspace is charged for its member clusters.
	Placed *resource.Quantity `json:"placed,omitempty"`
}

func (s *session) quotaCommand() *cobra.Command {
	var format output
	cmd := &cobra.Command{
		Use:   "quota [TENANT]",
		Short: "Show how much of a tenant's quota is used, and by which workspace",
		Long: `Show how much of each of a tenant's totals is used. Under each total come the workspaces that you can see
and that use, cap or reserve some of it, the largest first. The figures are from status, which lags by a few seconds.`,
		Example: "  kubectl tenantry quota acme",
		Args:    arguments(0, 1), ValidArgsFunction: completeFirst(s.completeNames("tenants")),
		RunE: s.connected(func(ctx context.Context, args []string) error {
			name, err := s.chooseTenant(ctx, args...)
			if err != nil {
				return err
			}
			tenant, workspaces, err := s.tenantWithWorkspaces(ctx, name)
			if err != nil {
				return err
			}
			totals := usageOf(tenant, workspaces)
			switch {
			case format.structured():
				return encode(s.out, &format, totals)
			case len(totals) == 0:
				s.err.printf("Tenant %q has no quota.", name)
				return nil
			}
			return s.out.table(usageRows(totals))
		}),
	}
	format.addFlag(cmd)
	return cmd
}

func usedOf(statuses []v1alpha1.QuotaStatus, quota string, name corev1.ResourceName) resource.Quantity {
	for _, status := range statuses {
		if status.Name == quota {
			return status.Used[name]
		}
	}
	return resource.Quantity{}
}

func amountIn(amounts v1alpha1.Amounts, name corev1.ResourceName) *resource.Quantity {
	if amount, found := amounts[name]; found {
		return &amount
	}
	return nil
}

func usageOf(tenant *v1alpha1.Tenant, workspaces []v1alpha1.Workspace) []usage {
	totals := []usage{}
	for _, quota := range tenant.Spec.Quotas {
		for _, name := range slices.Sorted(maps.Keys(quota.Hard)) {
			total := usage{Quota: quota.Name, Resource: name, Hard: quota.Hard[name], Used: usedOf(tenant.Status.Quotas, quota.Name, name)}
			for i := range workspaces {
				if part := partOf(&workspaces[i], quota.Name, name); !part.Used.IsZero() || part.Hard != nil || part.Reserved != nil || part.Placed != nil {
					total.Workspaces = append(total.Workspaces, part)
				}
			}
			slices.SortStableFunc(total.Workspaces, func(a, b workspaceUsage) int { return b.Used.Cmp(a.Used) })
			totals = append(totals, total)
		}
	}
	return totals
}

func partOf(workspace *v1alpha1.Workspace, quota string, name corev1.ResourceName) workspaceUsage {
	part := workspaceUsage{Name: workspace.Name, Used: usedOf(workspace.Status.Quotas, quota, name)}
	for _, own := range workspace.Spec.Quotas {
		if own.Name == quota {
			part.Hard, part.Reserved = amountIn(own.Hard, name), amountIn(own.Reserved, name)
		}
	}
	var placed resource.Quantity
	for _, cluster := range workspace.Status.Clusters {
		for _, charge := range cluster.Quotas {
			if charge.Name == quota {
				placed.Add(charge.Hard[name])
			}
		}
	}
	if !placed.IsZero() {
		part.Placed = &placed
	}
	return part
}

func usageRows(totals []usage) [][]cell {
	rows := [][]cell{cells("QUOTA", "RESOURCE", "USED", "LIMIT", "USAGE", "NOTE")}
	for _, total := range totals {
		rows = append(rows, []cell{{text: total.Quota}, {string(total.Resource), bold}, {text: total.Used.String()}, {text: total.Hard.String()}, bar(total.Used, total.Hard)})
		for _, part := range total.Workspaces {
			limit, notes := total.Hard, []string{}
			if part.Hard != nil && part.Hard.Cmp(limit) < 0 {
				limit, notes = *part.Hard, append(notes, "capped")
			}
			if part.Reserved != nil {
				notes = append(notes, part.Reserved.String()+" reserved")
			}
			if part.Placed != nil {
				notes = append(notes, part.Placed.String()+" on member clusters")
			}
			rows = append(rows, append(cells("", "  "+part.Name, part.Used.String(), limit.String()), bar(part.Used, limit), cell{text: strings.Join(notes, ", ")}))
		}
	}
	return rows
}

func bar(used, limit resource.Quantity) cell {
	fraction := 1.0
	if limit.Sign() > 0 {
		fraction = used.AsApproximateFloat64() / limit.AsApproximateFloat64()
	}
	// Rounding down keeps a full bar for a full quota. The addend makes up for binary fractions.
	percent := math.Floor(fraction*100 + 1e-9)
	filled := int(min(max(percent, 0), 100)) * barWidth / 100
	drawn := cell{fmt.Sprintf("%s%s %3.0f%%", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), percent), green}
	switch {
	case percent >= 100:
		drawn.colour = red
	case percent >= 80:
		drawn.colour = yellow
	}
	return drawn
}
