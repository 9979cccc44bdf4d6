package quota

import (
	"context"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/tenantry/tenantry/pkg/admission"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/ledger"
	"github.com/tenantry/tenantry/pkg/worker"
)

// noSuchResource can be put in a quota without limiting anything.
const noSuchResource = "count/probes." + v1alpha1.GroupName

// ReviewRecount is an admission.Handler that makes the quota controller count again if it may have missed a create in
// flight. Such a miss would last until the workspace's next recount, and those of a tenant's workspaces would add up.
func (s *Service) ReviewRecount(ctx context.Context, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	old, _, current := readReviewed(request)
	if !current || ptr.Deref(request.DryRun, false) {
		return admission.Allow()
	}
	// Every request that is not about the latest version of a real object waits as long, and gets the same answer.
	key := ledger.Key{Pool: request.Name, Holder: request.Namespace}
	var book *ledger.Book
	if wait.PollUntilContextTimeout(ctx, countPoll, cacheTimeout, true, func(context.Context) (bool, error) {
		if book = s.existingBook(old.Metadata.Labels[v1alpha1.TenantLabel]); book == nil {
			return false, nil
		}
		view := book.View(key)
		return view.UID != "" && view.UID == old.Metadata.UID && view.Version == versionOf(old.Metadata.ResourceVersion), nil
	}) != nil {
		return admission.Allow()
	}
	switch book.Judge(key) {
	case ledger.SendBack:
		return admission.Refuse(refusal(http.StatusConflict, metav1.StatusReasonConflict, "a create was in flight during this count; count again"))
	case ledger.CheckLater:
		s.recounter.AddAfter(nameOf(key), batchDelay)
	}
	return admission.Allow()
}

// recount makes the quota controller count now, and not in five minutes. Only a change of spec.hard does that.
func (s *Service) recount(ctx context.Context, name string) (time.Duration, error) {
	quota := s.cached(name)
	if quota == nil {
		return 0, nil
	}
	if busy := s.book(tenantOf(quota)).UntilQuiet(keyOf(name)); busy > 0 {
		return busy, nil
	}
	for _, value := range []*string{new("0"), nil} {
		_, err := s.patch(ctx, keyOf(name), quotaPatch{Spec: patchSpec{Hard: map[corev1.ResourceName]*string{noSuchResource: value}}})
		if err != nil {
			return 0, worker.IgnoreGone(err)
		}
	}
	return 0, nil
}

// refund frees what was charged to one ResourceQuota for a create that another then refused.
func (s *Service) refund(ctx context.Context, name string) (time.Duration, error) {
	if quota := s.cached(name); quota == nil || ledger.Covers(nil, quota.Status.Used) {
		return 0, nil
	}
	return s.recount(ctx, name)
}

// recountUnwatched asks for a recount wherever usage has moved since it was last reported, as it does while no server
// runs to review the counts. It also finishes a recount that was cut off between its two writes.
func (s *Service) recountUnwatched(tenant string) {
	pools, book := poolsOf(s.catalog.Tenants.Get(tenant)), s.existingBook(tenant)
	if book == nil {
		return
	}
	for _, workspace := range s.catalog.WorkspacesOfTenant(tenant) {
		reported := map[string]ledger.Amounts{}
		for _, row := range workspace.Status.Quotas {
			reported[row.Name] = row.Used.List()
		}
		for _, row := range pools.usageOf(workspace, book) {
			key, used := ledger.Key{Pool: pools.of[row.Name], Holder: workspace.Name}, row.Used.List()
			if _, cutOff := book.View(key).Hard[noSuchResource]; cutOff || !ledger.Same(used, reported[row.Name]) {
				s.recounter.Add(nameOf(key))
			}
		}
	}
}
