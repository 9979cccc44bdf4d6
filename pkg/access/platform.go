package access

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// allSubresource exists only in RBAC rules, where it marks rights over every object of a kind.
const allSubresource = "all"

// Platform asks the cluster who is a platform admin.
type Platform struct {
	Authorizer authorizer.UnconditionalAuthorizer
}

// Allows reports whether the cluster's RBAC gives the request's user the verb on any object of the resource,
// or on the named one. If the cluster cannot say, the answer is an error.
func (p Platform) Allows(ctx context.Context, verb, resource, name string) (bool, error) {
	caller, _ := request.UserFrom(ctx)
	decision, _, err := p.Authorizer.Authorize(ctx, authorizer.AttributesRecord{
		User: caller, Verb: verb, ResourceRequest: true,
		APIGroup: v1alpha1.GroupName, APIVersion: v1alpha1.SchemeGroupVersion.Version,
		Resource: resource, Subresource: allSubresource, Name: name,
	})
	if decision == authorizer.DecisionAllow {
		return true, nil
	}
	if err != nil {
		return false, apierrors.NewServiceUnavailable(fmt.Sprintf("the cluster could not review your access: %v", err))
	}
	return false, nil
}

// CallerFrom returns the caller of an authenticated request.
func CallerFrom(ctx context.Context) Caller {
	if info, ok := request.UserFrom(ctx); ok {
		return NewCaller(info)
	}
	return Caller{}
}
