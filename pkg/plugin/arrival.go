package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/capsule"
	"github.com/tenantry/tenantry/pkg/status"
)

const podSecurityLabel = "pod-security.kubernetes.io/enforce"

// arrival is a namespace that is about to join a tenant, by adoption or by a move.
type arrival struct {
	*session
	impact
	namespace *corev1.Namespace
	tenant    *v1alpha1.Tenant
	// siblings are the tenant's other workspaces.
	siblings []v1alpha1.Workspace
	// leaving is the tenant that the namespace moves out of, if any.
	leaving string
}

func (s *session) newArrival(ctx context.Context, namespace *corev1.Namespace, tenant string) (a *arrival, err error) {
	a = &arrival{session: s, namespace: namespace}
	a.tenant, a.siblings, err = s.tenantWithWorkspaces(ctx, tenant)
	a.siblings = slices.DeleteFunc(a.siblings, func(sibling v1alpha1.Workspace) bool { return sibling.Name == namespace.Name })
	return a, err
}

// assess finds what the tenant would mean for what is in the namespace. It changes nothing.
func (a *arrival) assess(ctx context.Context, workspace *v1alpha1.Workspace) error {
	checks := map[string]func(context.Context, string) error{
		"pod security": a.podSecurity, "guardrails": a.guardrails, "quota": a.quota, "network": a.network, "trust": a.trust,
		"volumes": func(ctx context.Context, topic string) error {
			claims, err := a.describeClaims(ctx, a.namespace.Name, false)
			if len(claims) > 0 {
				a.addf(informs, topic, "the data stays, and the tenant's people can reach it: %s", status.Names(claims))
			}
			return err
		},
	}
	calls := []func() error{func() error { return a.room(ctx, workspace) }}
	for topic, check := range checks {
		calls = append(calls, func() error {
			err := check(ctx, topic)
			if apierrors.IsForbidden(err) {
				a.addf(unchecked, topic, "%v", err)
				return nil
			}
			return err
		})
	}
	return together(calls...)
}

