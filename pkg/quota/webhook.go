package quota

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/tenantry/tenantry/pkg/admission"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/ledger"
	"github.com/tenantry/tenantry/pkg/worker"
)

const (
	// loanTimeout is longer than the webhook's, so that what was taken back for a large request is there for the next attempt.
	loanTimeout = 3 * time.Second
	// catchUpDelay lets kube-apiserver's cache see a write. It tries a charge four times, with no pause of its own.
	catchUpDelay = 25 * time.Millisecond
	cacheTimeout = 250 * time.Millisecond
)

// reviewed is the part of a ResourceQuota in a request that is read. Its amounts stay text until the object is known to be real.
type reviewed struct {
	Metadata struct {
		UID             types.UID         `json:"uid"`
		ResourceVersion string            `json:"resourceVersion"`
		Labels          map[string]string `json:"labels"`
	} `json:"metadata"`
	Status struct {
		Used map[corev1.ResourceName]string `json:"used"`
	} `json:"status"`
}

// readReviewed also reports whether the update is made on the stored version. If not, kube-apiserver will refuse it.
func readReviewed(request *admissionv1.AdmissionRequest) (old, updated reviewed, current bool) {
	readable := json.Unmarshal(request.OldObject.Raw, &old) == nil && json.Unmarshal(request.Object.Raw, &updated) == nil
	return old, updated, readable && updated.Metadata.ResourceVersion == old.Metadata.ResourceVersion
}

func refusal(code int32, reason metav1.StatusReason, message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}

func forbidden(message string) error {
	return refusal(http.StatusForbidden, metav1.StatusReasonForbidden, message)
}

// Review is an admission.Handler. It raises the share in the very update that it admits, and never on the cluster
// itself, so a forged call raises nothing.
func (s *Service) Review(ctx context.Context, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	if ptr.Deref(request.DryRun, false) {
		return admission.Refuse(forbidden("a dry run cannot borrow quota"))
	}
	started := time.Now()
	loanCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), loanTimeout)
	defer cancel()
	share, err := s.borrow(loanCtx, request)
	result := resultFailed
	defer func() { countLoan(result, time.Since(started)) }()
	switch {
	case err == nil && share == nil:
		result = resultGranted
		return admission.Allow()
	case err == nil:
		result = resultGranted
		return admission.Allow(admission.Add("/metadata/annotations/"+strings.ReplaceAll(ShareAnnotation, "/", "~1"), formatShare(share)))
	case errors.As(err, new(*refused)):
		result, err = resultRefused, forbidden(err.Error())
	case errors.Is(err, ledger.ErrStale):
		worker.Pause(ctx, catchUpDelay)
		result, err = resultStale, refusal(http.StatusConflict, metav1.StatusReasonConflict, err.Error())
	default:
		klog.V(1).InfoS("Cannot lend quota", "namespace", request.Namespace, "err", err)
		err = apierrors.NewServiceUnavailable("the workspace needs more than its share of the tenant's quota, and Tenantry cannot lend now; try again")
	}
	return admission.Refuse(err)
}

// refused is an answer that only a caller who has shown the real object gets.
type refused struct{ message string }

func (r *refused) Error() string { return r.message }

// verify returns the object that a request is about, and what it asks for, if that is the object's current version.
// All other requests get one answer, which tells nothing about any tenant.
func (s *Service) verify(ctx context.Context, request *admissionv1.AdmissionRequest) (tenant string, view ledger.View, used ledger.Amounts, err error) {
	old, updated, current := readReviewed(request)
	if !current {
		return "", view, nil, ledger.ErrStale
	}
	if err := s.waitForHost(ctx); err != nil {
		return "", view, nil, err
	}
	tenant = old.Metadata.Labels[v1alpha1.TenantLabel]
	// Waiting for a new object to reach the cache, and not fetching it, keeps strangers from causing calls to the cluster.
	var known *corev1.ResourceQuota
	if wait.PollUntilContextTimeout(ctx, countPoll, cacheTimeout, true, func(context.Context) (bool, error) {
		known = s.cached(request.Namespace + "/" + request.Name)
		return known != nil && tenantOf(known) == tenant && known.UID == old.Metadata.UID, nil
	}) != nil {
		return "", view, nil, ledger.ErrStale
	}
	if view, err = s.book(tenant).Verify(ctx, viewOf(known).Key, old.Metadata.UID, versionOf(old.Metadata.ResourceVersion)); err != nil {
		return "", view, nil, err
	}
	used = ledger.Amounts{}
	for name, text := range updated.Status.Used {
		if _, limited := view.Hard[name]; !limited {
			continue
		}
		if used[name], err = v1alpha1.ParseAmount(text); err != nil {
			return "", view, nil, ledger.ErrStale
		}
	}
	return tenant, view, used, nil
}

// borrow returns the new share, or nil if the old one will do.
func (s *Service) borrow(ctx context.Context, request *admissionv1.AdmissionRequest) (ledger.Amounts, error) {
	tenant, view, used, err := s.verify(ctx, request)
	if err != nil {
		return nil, err
	}
	pools, err := s.currentInTime(ctx, tenant)
	if err != nil {
		return nil, err
	}
	workspace := s.catalog.Workspaces.Get(view.Key.Holder)
	if workspace == nil || workspace.Spec.Tenant != tenant || pools.tenant == "" {
		return nil, &refused{fmt.Sprintf("namespace %q has used its share of the quota, and can borrow no more while its Workspace or Tenant is missing", view.Key.Holder)}
	}
	total, need := pools.totals[view.Key.Pool], ledger.Amounts{}
	for name := range total {
		if amount := used[name]; amount.Cmp(view.Used[name]) > 0 && amount.Cmp(view.Share[name]) > 0 {
			need[name] = amount
		}
	}
	if len(need) == 0 {
		return nil, nil
	}
	// kube-apiserver checks status.hard, which lags behind a lowered cap.
	if !ledger.Covers(view.Hard, need) {
		return nil, &refused{fmt.Sprintf("workspace %q is limited to %s", workspace.Name, formatShare(quotav1.Mask(view.Hard, quotav1.ResourceNames(need))))}
	}

	share, err := s.declare(workspace).Lend(ctx, view, need, total)
	if err != nil {
		for pool := range pools.totals {
			if pool != view.Key.Pool {
				s.refunder.AddAfter(nameOf(ledger.Key{Pool: pool, Holder: workspace.Name}), batchDelay)
			}
		}
	}
	if shortage := (*ledger.Shortage)(nil); errors.As(err, &shortage) {
		requested := quotav1.Subtract(used, view.Used)
		s.narrow(ctx, view, requested, shortage)
		return nil, &refused{pools.full(shortage, view.Used[shortage.Resource], requested[shortage.Resource])}
	}
	return share, err
}

// full explains a refusal to a workspace that uses own.
func (p pools) full(shortage *ledger.Shortage, own, requested resource.Quantity) string {
	message := fmt.Sprintf("%s is full: %s, %s requested", p.culprit(shortage), shortage, &requested)
	withheld := shortage.Total.DeepCopy()
	withheld.Sub(shortage.Used)
	if shortage.Limit.Cmp(own) > 0 {
		withheld.Sub(shortage.Limit)
		withheld.Add(own)
	}
	if withheld.Sign() > 0 {
		message += fmt.Sprintf("; %s more reserved for other workspaces", &withheld)
	}
	return message
}
