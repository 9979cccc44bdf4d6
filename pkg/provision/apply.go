package provision

import (
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/render"
	"github.com/tenantry/tenantry/pkg/status"
)

const (
	parallelWrites        = 8
	defaultServiceAccount = "default"
)

// item is one object of a plan, or one that the plan no longer has.
type item struct {
	kind   *kind
	wanted *unstructured.Unstructured
	live   metav1.Object
}

// pass is one comparison of a plan with the cluster.
type pass struct {
	*Cluster
	plan *render.Plan
	// pending holds, by phase, the objects that need a write.
	pending  [render.Access + 1][]item
	unwanted []item
	// kinds are those that are wanted or still present.
	kinds []string
	// occupied is true if Tenantry has let someone in before.
	occupied bool
	// blind says which kinds could not be read.
	blind []error
}

// Apply makes the cluster match the plan, and returns the namespace if it is the workspace's.
//
// Access is taken away first and given last. Whatever fails in between, the revocations stand. Nobody gains access
// while a guard is missing, and nobody is the first in until all contents are there.
func (c *Cluster) Apply(ctx context.Context, plan *render.Plan) (*corev1.Namespace, error) {
	if err := c.WaitForCaches(ctx); err != nil {
		return nil, err
	}
	namespace := c.Namespace(plan.Name)
	if namespace != nil {
		if err := mayUse(plan.Claim, namespace); err != nil {
			return nil, err
		}
	}
	p, err := c.compare(ctx, plan, namespace)
	if err != nil {
		return nil, err
	}
	wanted := p.wantedNamespace()
	namespaceInSync := namespace != nil && c.namespaces.inSync(wanted, namespace)

	// With nothing else to write, the bindings go straight to their final form, in one write each.
	bindingsOnly := namespaceInSync && len(p.pending[render.Guards])+len(p.pending[render.Contents]) == 0
	failures := p.revoke(ctx, !bindingsOnly)

	target := Target{Cluster: c, Plan: plan, Namespace: namespace}
	if !namespaceInSync {
		if target.Namespace, target.Created, err = c.writeNamespace(ctx, plan, wanted, namespace); err != nil {
			return nil, errors.Join(err, failures)
		}
	}
	mayGrant, err := p.prepare(ctx, target)
	if mayGrant {
		err = errors.Join(err, p.grant(ctx))
	} else if bindingsOnly {
		err = errors.Join(err, p.narrow(ctx))
	}
	return target.Namespace, errors.Join(err, failures)
}

func (c *Cluster) compare(ctx context.Context, plan *render.Plan, namespace *corev1.Namespace) (*pass, error) {
	p := &pass{Cluster: c, plan: plan}
	for _, obj := range plan.Objects {
		k, err := c.kindFor(ctx, obj.GroupVersionKind())
		if err != nil {
			p.blind = append(p.blind, err)
			continue
		}
		p.kinds = append(p.kinds, kindName(k.gvk))
		it := item{kind: k, wanted: mark(obj, plan), live: k.get(plan.Name, obj.GetName())}
		if !k.inSync(it.wanted, it.live) {
			phase := render.PhaseOf(k.gvk.GroupKind())
			p.pending[phase] = append(p.pending[phase], it)
		}
	}
	if namespace == nil {
		return p, nil
	}

	present, unreadable, err := c.managedObjects(ctx, namespace)
	if err != nil {
		p.blind = append(p.blind, err)
	}
	p.kinds = append(p.kinds, unreadable...)
	stale := newer(namespace, plan.Stamp)
	for _, it := range present {
		stale = stale || newer(it.live, plan.Stamp)
		p.occupied = p.occupied || it.kind == c.bindings
		p.kinds = append(p.kinds, kindName(it.kind.gvk))
		if plan.Find(it.kind.gvk.GroupKind(), it.live.GetName()) == nil && it.live.GetDeletionTimestamp() == nil {
			p.unwanted = append(p.unwanted, it)
		}
	}
	if stale {
		return nil, ErrNewerState
	}
	return p, nil
}

// mark returns a copy of a plan's object as it should be in the namespace.
func mark(obj *unstructured.Unstructured, plan *render.Plan) *unstructured.Unstructured {
	obj = obj.DeepCopy()
	obj.SetNamespace(plan.Name)
	labels := obj.GetLabels()
	if labels == nil {
		labels = map[string]string{}
	}
	maps.Copy(labels, plan.Marks())
	obj.SetLabels(labels)
	annotate(obj, v1alpha1.DigestAnnotation, digest(obj.Object))
	return obj
}

// prepare writes everything but the bindings, and reports whether people may be let in.
func (p *pass) prepare(ctx context.Context, target Target) (mayGrant bool, err error) {
	var guards errgroup.Group
	if !p.occupied && len(p.pending[render.Access]) > 0 || target.Created {
		guards.Go(func() error { return p.ensureServiceAccount(ctx) })
	}
	guardErr := errors.Join(p.writeAll(ctx, p.pending[render.Guards]), guards.Wait())
	for _, gate := range p.Gates {
		if guardErr == nil {
			guardErr = gate(ctx, target)
		}
	}
	incomplete := errors.Join(slices.Concat(p.plan.Problems, p.blind)...)
	if guardErr != nil {
		return false, errors.Join(guardErr, incomplete)
	}
	incomplete = errors.Join(incomplete, p.writeAll(ctx, p.pending[render.Contents]))
	mayGrant = incomplete == nil || p.occupied
	if !p.plan.Partial {
		incomplete = errors.Join(incomplete, each(p.unwanted, func(it item) error {
			if it.kind == p.bindings {
				return nil
			}
			return p.prune(ctx, it)
		}))
	}
	return mayGrant, incomplete
}

// ensureServiceAccount does not wait for the cluster's own controller, since no pod is admitted without the account.
func (p *pass) ensureServiceAccount(ctx context.Context) error {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: defaultServiceAccount}}
	_, err := p.Client.CoreV1().ServiceAccounts(p.plan.Name).Create(ctx, account, metav1.CreateOptions{FieldManager: FieldManager})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (p *pass) writeAll(ctx context.Context, items []item) error {
	return each(items, func(it item) error {
		_, err := p.writeItem(ctx, it)
		return err
	})
}

func (p *pass) writeItem(ctx context.Context, it item) (metav1.Object, error) {
	return p.write(ctx, it.kind, it.wanted, p.plan.Stamp, it.live, func(live metav1.Object) error {
		if written(live) || isDefaultServiceAccount(it.kind, live) {
			return nil
		}
		return status.Problemf("ResourceConflict", "%s exists and Tenantry did not make it; delete or rename it", describe(it.kind, live.GetName()))
	})
}

func isDefaultServiceAccount(k *kind, obj metav1.Object) bool {
	return k.resource.GroupResource() == corev1.Resource("serviceaccounts") && obj.GetName() == defaultServiceAccount
}

func (p *pass) prune(ctx context.Context, it item) error {
	if it.kind.resource.GroupResource() == corev1.Resource("persistentvolumeclaims") {
		return p.letGo(ctx, it)
	}
	return p.delete(ctx, it.kind, it.live)
}

// each tries every item, several at a time, and returns all the errors in the items' order.
func each(items []item, do func(item) error) error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for i, it := range items {
		group.Go(func() error {
			errs[i] = do(it)
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(errs...))
}
