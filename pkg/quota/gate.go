package quota

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenantry/tenantry/pkg/ledger"
	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/status"
)

// ReasonNotInForce is a workspace's reason while its quota does not bind yet.
const ReasonNotInForce = "QuotaNotInForce"

const (
	gateTimeout  = 4 * time.Second
	countPoll    = 5 * time.Millisecond
	webhookPoll  = 100 * time.Millisecond
	probeMessage = `webhook "` + webhookName + `"`
)

// Gate is a provision.Gate for the host. It passes once each quota binds and the workspace has its reservation.
func (s *Service) Gate(ctx context.Context, target provision.Target) error {
	quotas, err := Bind(ctx, target, ObjectName)
	for _, quota := range quotas {
		view := viewOf(quota)
		if err == nil {
			err = s.proveWebhook(ctx, view.Key)
		}
		if err == nil {
			err = s.makeRoom(ctx, target.Plan.Tenant, view)
		}
	}
	return err
}

// proveWebhook makes a dry run of a charge, until kube-apiserver sends it to the webhook. Once is enough.
func (s *Service) proveWebhook(ctx context.Context, key ledger.Key) error {
	if s.webhookInForce.Load() {
		return nil
	}
	one := corev1.ResourceList{noSuchResource: resource.MustParse("1")}
	var answer error
	if wait.PollUntilContextTimeout(ctx, webhookPoll, gateTimeout, true, func(ctx context.Context) (bool, error) {
		_, answer = s.patch(ctx, key, quotaPatch{Status: corev1.ResourceQuotaStatus{Hard: one, Used: one}}, metav1.DryRunAll)
		return answer != nil && strings.Contains(answer.Error(), probeMessage), nil
	}) != nil {
		if answer == nil {
			answer = errors.New("kube-apiserver admitted a charge without calling it")
		}
		return status.Problemf(ReasonNotInForce, "waiting for the cluster to use MutatingWebhookConfiguration %q: %v", ObjectName, answer)
	}
	s.webhookInForce.Store(true)
	return nil
}

// makeRoom takes from the siblings' shares what the workspace has reserved, or was found to use already.
func (s *Service) makeRoom(ctx context.Context, tenant string, view ledger.View) error {
	workspace := s.catalog.Workspaces.Get(view.Key.Holder)
	if workspace == nil || ledger.Covers(view.Share, view.Used) &&
		ledger.Covers(view.Share, poolsOf(s.catalog.Tenants.Get(tenant)).reserved(workspace)[view.Key.Pool]) {
		return nil
	}
	pools, err := s.current(ctx, tenant)
	if err != nil {
		return err
	}
	book := s.declare(workspace)
	if _, err = book.Verify(ctx, view.Key, view.UID, view.Version); err == nil || errors.Is(err, ledger.ErrStale) {
		err = book.Trim(ctx, pools.totals)
	}
	if err == nil {
		err = book.Fund(ctx, view.Key, pools.totals[view.Key.Pool])
	}
	// A reservation that a lowered total has no room for is filled as others free quota.
	if err != nil && !errors.As(err, new(*ledger.Shortage)) {
		return fmt.Errorf("making room in the tenant's quota: %w", err)
	}
	return nil
}
