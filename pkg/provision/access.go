package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/render"
	"github.com/tenantry/tenantry/pkg/worker"
)

// confirmTimeout ends the wait for RBAC, which would be endless in a cluster whose built-in roles were cut down.
const confirmTimeout = time.Second

// probes holds, for each built-in role, a right that the roles below it lack.
var probes = map[string]authorizationv1.ResourceAttributes{
	"view":  {Verb: "list", Resource: "pods"},
	"edit":  {Verb: "create", Resource: "pods"},
	"admin": {Verb: "create", Group: rbacv1.GroupName, Resource: "rolebindings"},
}

var bindingsByRank = []string{render.BindingName(v1alpha1.RoleView), render.BindingName(v1alpha1.RoleEdit), render.BindingName(v1alpha1.RoleAdmin)}

// revoke deletes the bindings that are no longer wanted, and if asked narrows the others.
func (p *pass) revoke(ctx context.Context, narrow bool) error {
	err := each(p.unwanted, func(it item) error {
		// A template that cannot be rendered may still want its bindings. Those of the members are always known.
		if it.kind != p.bindings || p.plan.Partial && !render.IsMemberBinding(it.live.GetName()) {
			return nil
		}
		return p.deleteBinding(ctx, it.live)
	})
	if narrow {
		err = errors.Join(err, p.narrow(ctx))
	}
	return err
}

// narrow removes the subjects that are no longer wanted from the pending bindings, and adds none.
func (p *pass) narrow(ctx context.Context) error {
	var errs []error
	for i, it := range p.pending[render.Access] {
		live, _ := it.live.(*rbacv1.RoleBinding)
		var wanted rbacv1.RoleBinding
		if live == nil || !written(live) || runtime.DefaultUnstructuredConverter.FromUnstructured(it.wanted.Object, &wanted) != nil {
			continue
		}
		stays := map[string]bool{}
		for _, subject := range wanted.Subjects {
			stays[access.FromRBAC(subject, live.Namespace).String()] = wanted.RoleRef.Name == live.RoleRef.Name
		}
		narrowed := &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Name: live.Name, Finalizers: wanted.Finalizers}, RoleRef: live.RoleRef}
		narrowed.Subjects = slices.DeleteFunc(slices.Clone(live.Subjects), func(subject rbacv1.Subject) bool {
			return !stays[access.FromRBAC(subject, live.Namespace).String()]
		})
		if len(narrowed.Subjects) == len(live.Subjects) {
			continue
		}
		applied, err := p.writeItem(ctx, item{kind: it.kind, live: live, wanted: mark(render.Manifest(render.RoleBindingKind, narrowed), p.plan)})
		if err == nil {
			p.pending[render.Access][i].live = applied
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// grant writes the bindings, and returns once kube-apiserver's authorizer has seen them.
func (p *pass) grant(ctx context.Context) error {
	// The authorizer learns of bindings in the order of their writes, so confirming the last one confirms them all.
	items := p.pending[render.Access]
	last, rank := -1, -1
	for i, it := range items {
		if r := slices.Index(bindingsByRank, it.wanted.GetName()); r > rank {
			last, rank = i, r
		}
	}
	if last < 0 {
		return p.writeAll(ctx, items)
	}
	err := p.writeAll(ctx, slices.Delete(slices.Clone(items), last, last+1))
	applied, lastErr := p.writeItem(ctx, items[last])
	if lastErr == nil {
		before, _ := items[last].live.(*rbacv1.RoleBinding)
		lastErr = p.confirm(ctx, before, applied.(*rbacv1.RoleBinding))
	}
	return errors.Join(err, lastErr)
}

func (p *pass) confirm(ctx context.Context, before, binding *rbacv1.RoleBinding) error {
	had := map[rbacv1.Subject]bool{}
	if before != nil {
		for _, subject := range before.Subjects {
			had[subject] = true
		}
	}
	i := slices.IndexFunc(binding.Subjects, func(subject rbacv1.Subject) bool { return !had[subject] })
	if i < 0 {
		return nil
	}
	attributes := probes[binding.RoleRef.Name]
	attributes.Namespace = binding.Namespace
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{ResourceAttributes: &attributes}}
	switch subject := binding.Subjects[i]; subject.Kind {
	case rbacv1.GroupKind:
		review.Spec.Groups = []string{subject.Name}
	case rbacv1.ServiceAccountKind:
		review.Spec.User = serviceaccount.MakeUsername(subject.Namespace, subject.Name)
	default:
		review.Spec.User = subject.Name
	}
	for delay := time.Millisecond; delay < confirmTimeout; delay *= 2 {
		answer, err := p.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		if err != nil {
			return fmt.Errorf("confirming that RoleBinding %q is in force: %w", binding.Name, err)
		}
		if answer.Status.Allowed {
			break
		}
		worker.Pause(ctx, delay)
	}
	return nil
}