// room asks the server whether it would take the workspace.
func (a *arrival) room(ctx context.Context, workspace *v1alpha1.Workspace) error {
	const topic = "tenant"
	name := a.tenant.Name
	if a.namespace.DeletionTimestamp != nil {
		a.addf(blocks, topic, "namespace %q is being deleted", a.namespace.Name)
	}
	_, err := a.workspaces.Create(ctx, workspace, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	// While the old Workspace exists, the server checks all but these two.
	switch limit := int(ptr.Deref(a.tenant.Spec.MaxWorkspaces, 0)); {
	case a.tenant.DeletionTimestamp != nil:
		a.addf(blocks, topic, "tenant %q is being deleted", name)
	case len(a.siblings) >= limit:
		a.addf(blocks, topic, "tenant %q has %d of %d workspaces; raise its spec.maxWorkspaces", name, len(a.siblings), limit)
	case apierrors.IsInvalid(err), apierrors.IsForbidden(err):
		a.addf(blocks, topic, "%v", err)
	case err != nil && !apierrors.IsAlreadyExists(err):
		return err
	}
	if condition := ready(a.tenant.Status.CommonStatus); condition.Status == metav1.ConditionFalse && condition.Reason != status.ReasonRollingOut {
		a.addf(warns, topic, "tenant %q is not ready: %s", name, condition.Message)
	}
	if a.tenant.Spec.Cordon != nil {
		a.addf(warns, topic, "tenant %q is cordoned, so the namespace will be too", name)
	}
	var gaining []string
	for _, member := range access.TenantGrants(a.tenant) {
		if member.Role != v1alpha1.RoleCreator {
			gaining = append(gaining, fmt.Sprintf("%s (%s)", member.Subject(), member.Role))
		}
	}
	if len(gaining) > 0 {
		a.addf(informs, "access", "gained by: %s", status.Names(gaining))
	}
	return nil
}

// podSecurity has the cluster try the running pods against the tenant's level.
func (a *arrival) podSecurity(ctx context.Context, topic string) error {
	level, current := a.tenant.Spec.Policy.PodSecurity, v1alpha1.PodSecurityLevel(a.namespace.Labels[podSecurityLabel])
	if level == current {
		a.addf(informs, topic, "the level stays %s", level)
		return nil
	}
	if capsule.StricterLevel(current, level) {
		a.addf(warns, topic, "the level is lowered from %s to the tenant's, %s", current, level)
		return nil
	}
	violated := false
	ctx = withWarnings(ctx, func(text string) {
		violated = true
		a.addf(warns, topic, "%s", text)
	})
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, podSecurityLabel, level)
	_, err := a.kube.CoreV1().Namespaces().Patch(ctx, a.namespace.Name, types.MergePatchType, patch, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
	switch {
	case err != nil:
	case violated:
		a.addf(warns, topic, "these pods keep running, but their replacements will be refused")
	default:
		a.addf(informs, topic, "the level becomes %s, and no pod breaks it", level)
	}
	return err
}

func (a *arrival) network(ctx context.Context, topic string) error {
	isolation := a.tenant.Spec.Policy.NetworkIsolation
	if isolation == v1alpha1.IsolateNone {
		a.addf(informs, topic, "the tenant adds no isolation")
		return nil
	}
	a.addf(informs, topic, "other tenants' pods cannot connect (networkIsolation is %s)", isolation)
	policies, err := a.kube.NetworkingV1().NetworkPolicies(a.namespace.Name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var own []string
	for i := range policies.Items {
		if policy := &policies.Items[i]; !writtenByTenantry(policy) && slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
			own = append(own, policy.Name)
		}
	}
	if len(own) > 0 {
		a.addf(warns, topic, "policies add up, so Tenantry's admits namespaces of no tenant even where these do not: %s", status.Names(own))
	}
	return nil
}

// trust finds the rights that the namespace's ServiceAccounts hold elsewhere, since its new admins can act as them.
func (a *arrival) trust(ctx context.Context, topic string) error {
	home := a.namespace.Name
	lives := func(subject v1alpha1.Subject) bool { return access.HomeNamespace(subject) == home }
	found := func(tenant, where string) {
		switch {
		case tenant == a.tenant.Name:
		case tenant != "" && tenant == a.leaving:
			a.addf(blocks, topic, "ServiceAccounts of %q are named by %s, so the new tenant could act in the old one; remove them there first", home, where)
		default:
			a.addf(warns, topic, "ServiceAccounts of %q are named by %s, and the tenant's people can act as them", home, where)
		}
	}
	isMember := func(member v1alpha1.Member) bool { return lives(member.Subject()) }

	tenants, err := a.tenants.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range tenants.Items {
		if tenant := &tenants.Items[i]; slices.ContainsFunc(access.TenantGrants(tenant), isMember) {
			found(tenant.Name, fmt.Sprintf("tenant %q", tenant.Name))
		}
	}
	workspaces, err := a.workspaces.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	tenantOf := map[string]string{}
	for i := range workspaces.Items {
		workspace := &workspaces.Items[i]
		tenantOf[workspace.Name] = workspace.Spec.Tenant
		if workspace.Name != home && slices.ContainsFunc(access.WorkspaceGrants(workspace, nil), isMember) {
			found(workspace.Spec.Tenant, fmt.Sprintf("workspace %q", workspace.Name))
		}
	}
	bindings, err := a.kube.RbacV1().RoleBindings(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range bindings.Items {
		if binding := &bindings.Items[i]; binding.Namespace != home && !forMembers(binding) && binds(binding, lives) {
			found(tenantOf[binding.Namespace], "RoleBinding "+binding.Namespace+"/"+binding.Name)
		}
	}
	clusterBindings, err := a.kube.RbacV1().ClusterRoleBindings().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range clusterBindings.Items {
		if binding := &clusterBindings.Items[i]; slices.ContainsFunc(boundSubjects(binding.Subjects, ""), lives) {
			found("", fmt.Sprintf("ClusterRoleBinding %q", binding.Name))
		}
	}
	return nil
}

// handMade reports, after a verdict, the hand-made bindings that name a subject which matches.
func (a *arrival) handMade(ctx context.Context, verdict string, match func(v1alpha1.Subject) bool) error {
	const topic = "bindings"
	bindings, forbidden, err := a.bindingsIn(ctx, a.namespace.Name)
	if len(forbidden) > 0 {
		a.addf(unchecked, topic, "you may not list RoleBindings")
	}
	for i := range bindings {
		binding := &bindings[i]
		subjects := slices.DeleteFunc(boundSubjects(binding.Subjects, binding.Namespace), func(subject v1alpha1.Subject) bool { return !match(subject) })
		if len(subjects) > 0 && !writtenByTenantry(binding) {
			a.addf(warns, topic, "RoleBinding %q %s %s to: %s", binding.Name, verdict, binding.RoleRef.Name, status.Names(names(subjects)))
		}
	}
	return err
}

// describeClaims names a namespace's claims with their sizes, and if asked with what their deletion does to the data.
func (s *session) describeClaims(ctx context.Context, namespace string, withFate bool) ([]string, error) {
	claims, err := s.kube.CoreV1().PersistentVolumeClaims(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var texts []string
	for i := range claims.Items {
		claim := &claims.Items[i]
		facts := []string{claim.Spec.Resources.Requests.Storage().String()}
		if withFate && claim.Spec.VolumeName != "" {
			switch volume, err := s.kube.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{}); {
			case err != nil:
				facts = append(facts, "its volume could not be read")
			case volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain:
				facts = append(facts, "its volume is retained")
			default:
				facts = append(facts, "its data is destroyed")
			}
		}
		texts = append(texts, claim.Name+" ("+strings.Join(facts, ", ")+")")
	}
	return texts, nil
}
