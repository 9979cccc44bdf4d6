package faults

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/render"
	"github.com/tenantry/tenantry/test/harness"
)

const (
	leaver  = "leaver@example.com"
	joiner  = "joiner@example.com"
	clients = 4
	// Deletions are few, because the cluster's namespace controller is slow.
	deleteEvery = 10
)

func withQuota(spec *v1alpha1.TenantSpec) {
	spec.MaxWorkspaces = new(int32(1000))
	spec.Quotas = []v1alpha1.TenantQuota{{Name: "compute", Hard: v1alpha1.Amounts{"pods": resource.MustParse("100")}}}
}

// churn is a tenant's owner who keeps creating workspaces, replacing a member of each and deleting some.
// Each write is repeated until it is acknowledged, and must be there for the next one.
type churn struct {
	team    *harness.Team
	witness *witness
	// These count writes. Only kube-apiserver may forbid one, until it has read its RBAC after a start.
	acknowledged, forbidden atomic.Int64
	// These count workspaces.
	started, limit atomic.Int64
	clients        errgroup.Group

	mu   sync.Mutex
	kept []string
}

var errLost = errors.New("an acknowledged write was lost")

func startChurn(t *testing.T, workspaces int64) *churn {
	t.Helper()
	c := &churn{team: harness.NewTeam(t, withQuota)}
	c.witness = watchTenant(t, c.team.Name)
	c.limit.Store(workspaces)
	for range clients {
		c.clients.Go(func() error {
			for i := c.started.Add(1); i <= c.limit.Load(); i = c.started.Add(1) {
				if err := c.live(t.Context(), int(i)); err != nil {
					return fmt.Errorf("workspace %d: %w", i, err)
				}
			}
			return nil
		})
	}
	return c
}

func (c *churn) live(ctx context.Context, i int) error {
	client := c.team.Owner.Workspaces()
	draft := c.team.Draft(strconv.Itoa(i), func(spec *v1alpha1.WorkspaceSpec) { spec.Members = viewer(leaver) })
	steps := []func() error{
		func() error {
			if _, err := client.Create(ctx, draft, create); !apierrors.IsAlreadyExists(err) {
				return err
			}
			return nil
		},
		func() error {
			err := harness.Edit(ctx, client, draft.Name, func(workspace *v1alpha1.Workspace) { workspace.Spec.Members = viewer(joiner) })
			if apierrors.IsNotFound(err) {
				return errLost
			}
			return err
		},
	}
	if i%deleteEvery == 0 {
		steps = append(steps, func() error {
			if err := client.Delete(ctx, draft.Name, remove); !apierrors.IsNotFound(err) {
				return err
			}
			return nil
		})
	} else {
		c.mu.Lock()
		c.kept = append(c.kept, draft.Name)
		c.mu.Unlock()
	}
	for _, step := range steps {
		var err error
		if timeout := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, harness.Timeout, true, func(context.Context) (bool, error) {
			err = step()
			if apierrors.IsForbidden(err) {
				c.forbidden.Add(1)
			}
			return err == nil || errors.Is(err, errLost) || apierrors.IsInvalid(err), nil
		}); timeout != nil || err != nil {
			return errors.Join(timeout, err)
		}
		c.acknowledged.Add(1)
	}
	return nil
}

// await returns after so many more writes, or once the last workspace has been started.
func (c *churn) await(t *testing.T, writes int) {
	t.Helper()
	target := c.acknowledged.Load() + int64(writes)
	require.Eventually(t, func() bool { return c.acknowledged.Load() >= target || c.exhausted() }, harness.Timeout, time.Millisecond, "the writes have stopped")
}

func (c *churn) exhausted() bool { return c.started.Load() > c.limit.Load() }

// stop lets the clients finish the workspaces that they have begun.
func (c *churn) stop(t *testing.T) {
	t.Helper()
	c.limit.Store(0)
	require.NoError(t, c.clients.Wait())
}

// verify stops the clients, and waits until the store and the cluster show exactly their last acknowledged writes.
func (c *churn) verify(t *testing.T) {
	t.Helper()
	c.stop(t)
	require.NotEmpty(t, c.kept)
	ofTenant := metav1.ListOptions{LabelSelector: v1alpha1.TenantLabel + "=" + c.team.Name}
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		workspaces, err := c.team.Owner.Workspaces().List(context.Background(), list)
		require.NoError(t, err)
		var stored, namespaced, bound []string
		for _, workspace := range workspaces.Items {
			// Whether the cluster has finished emptying a namespace is its own affair.
			if workspace.DeletionTimestamp != nil {
				continue
			}
			stored = append(stored, workspace.Name)
			ready := harness.Condition(workspace.Status.Conditions, v1alpha1.ConditionReady)
			require.Equal(t, "Ready", ready.Reason, "%s: %s", workspace.Name, ready.Message)
			require.Equal(t, workspace.Generation, ready.ObservedGeneration)
			require.Equal(t, viewer(joiner), workspace.Spec.Members)
			require.Empty(t, harness.Condition(workspace.Status.Conditions, v1alpha1.ConditionNamespaceRecreated))
		}
		require.ElementsMatch(t, c.kept, stored)

		namespaces, err := harness.Admin().Kube.CoreV1().Namespaces().List(context.Background(), ofTenant)
		require.NoError(t, err)
		live := map[string]bool{}
		for _, namespace := range namespaces.Items {
			if live[namespace.Name] = namespace.DeletionTimestamp == nil; live[namespace.Name] {
				namespaced = append(namespaced, namespace.Name)
			}
		}
		require.ElementsMatch(t, c.kept, namespaced)

		bindings, err := harness.Admin().Kube.RbacV1().RoleBindings("").List(context.Background(), ofTenant)
		require.NoError(t, err)
		for _, binding := range bindings.Items {
			if binding.Name == render.BindingName(v1alpha1.RoleView) {
				require.Len(t, binding.Subjects, 1)
				require.Equal(t, joiner, binding.Subjects[0].Name, binding.Namespace)
				if live[binding.Namespace] {
					bound = append(bound, binding.Namespace)
				}
			}
		}
		require.ElementsMatch(t, c.kept, bound)
	}, harness.Timeout, 300*time.Millisecond)
	c.witness.verify(t, c.kept...)
}

// awaitDeletions waits until the deleted workspaces are gone for good.
func (c *churn) awaitDeletions(t *testing.T) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		workspaces, err := c.team.Owner.Workspaces().List(context.Background(), list)
		require.NoError(t, err)
		assert.Equal(t, len(c.kept), len(workspaces.Items))
	}, harness.Timeout, 300*time.Millisecond)
}
