package controller

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/render"
	"github.com/tenantry/tenantry/pkg/status"
	"github.com/tenantry/tenantry/pkg/store"
)

// rollout is how far the current spec of a tenant or template has got.
type rollout struct {
	total, ready, updated int32
	// pending counts the workspaces that have not been tried with it yet. One that fails does not hold up the rest.
	pending int32
}

func rolloutOf(source metav1.Object, workspaces []*v1alpha1.Workspace) rollout {
	r := rollout{total: int32(len(workspaces))}
	for _, workspace := range workspaces {
		ready, tried := status.IsReady(workspace), render.ParseStamp(workspace.Status.ObservedSources).Has(source)
		if ready {
			r.ready++
		}
		switch {
		case ready && tried:
			r.updated++
		case ready:
			r.pending++
		}
	}
	return r
}

func (r rollout) condition(problem error) metav1.Condition {
	if problem == nil && r.pending > 0 {
		problem = status.Problemf(status.ReasonRollingOut, "%d of %d workspaces are updated", r.updated, r.total)
	}
	return status.Ready(problem, fmt.Sprintf("%d of %d workspaces are ready", r.ready, r.total))
}

// batchDelay gathers many workspaces' changes into one status write. It is short while someone may be waiting.
func batchDelay(source store.Object) time.Duration {
	if status.IsReady(source) {
		return time.Second
	}
	return 100 * time.Millisecond
}
