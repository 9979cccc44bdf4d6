package admission

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/tenantry/tenantry/pkg/worker"
)

const (
	// ManagedByLabel, with the value "tenantry", is on every object that a Keeper writes.
	ManagedByLabel = "app.kubernetes.io/managed-by"
	componentLabel = "app.kubernetes.io/component"
	manager        = "tenantry"
	serverRole     = "tenantry:server"

	// settleDelay merges a burst of events into one pass, and slows a fight with another writer.
	settleDelay = 100 * time.Millisecond
)

// Keeper keeps one component's admission objects in a cluster, and deletes those that it no longer wants.
type Keeper struct {
	client kubernetes.Interface
	labels labels.Set
	want   func(ctx context.Context) (Objects, error)
	loop   worker.Loop
}

// NewKeeper calls want on each pass. The component is a label value that tells this keeper's objects from others'.
func NewKeeper(client kubernetes.Interface, component string, want func(ctx context.Context) (Objects, error)) *Keeper {
	k := &Keeper{client: client, want: want, labels: labels.Set{ManagedByLabel: manager, componentLabel: component}}
	k.loop.Name, k.loop.Workers = "admission-"+component, 1
	k.loop.All = func(context.Context) ([]string, error) { return []string{k.loop.Name}, nil }
	k.loop.Reconcile = func(ctx context.Context, _ string) (time.Duration, error) { return 0, k.Sync(ctx) }
	return k
}

// Selector selects the keeper's objects by label.
func (k *Keeper) Selector() string { return k.labels.String() }

// Enqueue asks a running keeper for another pass. It makes the keeper a listener for a CA bundle.
func (k *Keeper) Enqueue() { k.loop.AddAfter(k.loop.Name, settleDelay) }

// Run syncs at once and after each change, with retries, until the context ends. It can be run again.
func (k *Keeper) Run(ctx context.Context) error {
	factory := informers.NewSharedInformerFactoryWithOptions(k.client, 0,
		informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = k.Selector() }))
	group := factory.Admissionregistration().V1()
	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	for _, informer := range []cache.SharedIndexInformer{
		group.ValidatingAdmissionPolicies().Informer(),
		group.ValidatingAdmissionPolicyBindings().Informer(),
		group.MutatingWebhookConfigurations().Informer(),
	} {
		if _, err := informer.AddEventHandler(worker.OnAnyChange(func(cache.ObjectName, bool) { k.Enqueue() })); err != nil {
			return err
		}
		watching.Go(func() { informer.RunWithContext(ctx) })
		// An object that is deleted between the first pass and the first list makes no event.
		watching.Go(func() {
			if worker.WaitForCache(ctx, informer, "admission objects") == nil {
				k.Enqueue()
			}
		})
	}
	return k.loop.Run(ctx)
}

// Sync makes one pass, which writes only what differs.
func (k *Keeper) Sync(ctx context.Context) error {
	wanted, err := k.want(ctx)
	if err != nil {
		return err
	}
	owners, err := k.owners(ctx)
	if err != nil {
		return err
	}
	return k.sync(ctx, wanted, owners)
}

// owners names the ClusterRole that lets the server write the objects, so that the garbage collector removes them
// with the installation. A member cluster has no such role. It is read each time, since a reinstall changes its UID.
func (k *Keeper) owners(ctx context.Context) ([]metav1.OwnerReference, error) {
	role, err := k.client.RbacV1().ClusterRoles().Get(ctx, serverRole, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading ClusterRole %q: %w", serverRole, err)
	}
	return []metav1.OwnerReference{{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole", Name: role.Name, UID: role.UID}}, nil
}

// Remove deletes the component's objects. The keeper must not be running.
func (k *Keeper) Remove(ctx context.Context) error { return k.sync(ctx, Objects{}, nil) }

func (k *Keeper) sync(ctx context.Context, wanted Objects, owners []metav1.OwnerReference) error {
	marks := metav1.ObjectMeta{Labels: k.labels, OwnerReferences: owners}
	group := k.client.AdmissionregistrationV1()
	policies := kind[*registrationv1.ValidatingAdmissionPolicy, *registrationv1.ValidatingAdmissionPolicyList]{
		name: "ValidatingAdmissionPolicy", client: group.ValidatingAdmissionPolicies(), setDefaults: defaultPolicy,
		adjust: func(live, wanted *registrationv1.ValidatingAdmissionPolicy) bool {
			return replace(&live.Spec, wanted.Spec)
		},
	}
	bindings := kind[*registrationv1.ValidatingAdmissionPolicyBinding, *registrationv1.ValidatingAdmissionPolicyBindingList]{
		name: "ValidatingAdmissionPolicyBinding", client: group.ValidatingAdmissionPolicyBindings(), setDefaults: defaultBinding,
		adjust: func(live, wanted *registrationv1.ValidatingAdmissionPolicyBinding) bool {
			return replace(&live.Spec, wanted.Spec)
		},
	}
	webhooks := kind[*registrationv1.MutatingWebhookConfiguration, *registrationv1.MutatingWebhookConfigurationList]{
		name: "MutatingWebhookConfiguration", client: group.MutatingWebhookConfigurations(), setDefaults: defaultWebhooks,
		adjust: func(live, wanted *registrationv1.MutatingWebhookConfiguration) bool {
			return replace(&live.Webhooks, wanted.Webhooks)
		},
	}
	// Bindings go last and in order, so that a cluster which enforces the last one has seen everything else.
	if err := errors.Join(webhooks.sync(ctx, marks, wanted.Webhooks), policies.sync(ctx, marks, wanted.Policies)); err != nil {
		return err
	}
	return bindings.sync(ctx, marks, wanted.Bindings)
}

func replace[T any](live *T, wanted T) (changed bool) {
	changed = !equality.Semantic.DeepEqual(*live, wanted)
	*live = wanted
	return changed
}

// UserName asks the cluster whom it takes the client for.
func UserName(ctx context.Context, client kubernetes.Interface) (string, error) {
	review, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("asking the cluster for the server's user name: %w", err)
	}
	return review.Status.UserInfo.Username, nil
}
