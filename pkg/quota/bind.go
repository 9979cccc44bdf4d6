package quota

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/render"
	"github.com/tenantry/tenantry/pkg/status"
)

// presentFromTheStart are the resources that even a new namespace uses.
var presentFromTheStart = []corev1.ResourceName{
	"configmaps", "count/configmaps", "resourcequotas", "count/resourcequotas",
	"count/serviceaccounts", "count/limitranges", "count/networkpolicies.networking.k8s.io",
}

// Bind returns the plan's ResourceQuotas whose names have the prefix, once the cluster enforces them.
func Bind(ctx context.Context, target provision.Target, prefix string) (quotas []*corev1.ResourceQuota, err error) {
	for _, obj := range target.Plan.Objects {
		if obj.GroupVersionKind() == render.QuotaKind && strings.HasPrefix(obj.GetName(), prefix) {
			quota, err := bind(ctx, target, obj.GetName())
			if err != nil {
				return nil, err
			}
			quotas = append(quotas, quota)
		}
	}
	return quotas, nil
}

// binds reports whether the status has caught up with the spec. Until then kube-apiserver enforces the old one, or none.
func binds(quota *corev1.ResourceQuota) bool {
	for name, wanted := range quota.Spec.Hard {
		enforced, found := quota.Status.Hard[name]
		if order := enforced.Cmp(wanted); name != noSuchResource && (!found || order > 0 || order < 0 && !narrowed(quota)) {
			return false
		}
	}
	return true
}

// bind writes the status itself in an empty namespace, which need not wait for the rate-limited quota controller.
func bind(ctx context.Context, target provision.Target, name string) (quota *corev1.ResourceQuota, err error) {
	empty := target.Created
	err = wait.PollUntilContextTimeout(ctx, countPoll, gateTimeout, true, func(ctx context.Context) (bool, error) {
		live, err := target.Cluster.Live(ctx, render.QuotaKind, target.Plan.Name, name)
		if quota, _ = live.(*corev1.ResourceQuota); quota == nil || binds(quota) {
			return quota != nil, err
		}
		used := corev1.ResourceList{}
		for name := range quota.Spec.Hard {
			used[name], empty = resource.Quantity{}, empty && !slices.Contains(presentFromTheStart, name)
		}
		if !empty {
			return false, nil
		}
		counted := *quota
		counted.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: used}
		quota, err = target.Cluster.Client.CoreV1().ResourceQuotas(counted.Namespace).UpdateStatus(ctx, &counted, metav1.UpdateOptions{FieldManager: fieldManager})
		if apierrors.IsConflict(err) {
			empty = false
			return false, nil
		}
		return true, err
	})
	if wait.Interrupted(err) {
		err = status.Problemf(ReasonNotInForce, "waiting for the cluster's quota controller to count ResourceQuota %q", name)
	}
	return quota, err
}
