package plugin

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/status"
)

const (
	// quietWait is how long a wait may last before it is worth a word.
	quietWait = time.Second
	firstPoll = 10 * time.Millisecond
	lastPoll  = 500 * time.Millisecond
)

func timeoutFlag(cmd *cobra.Command, timeout *time.Duration) {
	cmd.Flags().DurationVar(timeout, "timeout", 5*time.Minute, "how long to wait for the cluster at each step")
}

// await polls until check has nothing left to wait for, and shows what it is waiting for.
func (s *session) await(ctx context.Context, timeout time.Duration, check func() (waitingFor string, err error)) error {
	start, shown := time.Now(), ""
	if s.err.terminal {
		defer fmt.Fprint(s.err.writer, "\r\x1b[K")
	}
	for delay := firstPoll; ; delay = min(2*delay, lastPoll) {
		waitingFor, err := check()
		if apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) {
			waitingFor, err = "the server: "+err.Error(), nil
		}
		elapsed := time.Since(start)
		switch {
		case err != nil || waitingFor == "":
			return err
		case elapsed >= timeout:
			return fmt.Errorf("gave up after %s of waiting for %s", timeout, waitingFor)
		case elapsed < quietWait:
		case waitingFor != shown:
			if s.err.terminal {
				fmt.Fprint(s.err.writer, "\r\x1b[K")
			}
			s.err.printf("Waiting for %s", waitingFor)
			shown = waitingFor
		case s.err.terminal:
			fmt.Fprintf(s.err.writer, "\r%s", elapsed.Truncate(time.Second))
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return fmt.Errorf("interrupted while waiting for %s", waitingFor)
		}
	}
}

func isReady(workspace *v1alpha1.Workspace) bool {
	condition := ready(workspace.Status.CommonStatus)
	return condition.Status == metav1.ConditionTrue && condition.ObservedGeneration == workspace.Generation
}

// awaitReady returns the workspace once its spec is in force.
func (s *session) awaitReady(ctx context.Context, workspace *v1alpha1.Workspace, timeout time.Duration) (*v1alpha1.Workspace, error) {
	if isReady(workspace) {
		return workspace, nil
	}
	name := workspace.Name
	err := s.await(ctx, timeout, func() (_ string, err error) {
		if workspace, err = s.workspaces.Get(ctx, name, metav1.GetOptions{}); err != nil || isReady(workspace) {
			return "", err
		}
		condition := ready(workspace.Status.CommonStatus)
		if condition.Reason == provision.ReasonNamespaceConflict && !workspace.Spec.Adopt {
			return "", fmt.Errorf("workspace %q exists but cannot become ready: %s", name, condition.Message)
		}
		return fmt.Sprintf("workspace %q: %s", name, condition.Message), nil
	})
	return workspace, err
}

// awaitRollout returns once a change of the tenant has reached its workspaces.
func (s *session) awaitRollout(ctx context.Context, changed *v1alpha1.Tenant, timeout time.Duration) error {
	return s.await(ctx, timeout, func() (string, error) {
		tenant, err := s.tenants.Get(ctx, changed.Name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		condition := ready(tenant.Status.CommonStatus)
		if tenant.Status.ObservedGeneration < changed.Generation || condition.Reason == status.ReasonRollingOut {
			return fmt.Sprintf("the change, which is stored, to reach the %s of tenant %q", count(int(tenant.Status.Workspaces), "workspace"), tenant.Name), nil
		}
		s.warnUnlessReady("tenant", tenant.Name, tenant.Status.CommonStatus)
		return "", nil
	})
}

// awaitObserved returns once Tenantry has acted on a change of the workspace, with or without success.
func (s *session) awaitObserved(ctx context.Context, changed *v1alpha1.Workspace, timeout time.Duration) error {
	return s.await(ctx, timeout, func() (string, error) {
		workspace, err := s.workspaces.Get(ctx, changed.Name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		if workspace.Status.ObservedGeneration < changed.Generation {
			return fmt.Sprintf("the change, which is stored, to reach workspace %q", workspace.Name), nil
		}
		s.warnUnlessReady("workspace", workspace.Name, workspace.Status.CommonStatus)
		return "", nil
	})
}

func (s *session) warnUnlessReady(kind, name string, status v1alpha1.CommonStatus) {
	if condition := ready(status); condition.Status != metav1.ConditionTrue {
		s.err.warn(fmt.Sprintf("%s %q is not ready: %s", kind, name, condition.Message))
	}
}
