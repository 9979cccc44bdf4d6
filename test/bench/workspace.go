package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/quota"
)

// roomyQuota is more pods than any row makes.
const roomyQuota = 100_000

var create = metav1.CreateOptions{}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func limitRange(cpu string) *corev1.LimitRange {
	return &corev1.LimitRange{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "LimitRange"}, ObjectMeta: named("limits"),
		Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{
			Type: corev1.LimitTypeContainer, Default: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)},
		}}},
	}
}

// addTenant does nothing on the floor, which has no such thing.
func (c *cluster) addTenant(ctx context.Context, name string, changes ...func(*v1alpha1.TenantSpec)) error {
	if c.server == nil {
		return nil
	}
	tenant := &v1alpha1.Tenant{ObjectMeta: named(name), Spec: v1alpha1.TenantSpec{
		Members:         []v1alpha1.Member{{Kind: v1alpha1.UserKind, Name: ownerName, Role: v1alpha1.RoleOwner}},
		AllowedClusters: []string{memberName},
		MaxWorkspaces:   new(int32(100000)),
		Contents:        v1alpha1.Contents{Resources: []runtime.RawExtension{{Object: limitRange("500m")}}},
	}}
	withPods(roomyQuota)(&tenant.Spec)
	for _, change := range changes {
		change(&tenant.Spec)
	}
	_, err := c.admin.Tenants().Create(ctx, tenant, create)
	return err
}

// addWorkspace returns once the owner can use the namespace.
func (c *cluster) addWorkspace(ctx context.Context, tenant, name string) error {
	if c.server == nil {
		return c.addPlainNamespace(ctx, tenant, name, roomyQuota)
	}
	if _, err := c.owner.Workspaces().Create(ctx, &v1alpha1.Workspace{ObjectMeta: named(name)}, create); err != nil {
		return err
	}
	return c.awaitAccess(ctx, name)
}

// addPlainNamespace returns once the owner can use a namespace of no tenant.
func (c *cluster) addPlainNamespace(ctx context.Context, team, name string, pods int64) error {
	if err := writeByHand(ctx, c.admin.kube, team, name, pods); err != nil {
		return err
	}
	return c.awaitAccess(ctx, name)
}

func (c *cluster) awaitAccess(ctx context.Context, name string) error {
	return until(ctx, func() error {
		_, err := c.owner.kube.CoreV1().ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

// writeByHand is the floor: a namespace with what a workspace has, guards first.
func writeByHand(ctx context.Context, kube kubernetes.Interface, tenant, name string, pods int64) error {
	core := kube.CoreV1()
	sameTenant := map[string]string{"tenant": tenant}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"tenant": tenant, "pod-security.kubernetes.io/enforce": "baseline"}}}
	if _, err := core.Namespaces().Create(ctx, namespace, create); err != nil {
		return err
	}
	if _, err := core.ServiceAccounts(name).Create(ctx, &corev1.ServiceAccount{ObjectMeta: named("default")}, create); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	if _, err := core.LimitRanges(name).Create(ctx, limitRange("500m"), create); err != nil {
		return err
	}
	if _, err := kube.NetworkingV1().NetworkPolicies(name).Create(ctx, &networkingv1.NetworkPolicy{
		ObjectMeta: named("isolation"),
		Spec: networkingv1.NetworkPolicySpec{Ingress: []networkingv1.NetworkPolicyIngressRule{{
			From: []networkingv1.NetworkPolicyPeer{{NamespaceSelector: &metav1.LabelSelector{MatchLabels: sameTenant}}},
		}}},
	}, create); err != nil {
		return err
	}
	limit, err := core.ResourceQuotas(name).Create(ctx, &corev1.ResourceQuota{ObjectMeta: named(quota.ObjectName), Spec: corev1.ResourceQuotaSpec{Hard: podQuota(pods)}}, create)
	if err != nil {
		return err
	}
	// A conflict means that the quota controller put it into force first.
	limit.Status = corev1.ResourceQuotaStatus{Hard: limit.Spec.Hard, Used: podQuota(0)}
	if _, err := core.ResourceQuotas(name).UpdateStatus(ctx, limit, metav1.UpdateOptions{}); err != nil && !apierrors.IsConflict(err) {
		return err
	}
	_, err = kube.RbacV1().RoleBindings(name).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: named("admin"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: ownerName}},
	}, create)
	return err
}
