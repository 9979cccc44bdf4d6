package provision

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/render"
	"github.com/tenantry/tenantry/pkg/status"
)

// The reasons why a namespace cannot be used. Both end with an event on the namespace or the workspace.
const (
	ReasonNamespaceConflict    = "NamespaceConflict"
	ReasonNamespaceTerminating = "NamespaceTerminating"
)

// OwnerOf returns the UID of the Workspace that claims a namespace, or "".
func OwnerOf(namespace metav1.Object) types.UID {
	return types.UID(namespace.GetAnnotations()[v1alpha1.WorkspaceUIDAnnotation])
}

func mayUse(claim render.Claim, namespace metav1.Object) error {
	owner := OwnerOf(namespace)
	switch {
	case namespace.GetDeletionTimestamp() != nil:
		return status.Problemf(ReasonNamespaceTerminating, "namespace %q is being deleted; it will be created again, empty, once it is gone", claim.Name)
	case claim.Adopt, owner == claim.Owner, owner != "" && owner == claim.Predecessor:
		return nil
	default:
		return status.Problemf(ReasonNamespaceConflict,
			"namespace %q exists and is not this workspace's; a platform admin can take it over with spec.adopt", claim.Name)
	}
}

func (p *pass) wantedNamespace() *unstructured.Unstructured {
	namespace := &unstructured.Unstructured{}
	namespace.SetGroupVersionKind(namespaceKind)
	namespace.SetName(p.plan.Name)
	namespace.SetLabels(p.plan.Labels)
	namespace.SetAnnotations(p.plan.Annotations)
	// RoleBindings are always looked at, and leaving them out spares a write when the first member is added.
	kinds := slices.DeleteFunc(slices.Sorted(slices.Values(p.kinds)), func(name string) bool { return name == kindName(p.bindings.gvk) })
	annotate(namespace, v1alpha1.KindsAnnotation, strings.Join(slices.Compact(kinds), ","))
	annotate(namespace, v1alpha1.DigestAnnotation, digest(namespace.Object))
	return namespace
}

func (c *Cluster) writeNamespace(ctx context.Context, plan *render.Plan, wanted *unstructured.Unstructured, cached *corev1.Namespace) (*corev1.Namespace, bool, error) {
	var live metav1.Object
	if cached != nil {
		live = cached
	}
	created := true
	applied, err := c.write(ctx, c.namespaces, wanted, plan.Stamp, live, func(live metav1.Object) error {
		created = false
		return mayUse(plan.Claim, live)
	})
	if err != nil {
		return nil, false, err
	}
	return applied.(*corev1.Namespace), created, nil
}

func kindName(gvk schema.GroupVersionKind) string {
	return gvk.GroupVersion().String() + "/" + gvk.Kind
}

// managedObjects returns what Tenantry keeps in a namespace, and the kinds that could not be read.
func (c *Cluster) managedObjects(ctx context.Context, namespace *corev1.Namespace) (items []item, unreadable []string, err error) {
	for name := range strings.SplitSeq(kindName(c.bindings.gvk)+","+namespace.Annotations[v1alpha1.KindsAnnotation], ",") {
		slash := strings.LastIndexByte(name, '/')
		if slash < 0 {
			continue
		}
		k, kindErr := c.kindFor(ctx, schema.FromAPIVersionAndKind(name[:slash], name[slash+1:]))
		if kindErr != nil {
			// The objects of a kind that the cluster no longer has are gone with it.
			if status.Reason(kindErr) != reasonUnknownKind {
				unreadable, err = append(unreadable, name), errors.Join(err, kindErr)
			}
			continue
		}
		for _, live := range k.list(namespace.Name) {
			if managed(live) {
				items = append(items, item{kind: k, live: live})
			}
		}
	}
	return items, unreadable, err
}
