package plugin

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/status"
	"github.com/tenantry/tenantry/pkg/worker"
)

// Of what Tenantry kept in the namespace for the old tenant, a move deletes only these kinds. Any other may hold data.
var (
	// oldSecrets go before the new tenant can read them.
	oldSecrets = []schema.GroupVersionResource{corev1.SchemeGroupVersion.WithResource("secrets")}
	// oldRules go once the new tenant's are in force.
	oldRules = []schema.GroupVersionResource{
		networkingv1.SchemeGroupVersion.WithResource("networkpolicies"),
		corev1.SchemeGroupVersion.WithResource("limitranges"), corev1.SchemeGroupVersion.WithResource("resourcequotas"),
	}
)

// run takes each step only if it is still needed, so that it can follow a run that ended anywhere.
func (m *move) run(ctx context.Context) (err error) {
	if !m.arrived() {
		if err := m.record(ctx, m.original); err != nil {
			return err
		}
		if err := m.release(ctx); err != nil {
			return err
		}
		if err := m.revoke(ctx); err != nil {
			return err
		}
		if m.live, err = m.workspaces.Create(ctx, m.wanted, metav1.CreateOptions{FieldManager: fieldManager}); err != nil {
			return err
		}
	}
	if _, err := m.awaitReady(ctx, m.live, m.timeout); err != nil {
		return err
	}
	if err := m.deleteLeftovers(ctx, oldRules); err != nil {
		return err
	}
	restored, err := m.setPolicy(ctx, m.original.Spec.DeletionPolicy, m.original.Spec.Adopt)
	if err == nil {
		_, err = m.awaitReady(ctx, restored, m.timeout)
	}
	if err != nil {
		return err
	}
	return m.record(ctx, nil)
}

// record writes the move's annotation, or removes it for nil.
func (m *move) record(ctx context.Context, workspace *v1alpha1.Workspace) error {
	var value *string
	if workspace != nil {
		kept := workspace.DeepCopy()
		kept.ManagedFields = nil
		delete(kept.Annotations, corev1.LastAppliedConfigAnnotation)
		text, err := json.Marshal(kept)
		if err != nil {
			return err
		}
		value = new(string(text))
	}
	_, err := mergePatch(ctx, m.kube.CoreV1().Namespaces(), m.namespace.Name, map[string]map[string]map[string]*string{"metadata": {"annotations": {moveAnnotation: value}}})
	return err
}

func (m *move) setPolicy(ctx context.Context, policy v1alpha1.DeletionPolicy, adopt bool) (*v1alpha1.Workspace, error) {
	type spec struct {
		DeletionPolicy v1alpha1.DeletionPolicy `json:"deletionPolicy"`
		Adopt          bool                    `json:"adopt"`
	}
	return mergePatch(ctx, m.workspaces, m.live.Name, specPatch[spec]{Metadata: metav1.ObjectMeta{UID: m.live.UID}, Spec: spec{policy, adopt}})
}

// release deletes the Workspace and keeps its namespace. The server takes its own bindings away.
func (m *move) release(ctx context.Context) error {
	if m.live == nil {
		return nil
	}
	if m.live.DeletionTimestamp == nil {
		if err := retry.RetryOnConflict(conflictBackoff, func() error {
			retained, err := m.setPolicy(ctx, v1alpha1.DeletionRetain, m.live.Spec.Adopt)
			if err != nil {
				return err
			}
			// A GitOps tool may put Delete back at any moment, and the delete would then destroy the namespace.
			return m.workspaces.Delete(ctx, retained.Name, *metav1.NewRVDeletionPrecondition(retained.ResourceVersion))
		}); err != nil {
			return err
		}
	}
	return m.await(ctx, m.timeout, func() (string, error) {
		workspace, err := m.workspaces.Get(ctx, m.live.Name, metav1.GetOptions{})
		if err != nil || workspace.UID != m.live.UID {
			return "", worker.IgnoreGone(err)
		}
		return fmt.Sprintf("tenant %q to release the namespace", workspace.Spec.Tenant), nil
	})
}

func (m *move) revoke(ctx context.Context) error {
	if _, err := m.sweep(ctx, []string{m.namespace.Name}, m.losesAccess); err != nil {
		return err
	}
	return m.deleteLeftovers(ctx, oldSecrets)
}

func (m *move) planLeftovers(ctx context.Context) error {
	for _, resource := range slices.Concat(oldSecrets, oldRules) {
		objects, err := m.listMetadata(ctx, resource, m.namespace.Name)
		if err != nil {
			return err
		}
		var found []string
		for i := range objects {
			if obj := &objects[i]; writtenByTenantry(obj) && !strings.HasPrefix(obj.Name, validation.ReservedNamePrefix) {
				found = append(found, obj.Name)
			}
		}
		if len(found) > 0 {
			m.addf(warns, "contents", "the old tenant's %s are deleted, unless the new one has the same: %s", resource.Resource, status.Names(found))
		}
	}
	m.addf(informs, "contents", "other objects from the old tenant and its templates stay, as ordinary ones")
	return nil
}

// deleteLeftovers deletes what Tenantry once wrote and no longer keeps.
func (m *move) deleteLeftovers(ctx context.Context, resources []schema.GroupVersionResource) error {
	for _, resource := range resources {
		objects, err := m.listMetadata(ctx, resource, m.namespace.Name)
		if err != nil {
			return err
		}
		for i := range objects {
			obj := &objects[i]
			if !writtenByTenantry(obj) || managed(obj) {
				continue
			}
			if err := m.at("DELETE", resource, obj.Namespace).Name(obj.Name).Do(ctx).Error(); worker.IgnoreGone(err) != nil {
				return err
			}
			m.out.printf("%s %s/%s deleted", resource.Resource, obj.Namespace, obj.Name)
		}
	}
	return nil
}
