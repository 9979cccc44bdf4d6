package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// guardedPods takes turns between namespaces of one cluster, so that noise falls on all of them alike.
func guardedPods(ctx context.Context, _ options) error {
	const rounds = 500
	hard := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("100000")}
	rules := v1alpha1.Policy{
		AllowedRegistries: &[]string{"docker.io/library", "registry.example.com/acme"}, ImagePullPolicy: corev1.PullAlways,
		PriorityClasses: &v1alpha1.Classes{Allowed: &[]string{"normal"}}, RuntimeClasses: &v1alpha1.Classes{Allowed: &[]string{"sandbox"}},
	}
	rulesAndDefaults := rules
	rulesAndDefaults.NodeSelector = map[string]string{"pool": "acme"}
	sides := []struct {
		namespace, work string
		policy          v1alpha1.Policy
		target          float64
		times           []time.Duration
	}{
		{namespace: "plain"},
		{namespace: "standard", work: "Pod create: default guardrails and quota", target: 1.25},
		{namespace: "strict", work: "Pod create: also registry, pull policy and class rules", policy: rules, target: 1.25},
		{namespace: "pooled", work: "Pod create: also a node selector filled in by the webhook", policy: rulesAndDefaults},
	}
	return withCluster(ctx, setup{tenantry: true}, func(c *cluster) error {
		addPod := func(namespace, name string) error {
			pod := &corev1.Pod{ObjectMeta: named(name), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "registry.example.com/acme/app"}}}}
			_, err := c.owner.kube.CoreV1().Pods(namespace).Create(ctx, pod, create)
			return err
		}
		if err := c.addPlainNamespace(ctx, sides[0].namespace, hard); err != nil {
			return err
		}
		for _, side := range sides[1:] {
			if err := c.addTenant(ctx, side.namespace, func(spec *v1alpha1.TenantSpec) {
				spec.Policy, spec.Quotas = side.policy, []v1alpha1.TenantQuota{{Name: "pods", Hard: hard}}
			}); err != nil {
				return err
			}
			if err := c.addWorkspace(ctx, side.namespace, side.namespace); err != nil {
				return err
			}
		}
		for round := range rounds {
			for i := range sides {
				side := &sides[(i+round)%len(sides)]
				took, err := timed(func() error { return addPod(side.namespace, "pod-"+strconv.Itoa(round)) })
				if err != nil {
					return err
				}
				side.times = append(side.times, took)
			}
		}
		for _, side := range sides[1:] {
			printRatio(side.work, middle(sides[0].times), middle(side.times), side.target)
		}
		return nil
	})
}

// addPlainNamespace makes a namespace of no tenant, with a quota that is in force.
func (c *cluster) addPlainNamespace(ctx context.Context, name string, hard corev1.ResourceList) error {
	if err := writeByHand(ctx, c.admin.kube, name, name); err != nil {
		return err
	}
	quotas := c.admin.kube.CoreV1().ResourceQuotas(name)
	if _, err := quotas.Create(ctx, &corev1.ResourceQuota{ObjectMeta: named("pods"), Spec: corev1.ResourceQuotaSpec{Hard: hard}}, create); err != nil {
		return err
	}
	return until(ctx, func() error {
		quota, err := quotas.Get(ctx, "pods", metav1.GetOptions{})
		if err == nil && len(quota.Status.Used) == 0 {
			return errors.New("the quota has not been counted yet")
		}
		return err
	})
}
