package localcluster

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// controllersHaveRun passes once pods can be created and every aggregated ClusterRole has its rules.
// Until then, a binding to "admin" grants nothing.
func (c *ControlPlane) controllersHaveRun(ctx context.Context) error {
	if err := c.get(ctx, "/api/v1/namespaces/default/serviceaccounts/default"); err != nil {
		return fmt.Errorf("get the default ServiceAccount: %w", err)
	}
	roles, err := c.client.RbacV1().ClusterRoles().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range roles.Items {
		if err := checkAggregated(&roles.Items[i], roles.Items); err != nil {
			return err
		}
	}
	return nil
}

// discoversTenantry passes once kubectl can find Tenantry's kinds. kube-apiserver caches discovery,
// so this can lag behind a successful list.
func (c *ControlPlane) discoversTenantry() error {
	// Other APIServices may be down; only the presence of this one counts.
	_, lists, err := c.client.Discovery().ServerGroupsAndResources()
	for _, list := range lists {
		if list.GroupVersion == groupVersion && len(list.APIResources) > 0 {
			return nil
		}
	}
	return errors.Join(errors.New("discovery lacks "+groupVersion), err)
}

func checkAggregated(role *rbacv1.ClusterRole, all []rbacv1.ClusterRole) error {
	if role.AggregationRule == nil {
		return nil
	}
	for _, labelSelector := range role.AggregationRule.ClusterRoleSelectors {
		selector, err := metav1.LabelSelectorAsSelector(&labelSelector)
		if err != nil {
			return err
		}
		for _, member := range all {
			if !selector.Matches(labels.Set(member.Labels)) {
				continue
			}
			for _, rule := range member.Rules {
				if !slices.ContainsFunc(role.Rules, func(have rbacv1.PolicyRule) bool { return reflect.DeepEqual(have, rule) }) {
					return fmt.Errorf("ClusterRole %s lacks the rules of %s", role.Name, member.Name)
				}
			}
		}
	}
	return nil
}
