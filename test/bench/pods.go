package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

func podQuota(pods int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(pods, resource.DecimalSI)}
}

func withPods(pods int64) func(*v1alpha1.TenantSpec) {
	return func(spec *v1alpha1.TenantSpec) {
		spec.Quotas = []v1alpha1.TenantQuota{{Name: "compute", Hard: v1alpha1.Amounts(podQuota(pods))}}
	}
}

func (c *cluster) addPod(ctx context.Context, namespace, name string) error {
	pod := &corev1.Pod{ObjectMeta: named(name), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "registry.example.com/acme/app"}}}}
	_, err := c.owner.kube.CoreV1().Pods(namespace).Create(ctx, pod, create)
	return err
}

func anyName() string { return "p" + strconv.FormatUint(rand.Uint64(), 36) }

// inTurns times each side in rotation, so that noise falls on all of them alike, and returns their medians.
func inTurns(rounds, sides int, measure func(side, round int) (time.Duration, error)) ([]time.Duration, error) {
	times := make([][]time.Duration, sides)
	for round := range rounds {
		for i := range sides {
			side := (i + round) % sides
			took, err := measure(side, round)
			if err != nil {
				return nil, err
			}
			times[side] = append(times[side], took)
		}
	}
	medians := make([]time.Duration, sides)
	for side := range medians {
		medians[side] = middle(times[side])
	}
	return medians, nil
}

// guardedPods compares creates inside the share with those in a namespace of no tenant.
func guardedPods(ctx context.Context, _ options) error {
	rules := v1alpha1.Policy{
		AllowedRegistries: &[]string{"docker.io/library", "registry.example.com/acme"}, ImagePullPolicy: v1alpha1.PullAlways,
		PriorityClasses: &v1alpha1.Classes{Allowed: &[]string{"normal"}}, RuntimeClasses: &v1alpha1.Classes{Allowed: &[]string{"sandbox"}},
	}
	rulesAndDefaults := rules
	rulesAndDefaults.NodeSelector = map[string]string{"pool": "acme"}
	sides := []struct {
		namespace, work string
		policy          v1alpha1.Policy
		target          float64
	}{
		{namespace: "plain"},
		{namespace: "standard", work: "Pod create: default guardrails and quota", target: 1.25},
		{namespace: "strict", work: "Pod create: also registry, pull policy and class rules", policy: rules, target: 1.25},
		{namespace: "pooled", work: "Pod create: also a node selector filled in by the webhook", policy: rulesAndDefaults},
	}
	return withCluster(ctx, setup{tenantry: true}, func(c *cluster) error {
		err := c.addPlainNamespace(ctx, "plain", "plain", roomyQuota)
		for _, side := range sides[1:] {
			err = errors.Join(err, c.addTenant(ctx, side.namespace, func(spec *v1alpha1.TenantSpec) { spec.Policy = side.policy }),
				c.addWorkspace(ctx, side.namespace, side.namespace))
		}
		if err := errors.Join(err, c.settle(ctx)); err != nil {
			return err
		}
		times, err := inTurns(500, len(sides), func(side, round int) (time.Duration, error) {
			return timed(func() error { return c.addPod(ctx, sides[side].namespace, "p"+strconv.Itoa(round)) })
		})
		for i := 1; i < len(times); i++ {
			printRatio(sides[i].work, times[0], times[i], sides[i].target)
		}
		return err
	})
}
