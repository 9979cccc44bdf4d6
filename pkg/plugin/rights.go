package plugin

import (
	"context"
	"fmt"
	"path"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/status"
)

type right = authorizationv1.ResourceAttributes

// overAll is a platform admin's right on one of Tenantry's resources.
func overAll(verb, resource, name string) right {
	return right{Verb: verb, Group: v1alpha1.GroupName, Resource: resource, Subresource: "all", Name: name}
}

// require finds out before the first change whether a later step would be refused.
func (s *session) require(ctx context.Context, refusal string, rights ...right) error {
	reviews, errs := fanOut(rights, func(right right) (*authorizationv1.SelfSubjectAccessReview, error) {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}
		return s.kube.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	})
	if err := firstError(errs); err != nil {
		return err
	}
	var missing []string
	for i, review := range reviews {
		if !review.Status.Allowed {
			missing = append(missing, rights[i].Verb+" "+path.Join(rights[i].Resource, rights[i].Subresource))
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%s; you may not: %s", refusal, status.Names(missing))
	}
	return nil
}
