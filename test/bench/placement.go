package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// placeOnMember times new workspaces until they are usable on the host and on one member. The floor writes one cluster.
func placeOnMember(ctx context.Context, o options) error {
	return compare(ctx, o, "100 workspaces in 25 tenants, also placed on one member", 3, func(c *cluster) (took time.Duration, err error) {
		if c.server == nil {
			return timePlacing(ctx, c, func(tenant, name string) error { return c.addWorkspace(ctx, tenant, name) })
		}
		err = withCluster(ctx, setup{}, func(member *cluster) (err error) {
			if err := c.plane.RegisterMember(ctx, memberName, member.plane); err != nil {
				return err
			}
			took, err = timePlacing(ctx, c, func(_, name string) error { return c.addPlacedWorkspace(ctx, member, name) })
			return err
		})
		return took, err
	})
}

const memberName = "edge-1"

func timePlacing(ctx context.Context, c *cluster, add func(tenant, name string) error) (time.Duration, error) {
	const tenants, workspaces = 25, 100
	tenant := func(i int) string { return teamName(i % tenants) }
	for i := range tenants {
		if err := c.addTenant(ctx, tenant(i), func(spec *v1alpha1.TenantSpec) { spec.AllowedClusters = []string{memberName} }); err != nil {
			return 0, err
		}
	}
	// The first one waits for the member's registration and policies.
	if err := add(tenant(0), tenant(0)+"-first"); err != nil {
		return 0, err
	}
	return timed(func() error {
		return inParallel(workspaces, func(i int) error { return add(tenant(i), tenant(i)+"-"+strconv.Itoa(i)) })
	})
}

func (c *cluster) addPlacedWorkspace(ctx context.Context, member *cluster, name string) error {
	workspace := &v1alpha1.Workspace{ObjectMeta: named(name), Spec: v1alpha1.WorkspaceSpec{Placement: &v1alpha1.Placement{
		Clusters: []string{memberName}, Quotas: []v1alpha1.PlacementQuota{{Name: "compute", Hard: podQuota(10)}},
	}}}
	if _, err := c.owner.Workspaces().Create(ctx, workspace, create); err != nil {
		return err
	}
	for _, target := range []*cluster{c, member} {
		// Each refused try costs the member CPU, so these polls are wider apart than the floor's, whose first one succeeds.
		if err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			_, err := target.owner.kube.CoreV1().ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{})
			return err == nil, nil
		}); err != nil {
			return fmt.Errorf("waiting to use %s: %w", name, err)
		}
	}
	return nil
}
