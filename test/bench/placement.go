package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	tenancyac "github.com/tenantry/tenantry/pkg/generated/applyconfiguration/tenancy/v1alpha1"
)

const memberName = "edge-1"

// placeOnMember times workspaces until they are usable on one member: existing ones, and new ones, which also have
// the host to wait for. The floor writes 100 namespaces to one cluster.
func placeOnMember(ctx context.Context, o options) error {
	return errors.Join(
		compare(ctx, o, "Place 100 workspaces on one member", 3, timePlacing(ctx, true)),
		compare(ctx, o, "Create 100 workspaces on the host and on one member", 0, timePlacing(ctx, false)))
}

func timePlacing(ctx context.Context, existing bool) func(*cluster) (time.Duration, error) {
	const tenants = 25
	return func(c *cluster) (took time.Duration, err error) {
		if err := c.warmUp(ctx); err != nil {
			return 0, err
		}
		if c.server == nil {
			return timed(func() error { return c.fillTeams(ctx, 0, tenants) })
		}
		err = withCluster(ctx, setup{}, func(member *cluster) error {
			err := errors.Join(c.plane.RegisterMember(ctx, memberName, member.plane), c.addEmptyTeams(ctx, 0, tenants))
			if existing {
				err = errors.Join(err, c.fillTeams(ctx, 0, tenants))
			}
			// The first one waits for the member's registration and policies.
			if err := errors.Join(err, c.place(ctx, member, "warm-0"), c.awaitWrites(ctx)); err != nil {
				return err
			}
			took, err = timed(func() error {
				return inParallel(4*tenants, func(i int) error { return c.place(ctx, member, teamName(i%tenants)+"-"+strconv.Itoa(i/tenants)) })
			})
			return err
		})
		return took, err
	}
}

// place creates the workspace if need be, and returns once its owner can use it on the member.
func (c *cluster) place(ctx context.Context, member *cluster, name string) error {
	placement := tenancyac.Placement().WithClusters(memberName).WithQuotas(tenancyac.PlacementQuota().WithName("compute").WithHard(v1alpha1.Amounts(podQuota(10))))
	workspace := tenancyac.Workspace(name).WithSpec(tenancyac.WorkspaceSpec().WithPlacement(placement))
	if _, err := c.owner.Workspaces().Apply(ctx, workspace, metav1.ApplyOptions{FieldManager: "bench"}); err != nil {
		return err
	}
	// Trying until access works would cost the member more CPU than the placing does.
	bindings, err := member.admin.kube.RbacV1().RoleBindings(name).Watch(ctx, metav1.ListOptions{ResourceVersion: "0", TimeoutSeconds: new(int64(60))})
	if err != nil {
		return err
	}
	defer bindings.Stop()
	<-bindings.ResultChan()
	return member.awaitAccess(ctx, name)
}
