package quota

import (
	"context"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/tenantry/tenantry/pkg/ledger"
	"github.com/tenantry/tenantry/pkg/worker"
)

// narrowFor outlasts kube-apiserver's remaining attempts at a charge.
const narrowFor = 300 * time.Millisecond

// batched reports whether a charge is for several objects.
func batched(requested ledger.Amounts) bool {
	for name, amount := range requested {
		switch name {
		case corev1.ResourcePods, corev1.ResourceServices, corev1.ResourceSecrets, corev1.ResourceConfigMaps, corev1.ResourceReplicationControllers:
		default:
			if !strings.HasPrefix(string(name), "count/") && !strings.HasSuffix(string(name), string(corev1.ResourcePersistentVolumeClaims)) {
				continue
			}
		}
		if amount.CmpInt64(1) > 0 {
			return true
		}
	}
	return false
}

// narrow lets part of a batch in. kube-apiserver charges a namespace's waiting creates in one update, and a webhook
// can only refuse them all. With status.hard lowered to what is left, its next attempt holds just those that fit.
func (s *Service) narrow(ctx context.Context, view ledger.View, requested ledger.Amounts, shortage *ledger.Shortage) {
	if !batched(requested) || shortage.Limit.Cmp(view.Used[shortage.Resource]) <= 0 {
		return
	}
	_, err := s.patch(ctx, view.Key, quotaPatch{
		Metadata: patchMetadata{ResourceVersion: strconv.FormatInt(view.Version, 10), Annotations: map[string]*string{narrowedAnnotation: new("true")}},
		Status:   corev1.ResourceQuotaStatus{Hard: ledger.Amounts{shortage.Resource: shortage.Limit}},
	})
	if err != nil {
		klog.V(2).InfoS("Cannot narrow a quota, so a batch is refused whole", "quota", nameOf(view.Key), "err", err)
	}
	worker.Pause(ctx, catchUpDelay)
}

func narrowed(quota *corev1.ResourceQuota) bool {
	return metav1.HasAnnotation(quota.ObjectMeta, narrowedAnnotation)
}

func (s *Service) narrowedNames(ctx context.Context) (names []string, err error) {
	err = s.waitForHost(ctx)
	for _, obj := range s.cluster.Quotas.GetStore().List() {
		if quota := obj.(*corev1.ResourceQuota); narrowed(quota) {
			names = append(names, cache.MetaObjectToName(quota).String())
		}
	}
	return names, err
}

// widen undoes narrow.
func (s *Service) widen(ctx context.Context, name string) (time.Duration, error) {
	key := keyOf(name)
	quota, err := s.client.CoreV1().ResourceQuotas(key.Holder).Get(ctx, key.Pool, metav1.GetOptions{})
	if err == nil && narrowed(quota) {
		_, err = s.patch(ctx, key, quotaPatch{
			Metadata: patchMetadata{ResourceVersion: quota.ResourceVersion, Annotations: map[string]*string{narrowedAnnotation: nil}},
			Status:   corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard},
		})
	}
	// A conflict comes with an event, which queues the name again.
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return 0, nil
	}
	return 0, err
}
