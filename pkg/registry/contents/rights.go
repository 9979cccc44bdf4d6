package contents

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/parameters"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// checkRights applies RBAC's own rule against escalation to the author, since the server that writes the objects
// is exempt from it. The rights must hold in every namespace: the manifest will reach ones that do not exist yet.
func (c *Checker) checkRights(ctx context.Context, path *field.Path, manifest *unstructured.Unstructured, source Source) (*field.Error, error) {
	if manifest.GroupVersionKind().Group != rbacv1.GroupName {
		return nil, nil
	}
	var grant struct {
		Rules   []rbacv1.PolicyRule `json:"rules"`
		RoleRef rbacv1.RoleRef      `json:"roleRef"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, &grant); err != nil {
		return field.Invalid(path, field.OmitValueType{}, err.Error()), nil
	}
	text := fmt.Sprint(grant)
	if slices.ContainsFunc(source.Parameters, func(parameter v1alpha1.Parameter) bool { return strings.Contains(text, "${"+parameter.Name+"}") }) {
		return field.Forbidden(path, "rules and roleRef cannot hold parameters: a workspace could choose its own rights"), nil
	}

	exemption := authorizationv1.ResourceAttributes{Verb: "escalate", Group: rbacv1.GroupName, Resource: "roles"}
	if grant.RoleRef.Kind != "" {
		exemption.Verb, exemption.Resource, exemption.Name = "bind", strings.ToLower(grant.RoleRef.Kind)+"s", grant.RoleRef.Name
	}
	if exempt, err := c.holds(ctx, exemption); exempt || err != nil {
		return nil, err
	}
	rules, known := grant.Rules, true
	if grant.RoleRef.Kind != "" {
		var err error
		if rules, known, err = c.rulesOf(ctx, grant.RoleRef, source); err != nil {
			return nil, err
		}
	}
	if !known {
		return field.Forbidden(path, fmt.Sprintf("you may not bind %s %q, whose rules are not known", grant.RoleRef.Kind, grant.RoleRef.Name)), nil
	}
	return c.checkRules(ctx, path, rules)
}

func (c *Checker) rulesOf(ctx context.Context, ref rbacv1.RoleRef, source Source) ([]rbacv1.PolicyRule, bool, error) {
	if ref.Kind == "ClusterRole" {
		role, err := c.Host.Client.RbacV1().ClusterRoles().Get(ctx, ref.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil, false, nil
		}
		return role.Rules, true, err
	}
	for _, role := range source.Roles {
		if string(role.Name) == ref.Name {
			return role.Rules, true, nil
		}
	}
	for _, raw := range source.Resources {
		var role rbacv1.Role
		if manifest, err := parameters.Values(nil).Manifest(raw); err == nil && manifest.GetKind() == "Role" && manifest.GetName() == ref.Name {
			err := runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, &role)
			return role.Rules, err == nil, nil
		}
	}
	return nil, false, nil
}

func (c *Checker) checkRules(ctx context.Context, path *field.Path, rules []rbacv1.PolicyRule) (*field.Error, error) {
	for _, rule := range rules {
		for _, single := range rbacvalidation.BreakdownRule(rule) {
			// Rights to URLs mean nothing in a namespace.
			if len(single.Resources) == 0 {
				continue
			}
			attributes := authorizationv1.ResourceAttributes{Verb: single.Verbs[0], Group: single.APIGroups[0], Name: strings.Join(single.ResourceNames, "")}
			attributes.Resource, attributes.Subresource, _ = strings.Cut(single.Resources[0], "/")
			if held, err := c.holds(ctx, attributes); err != nil {
				return nil, err
			} else if !held {
				return field.Forbidden(path, fmt.Sprintf("grants rights that you do not hold in all namespaces, such as %q on %q in API group %q",
					attributes.Verb, single.Resources[0], attributes.Group)), nil
			}
		}
	}
	return nil, nil
}

func (c *Checker) holds(ctx context.Context, attributes authorizationv1.ResourceAttributes) (bool, error) {
	author, _ := request.UserFrom(ctx)
	decision, _, err := c.Authorizer.Authorize(ctx, authorizer.AttributesRecord{
		User: author, ResourceRequest: true, Verb: attributes.Verb, APIGroup: attributes.Group,
		Resource: attributes.Resource, Subresource: attributes.Subresource, Name: attributes.Name,
	})
	if decision == authorizer.DecisionAllow {
		return true, nil
	}
	return false, err
}
