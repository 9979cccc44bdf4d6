package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// withPlugin times an owner's kubectl tenantry against one call of plain kubectl that reads the same objects.
// That call is an admin's where it takes -A: an owner would need one for each workspace.
func withPlugin(ctx context.Context, _ options) error {
	return withCluster(ctx, setup{tenantry: true}, func(c *cluster) error {
		if err := c.addTenant(ctx, "acme", func(spec *v1alpha1.TenantSpec) {
			spec.Quotas = []v1alpha1.TenantQuota{{Name: "compute", Hard: v1alpha1.Amounts{corev1.ResourcePods: resource.MustParse("1000")}}}
		}); err != nil {
			return err
		}
		run := func(who *client, line string) (time.Duration, error) {
			return median(12, func(int) error { return c.kubectl(ctx, who, "", strings.Fields(line)...) })
		}
		made := 0
		for _, size := range []int{4, 100} {
			err := inParallel(size-made, func(i int) error { return c.addWorkspace(ctx, "acme", fmt.Sprint("acme-", made+i)) })
			if err := errors.Join(err, c.settle(ctx)); err != nil {
				return err
			}
			made = size
			for _, pair := range []struct {
				plugin, plain string
				plainAs       *client
			}{
				{"tree", "get tenants,workspaces", c.owner},
				{"quota", "get tenants,workspaces", c.owner},
				{"get limits", "get limits -A", c.admin},
				{"access", "get rolebindings -A", c.admin},
			} {
				floor, floorErr := run(pair.plainAs, pair.plain)
				took, err := run(c.owner, "tenantry "+pair.plugin)
				if err := errors.Join(floorErr, err); err != nil {
					return err
				}
				printRatio(fmt.Sprintf("kubectl tenantry %s, %d workspaces, against %s", pair.plugin, size, pair.plain), floor, took, 0)
			}
		}
		return nil
	})
}
