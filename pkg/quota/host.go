package quota

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/ledger"
	"github.com/tenantry/tenantry/pkg/render"
)

const (
	// ShareAnnotation holds what a workspace may use without asking, such as "pods=5,requests.cpu=2".
	ShareAnnotation = v1alpha1.GroupName + "/share"
	// epochAnnotation changes with each write of a share, so that a grant in flight conflicts.
	epochAnnotation = v1alpha1.GroupName + "/share-epoch"
	// narrowedAnnotation is there while status.hard is held below spec.hard.
	narrowedAnnotation = v1alpha1.GroupName + "/narrowed"

	fieldManager   = "tenantry-quota"
	epochLength    = 10
	parallelWrites = 16
)

func formatShare(share ledger.Amounts) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(share)) {
		amount := share[name]
		parts = append(parts, string(name)+"="+amount.String())
	}
	return strings.Join(parts, ",")
}

// ShareOf returns the share on a ResourceQuota, or nil if it never had one.
func ShareOf(quota *corev1.ResourceQuota) corev1.ResourceList {
	text, found := quota.Annotations[ShareAnnotation]
	if !found {
		return nil
	}
	share := corev1.ResourceList{}
	for part := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(part, "=")
		if amount, err := v1alpha1.ParseAmount(value); err == nil {
			share[corev1.ResourceName(name)] = amount
		}
	}
	return share
}

func namesAShare(name string) bool {
	return name == ObjectName || strings.HasPrefix(name, ObjectName+"-")
}

// HoldsAShare reports whether an object of a plan for the host is one of this package's ResourceQuotas.
func HoldsAShare(obj *unstructured.Unstructured) bool {
	return obj.GroupVersionKind() == render.QuotaKind && namesAShare(obj.GetName())
}

// tenantOf returns the tenant that a ResourceQuota holds a share of, or "" if it is some other quota.
func tenantOf(quota *corev1.ResourceQuota) string {
	if !namesAShare(quota.Name) {
		return ""
	}
	return quota.Labels[v1alpha1.TenantLabel]
}

// versionOf returns 0, which no object has, for what is not a resource version.
func versionOf(resourceVersion string) int64 {
	version, _ := strconv.ParseInt(resourceVersion, 10, 64)
	return version
}

func viewOf(quota *corev1.ResourceQuota) ledger.View {
	return ledger.View{
		Key: ledger.Key{Pool: quota.Name, Holder: quota.Namespace}, UID: quota.UID, Version: versionOf(quota.ResourceVersion),
		Hard: quota.Spec.Hard, Used: quota.Status.Used, Share: ShareOf(quota),
	}
}

func nameOf(key ledger.Key) string { return key.Holder + "/" + key.Pool }

func keyOf(name string) ledger.Key {
	holder, pool, _ := strings.Cut(name, "/")
	return ledger.Key{Pool: pool, Holder: holder}
}

// quotaPatch is a JSON merge patch. A nil value removes its key.
type quotaPatch struct {
	Metadata patchMetadata              `json:"metadata,omitzero"`
	Spec     patchSpec                  `json:"spec,omitzero"`
	Status   corev1.ResourceQuotaStatus `json:"status,omitzero"`
}

type patchMetadata struct {
	ResourceVersion string             `json:"resourceVersion,omitempty"`
	Annotations     map[string]*string `json:"annotations,omitempty"`
	// One empty entry clears the managed fields, and kube-apiserver then stops keeping them.
	ManagedFields []struct{} `json:"managedFields,omitempty"`
}

type patchSpec struct {
	Hard map[corev1.ResourceName]*string `json:"hard"`
}

func (s *Service) patch(ctx context.Context, key ledger.Key, patch quotaPatch, dryRun ...string) (*corev1.ResourceQuota, error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	var subresources []string
	if patch.Status.Hard != nil {
		subresources = []string{"status"}
	}
	options := metav1.PatchOptions{FieldManager: fieldManager, DryRun: dryRun}
	return s.client.CoreV1().ResourceQuotas(key.Holder).Patch(ctx, key.Pool, types.MergePatchType, body, options, subresources...)
}

