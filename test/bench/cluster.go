package main

import (
	"context"
	"errors"
	"os"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tenantry/tenantry/internal/localcluster"
	tenancyclient "github.com/tenantry/tenantry/pkg/generated/clientset/versioned/typed/tenancy/v1alpha1"
)

const ownerName = "owner@example.com"

// client is one user's unthrottled clients.
type client struct {
	config *rest.Config
	kube   kubernetes.Interface
	tenancyclient.TenancyV1alpha1Interface
}

func newClient(config *rest.Config) (*client, error) {
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	tenancy, err := tenancyclient.NewForConfig(config)
	return &client{config: config, kube: kube, TenancyV1alpha1Interface: tenancy}, err
}

// cluster is a fresh control plane. server is nil on the floor's.
type cluster struct {
	plane        *localcluster.ControlPlane
	server       *localcluster.Tenantry
	admin, owner *client
}

// setup says what a cluster runs.
type setup struct {
	localcluster.Options
	tenantry      bool
	tenantryFlags []string
}

func withCluster(ctx context.Context, s setup, use func(*cluster) error) (err error) {
	if s.Dir, err = os.MkdirTemp("", "tenantry-bench"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.Dir)) }()
	c := &cluster{}
	if c.plane, err = localcluster.StartControlPlane(ctx, s.Options); err != nil {
		return err
	}
	defer c.plane.Close()
	if s.tenantry {
		if c.server, err = c.plane.StartTenantry(ctx, s.tenantryFlags...); err != nil {
			return err
		}
		defer c.server.Kill()
	}
	if c.admin, err = newClient(c.plane.AdminConfig()); err != nil {
		return err
	}
	if c.owner, err = c.user(ownerName); err != nil {
		return err
	}
	return use(c)
}

func (c *cluster) user(name string, groups ...string) (*client, error) {
	config, err := c.plane.UserConfig(name, groups...)
	if err != nil {
		return nil, err
	}
	return newClient(config)
}

// compare measures the same thing on fresh clusters, the floor's and Tenantry's in turn, and prints the ratio of the medians.
func compare(ctx context.Context, o options, work string, target float64, measure func(*cluster) (time.Duration, error)) error {
	var times [2][]time.Duration
	for i := range 2 * max(o.runs, 1) {
		if err := withCluster(ctx, setup{tenantry: i%2 == 1}, func(c *cluster) error {
			took, err := measure(c)
			times[i%2] = append(times[i%2], took)
			return err
		}); err != nil {
			return err
		}
	}
	printRatio(work, middle(times[0]), middle(times[1]), target)
	return nil
}
