package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// shapes times unusual tenants, users and templates against the plain case, on one cluster.
func shapes(ctx context.Context, _ options) error {
	return withCluster(ctx, setup{tenantry: true}, func(c *cluster) error {
		p, err := c.newProbe(ctx, "plain")
		if err != nil {
			return err
		}
		made := 0
		creates := func(tenant string) (time.Duration, error) {
			return median(20, func(int) error {
				made++
				return c.addWorkspace(ctx, tenant, tenant+"-"+strconv.Itoa(made))
			})
		}
		list, listErr := median(200, func(int) error { return p.list(ctx) })
		addErr := c.addTenant(ctx, "usual")
		create, createErr := creates("usual")
		if err := errors.Join(listErr, addErr, createErr); err != nil {
			return err
		}
		for _, shape := range []struct {
			work    string
			plain   time.Duration
			prepare func() error
			measure func() (time.Duration, error)
		}{
			{"Create in a tenant of 1000 members, against one member", create,
				func() error { return c.addTenant(ctx, "crowd", withMembers(1000)) },
				func() (time.Duration, error) { return creates("crowd") }},
			{"Create with a template of 50 objects, against none", create,
				func() error { return c.addTemplatedTenant(ctx, "rich", 50) },
				func() (time.Duration, error) { return creates("rich") }},
			{"List 4 workspaces with 200 groups, against none", list,
				func() (err error) { p.member, err = c.user("plain@example.com", numbered("group", 200)...); return err },
				func() (time.Duration, error) { return median(200, func(int) error { return p.list(ctx) }) }},
			{"List 4 workspaces as a member of 500 tenants, against one", list,
				func() (err error) {
					p.member, err = c.user("plain@example.com")
					return errors.Join(err, inParallel(499, func(i int) error {
						return c.addTenant(ctx, teamName(i), func(spec *v1alpha1.TenantSpec) { spec.Members[0].Name = "plain@example.com" })
					}))
				},
				func() (time.Duration, error) { return median(200, func(int) error { return p.list(ctx) }) }},
			{"Create with 1000 open watches, against none", create,
				func() error { return c.openWatches(ctx, 1000) },
				func() (time.Duration, error) { return creates("usual") }},
		} {
			if err := errors.Join(shape.prepare(), c.settle(ctx)); err != nil {
				return err
			}
			took, err := shape.measure()
			if err != nil {
				return err
			}
			printRatio(shape.work, shape.plain, took, 0)
		}
		return nil
	})
}

func numbered(prefix string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = prefix + strconv.Itoa(i)
	}
	return names
}

func withMembers(count int) func(*v1alpha1.TenantSpec) {
	return func(spec *v1alpha1.TenantSpec) {
		for _, name := range numbered("member", count-1) {
			spec.Members = append(spec.Members, v1alpha1.Member{Kind: v1alpha1.UserKind, Name: name + "@example.com", Role: v1alpha1.RoleEdit})
		}
	}
}

func (c *cluster) addTemplatedTenant(ctx context.Context, name string, objects int) error {
	template := &v1alpha1.WorkspaceTemplate{ObjectMeta: named(name)}
	for _, object := range numbered("settings", objects) {
		template.Spec.Resources = append(template.Spec.Resources, runtime.RawExtension{Object: &corev1.ConfigMap{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: named(object), Data: map[string]string{"for": "${workspace}"},
		}})
	}
	_, err := c.admin.WorkspaceTemplates().Create(ctx, template, create)
	return errors.Join(err, c.addTenant(ctx, name, func(spec *v1alpha1.TenantSpec) {
		spec.Templates = &v1alpha1.TenantTemplates{Required: []string{name}}
	}))
}

// openWatches opens watches for 20 users who see none of the workspaces. They end with the cluster.
func (c *cluster) openWatches(ctx context.Context, count int) error {
	for _, name := range numbered("watcher", 20) {
		who, err := c.user(name)
		for i := 0; i < count/20 && err == nil; i++ {
			_, err = who.Workspaces().Watch(ctx, metav1.ListOptions{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// withKubectl times stock kubectl on a workspace against the same command on a namespace.
func withKubectl(ctx context.Context, _ options) error {
	return withCluster(ctx, setup{tenantry: true}, func(c *cluster) error {
		p, err := c.newProbe(ctx, "acme")
		if err != nil {
			return err
		}
		apply := func(who *client, kind, prefix string) func(int) error {
			return func(i int) error {
				return c.kubectl(ctx, who, fmt.Sprintf("{%s, metadata: {name: %s%d}}", kind, prefix, i), "apply", "-f", "-")
			}
		}
		for _, pair := range []struct {
			work         string
			floor, tried func(int) error
		}{
			{"kubectl get workspaces, against get namespace NAME",
				func(int) error { return c.kubectl(ctx, p.member, "", "get", "namespace", "acme-0") },
				func(int) error { return c.kubectl(ctx, p.member, "", "get", "workspaces") }},
			{"kubectl apply of a Workspace, against a bare Namespace",
				apply(c.admin, "apiVersion: v1, kind: Namespace", "bare"),
				apply(c.owner, "apiVersion: tenancy.tenantry.dev/v1alpha1, kind: Workspace", "acme-new")},
		} {
			floor, floorErr := median(12, pair.floor)
			took, err := median(12, pair.tried)
			if err := errors.Join(floorErr, err); err != nil {
				return err
			}
			printRatio(pair.work, floor, took, 0)
		}
		return nil
	})
}