// remoteHolder is who a workspace's quotas on member clusters are charged to. No namespace can have such a name.
func remoteHolder(workspace *v1alpha1.Workspace) string {
	return workspace.Name + "/" + string(workspace.UID)
}

// tenantHost is a ledger.Host.
type tenantHost struct {
	*Service
	tenant string
}

func (h tenantHost) view(quota *corev1.ResourceQuota, err error) (*ledger.View, error) {
	switch {
	case err == nil && tenantOf(quota) == h.tenant:
		return new(viewOf(quota)), nil
	case apierrors.IsNotFound(err):
		return nil, nil
	default:
		return nil, err
	}
}

func (h tenantHost) Get(ctx context.Context, key ledger.Key) (*ledger.View, error) {
	return h.view(h.client.CoreV1().ResourceQuotas(key.Holder).Get(ctx, key.Pool, metav1.GetOptions{}))
}

func (h tenantHost) List(ctx context.Context) ([]ledger.View, error) {
	list, err := h.client.CoreV1().ResourceQuotas(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.TenantLabel + "=" + h.tenant})
	if err != nil {
		return nil, err
	}
	var views []ledger.View
	for i := range list.Items {
		if tenantOf(&list.Items[i]) != "" {
			views = append(views, viewOf(&list.Items[i]))
		}
	}
	return views, nil
}

func (h tenantHost) Apply(ctx context.Context, changes []ledger.Change) []ledger.Outcome {
	outcomes := make([]ledger.Outcome, len(changes))
	for first := 0; first < len(changes); first += parallelWrites {
		var writes sync.WaitGroup
		for i := first; i < min(first+parallelWrites, len(changes)); i++ {
			writes.Go(func() { outcomes[i] = h.apply(ctx, changes[i]) })
		}
		writes.Wait()
	}
	return outcomes
}

func (h tenantHost) apply(ctx context.Context, change ledger.Change) ledger.Outcome {
	// Managed fields would be updated, and converted for each match condition, at every create in the workspace.
	metadata := patchMetadata{Annotations: map[string]*string{epochAnnotation: new(rand.String(epochLength))}, ManagedFields: []struct{}{{}}}
	if change.Version != 0 {
		metadata.ResourceVersion, metadata.Annotations[ShareAnnotation] = strconv.FormatInt(change.Version, 10), new(formatShare(change.Share))
	}
	view, err := h.view(h.patch(ctx, change.Key, quotaPatch{Metadata: metadata}))
	applied := err == nil
	if apierrors.IsConflict(err) && change.Version != 0 {
		view, err = h.Get(ctx, change.Key)
	}
	return ledger.Outcome{View: view, Applied: applied, Err: err}
}

// Vacated says no from the caches, and yes only after asking the sources.
func (h tenantHost) Vacated(ctx context.Context, key ledger.Key) (bool, error) {
	pooled := func() bool { return poolsOf(h.catalog.Tenants.Get(h.tenant)).totals[key.Pool] != nil }
	name, _, remote := strings.Cut(key.Holder, "/")
	occupied := func(namespace *corev1.Namespace) bool {
		if remote {
			workspace := h.catalog.Workspaces.Get(name)
			return pooled() && workspace != nil && remoteHolder(workspace) == key.Holder
		}
		return pooled() && namespace != nil && namespace.Labels[v1alpha1.TenantLabel] == h.tenant && namespace.Labels[v1alpha1.WorkspaceLabel] != ""
	}
	if occupied(h.cluster.Namespace(name)) {
		return false, nil
	}
	if err := h.catalog.DB.Sync(ctx); err != nil || remote {
		return !occupied(nil), err
	}
	namespace, err := h.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return true, nil
	} else if err != nil || occupied(namespace) {
		return false, err
	}
	view, err := h.Get(ctx, key)
	return view == nil, err
}
