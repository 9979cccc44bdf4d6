package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/status"
)

// bindingsIn returns the RoleBindings of the namespaces, and the namespaces where the caller may not read them.
func (s *session) bindingsIn(ctx context.Context, namespaces ...string) (bindings []rbacv1.RoleBinding, forbidden []string, err error) {
	lists, errs := fanOut(namespaces, func(namespace string) (*rbacv1.RoleBindingList, error) {
		return s.kube.RbacV1().RoleBindings(namespace).List(ctx, metav1.ListOptions{})
	})
	for i, err := range errs {
		switch {
		case apierrors.IsForbidden(err):
			forbidden = append(forbidden, namespaces[i])
		case err != nil:
			return nil, nil, err
		default:
			bindings = append(bindings, lists[i].Items...)
		}
	}
	return bindings, forbidden, nil
}

// forMembers reports whether the binding is one that Tenantry makes of a list of members.
func forMembers(binding *rbacv1.RoleBinding) bool {
	return managed(binding) && strings.HasPrefix(binding.Name, validation.ReservedNamePrefix)
}

func binds(binding *rbacv1.RoleBinding, match func(v1alpha1.Subject) bool) bool {
	return slices.ContainsFunc(boundSubjects(binding.Subjects, binding.Namespace), match)
}

// unbind takes the subjects that match out of the hand-made bindings, and deletes a binding that has none left.
// It returns how many bindings it changed.
func (s *session) unbind(ctx context.Context, bindings []rbacv1.RoleBinding, match func(v1alpha1.Subject) bool) (int, error) {
	bindings = slices.DeleteFunc(slices.Clone(bindings), func(binding rbacv1.RoleBinding) bool { return managed(&binding) || !binds(&binding, match) })
	outcomes, errs := fanOut(bindings, func(seen rbacv1.RoleBinding) (outcome string, err error) {
		client := s.kube.RbacV1().RoleBindings(seen.Namespace)
		err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
			binding, err := client.Get(ctx, seen.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			binding.Subjects = slices.DeleteFunc(binding.Subjects, func(subject rbacv1.Subject) bool { return match(access.FromRBAC(subject, seen.Namespace)) })
			// A binding that a finalizer holds would go on granting, so it is emptied instead.
			if len(binding.Subjects) == 0 && len(binding.Finalizers) == 0 {
				outcome = "deleted"
				return client.Delete(ctx, binding.Name, *metav1.NewRVDeletionPrecondition(binding.ResourceVersion))
			}
			outcome = "changed"
			_, err = client.Update(ctx, binding, metav1.UpdateOptions{FieldManager: fieldManager})
			return err
		})
		if apierrors.IsNotFound(err) {
			return "deleted", nil
		}
		return outcome, err
	})
	for i, outcome := range outcomes {
		if name := bindings[i].Namespace + "/" + bindings[i].Name; errs[i] != nil {
			errs[i] = fmt.Errorf("RoleBinding %s still grants access: %w", name, errs[i])
		} else {
			s.out.printf("RoleBinding %s %s", name, outcome)
		}
	}
	return len(bindings), errors.Join(errs...)
}

// maxSweeps bounds the race with a controller, or the leaver, that makes bindings again.
const maxSweeps = 5

// sweep cleans hand-made bindings until it finds none, and fails if any other binding still names a leaver.
func (s *session) sweep(ctx context.Context, namespaces []string, leaves func(v1alpha1.Subject) bool) (swept bool, err error) {
	for range maxSweeps {
		bindings, forbidden, err := s.bindingsIn(ctx, namespaces...)
		if err != nil {
			return swept, err
		}
		changed, err := s.unbind(ctx, bindings, leaves)
		if err != nil {
			return true, err
		}
		if changed > 0 {
			swept = true
			continue
		}
		var kept []string
		for i := range bindings {
			if binds(&bindings[i], leaves) {
				kept = append(kept, bindings[i].Namespace+"/"+bindings[i].Name)
			}
		}
		if len(kept) > 0 {
			err = fmt.Errorf("access remains through RoleBindings that Tenantry keeps, so a platform admin must change the tenant's resources, its Keystone users or a template: %s", status.Names(kept))
		}
		if len(forbidden) > 0 {
			err = errors.Join(err, fmt.Errorf("access may remain, since you may not list RoleBindings in: %s", status.Names(forbidden)))
		}
		return swept, err
	}
	return true, errors.New("access remains: something makes the RoleBindings again as they are removed")
}
