package plugin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// moveAnnotation holds, on the namespace, the Workspace as it was before a move that is not finished.
// For part of a move there is no Workspace, so this is what a second run goes by.
const moveAnnotation = v1alpha1.GroupName + "/moving"

type moveOptions struct {
	confirmFlags
	to         string
	keepAccess bool
}

// move is the state of one, as found and as wanted.
type move struct {
	*arrival
	*moveOptions
	// live is the Workspace that exists now, if any. original is the one from before the move.
	live, original, wanted *v1alpha1.Workspace
}

func (s *session) moveCommand() *cobra.Command {
	var o moveOptions
	cmd := &cobra.Command{
		Use:   "move WORKSPACE --to TENANT",
		Short: "Move a workspace to another tenant, with its data",
		Long: `Show the impact, ask, and move a workspace to another tenant. This is for cluster admins.
The namespace keeps its name, workloads and volumes. The old tenant loses access before the new one gains it:
the workspace's manager and members go, hand-made RoleBindings keep only the namespace's own ServiceAccounts, and
Secrets that Tenantry copied in are deleted. Templates and namespace metadata stay where the new tenant allows them.
Between the two tenants the namespace has no quota or guardrails, and only its own ServiceAccounts have access.
After a failure, run the command again. To go back instead, run it with the old tenant.`,
		Example: "  kubectl tenantry move acme-web --to globex",
		Args:    arguments(1, 1), ValidArgsFunction: completeFirst(s.completeNames("workspaces")),
		RunE: s.connected(func(ctx context.Context, args []string) error { return s.move(ctx, args[0], &o) }),
	}
	o.addTo(cmd)
	s.tenantFlag(cmd, &o.to, "to", "the tenant that gets the workspace")
	cmd.Flags().BoolVar(&o.keepAccess, "keep-access", false, "keep the workspace's manager, its members and its hand-made RoleBindings")
	cobra.CheckErr(cmd.MarkFlagRequired("to"))
	return cmd
}

func (s *session) move(ctx context.Context, name string, o *moveOptions) error {
	rights := []right{
		overAll("patch", "workspaces", name), overAll("delete", "workspaces", name), overAll("create", "workspaces", ""),
		{Verb: "patch", Resource: "namespaces", Name: name}, {Verb: "update", Group: rbacv1.GroupName, Resource: "rolebindings", Namespace: name},
	}
	for _, resource := range slices.Concat(oldRules, oldSecrets, []schema.GroupVersionResource{rbacv1.SchemeGroupVersion.WithResource("rolebindings")}) {
		for _, verb := range []string{"list", "delete"} {
			rights = append(rights, right{Verb: verb, Group: resource.Group, Resource: resource.Resource, Namespace: name})
		}
	}
	if err := s.require(ctx, "move is for cluster admins", rights...); err != nil {
		return err
	}
	m, err := s.findMove(ctx, name, o)
	if err != nil {
		return err
	}
	if m.arrived() && m.namespace.Annotations[moveAnnotation] == "" {
		s.err.printf("Workspace %q is in tenant %q already.", name, o.to)
		return nil
	}
	if err := m.plan(ctx); err != nil {
		return err
	}
	if goAhead, err := s.confirm(ctx, &o.confirmFlags, fmt.Sprintf("move workspace %q to tenant %q", name, o.to), &m.impact); !goAhead {
		return err
	}
	if err := m.run(ctx); err != nil {
		return fmt.Errorf("%w\nThe move is unfinished and the data is intact. Run the same command again to go on", err)
	}
	s.out.printf("workspace %q moved to tenant %q", name, o.to)
	return nil
}

func (m *move) arrived() bool {
	return m.live != nil && m.live.DeletionTimestamp == nil && m.live.Spec.Tenant == m.to
}

func (s *session) findMove(ctx context.Context, name string, o *moveOptions) (*move, error) {
	m := &move{moveOptions: o}
	live, missing := s.workspaces.Get(ctx, name, metav1.GetOptions{})
	if missing == nil {
		m.live, m.original = live, live.DeepCopy()
	} else if !apierrors.IsNotFound(missing) {
		return nil, missing
	}
	namespace, err := s.kube.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, cmp.Or(missing, err)
	}
	record := namespace.Annotations[moveAnnotation]
	var recorded v1alpha1.Workspace
	switch {
	case record == "" && missing != nil:
		return nil, fmt.Errorf("%w; to take over its namespace, use: kubectl tenantry adopt %s --tenant %s", missing, name, o.to)
	case record == "" && live.DeletionTimestamp != nil:
		return nil, fmt.Errorf("workspace %q is being deleted", name)
	case record == "" && namespace.Annotations[v1alpha1.WorkspaceUIDAnnotation] != string(live.UID):
		return nil, fmt.Errorf("workspace %q does not hold its namespace: %s", name, ready(live.Status.CommonStatus).Message)
	case record == "":
	case json.Unmarshal([]byte(record), &recorded) != nil || recorded.Name != name:
		return nil, fmt.Errorf("the annotation %s of namespace %q is damaged; remove it", moveAnnotation, name)
	case m.live != nil && m.live.UID == recorded.UID:
		// The workspace may have been edited since, but these two were changed by the move itself.
		m.original.Spec.DeletionPolicy, m.original.Spec.Adopt = recorded.Spec.DeletionPolicy, recorded.Spec.Adopt
	default:
		m.original = &recorded
	}
	m.arrival, err = s.newArrival(ctx, namespace, o.to)
	m.leaving = m.original.Spec.Tenant
	return m, err
}

// returning reports whether an unfinished move is taken back, in which case nothing is dropped.
func (m *move) returning() bool { return m.original.Spec.Tenant == m.to }

// losesAccess is true of everyone but the workloads, whose ServiceAccounts move along.
func (m *move) losesAccess(subject v1alpha1.Subject) bool {
	return !m.keepAccess && !m.returning() && access.HomeNamespace(subject) != m.namespace.Name
}

func (m *move) plan(ctx context.Context) error {
	if m.arrived() {
		m.addf(informs, "workspace", "it is in tenant %q, and only the last steps are left", m.to)
		return nil
	}
	m.wanted = m.successor()
	if m.returning() {
		return m.room(ctx, m.wanted)
	}
	m.addf(informs, "access", "lost by the members of tenant %q", m.leaving)
	m.addf(warns, "access", "they may have copied Secrets and ServiceAccount tokens, so rotate those")
	if m.live != nil && (m.live.Spec.Placement != nil || len(m.live.Status.Clusters) > 0) {
		m.addf(blocks, "workspace", "it is or was placed on member clusters, and its namespaces there cannot be moved")
	}
	if owners := ownerNames(m.namespace); owners != "" {
		m.addf(warns, "owners", "the cluster will delete the namespace, with its data, once %s is gone", owners)
	}
	return together(
		func() error { return m.assess(ctx, m.wanted) },
		func() error {
			if m.keepAccess {
				return m.handMade(ctx, "stays, and gives", func(v1alpha1.Subject) bool { return true })
			}
			return m.handMade(ctx, "will no longer give", m.losesAccess)
		},
		func() error { return m.planLeftovers(ctx) },
	)
}

// successor returns the Workspace to create, and reports what does not carry over.
func (m *move) successor() *v1alpha1.Workspace {
	const topic = "workspace"
	old := m.original.DeepCopy()
	delete(old.Annotations, corev1.LastAppliedConfigAnnotation)
	workspace := &v1alpha1.Workspace{ObjectMeta: metav1.ObjectMeta{Name: old.Name, Labels: old.Labels, Annotations: old.Annotations}, Spec: old.Spec}
	spec := &workspace.Spec
	spec.Tenant, spec.Adopt, spec.DeletionPolicy = m.to, true, v1alpha1.DeletionRetain
	drop := func(gone bool, what string) bool {
		if gone {
			m.addf(warns, topic, "it loses %s", what)
		}
		return gone
	}
	if drop(spec.Expires != nil && spec.Expires.Time.Before(time.Now().Add(m.timeout)), "its expiry, which is due") {
		spec.Expires = nil
	}
	// Grants that have ended must not start again.
	inForce := access.WorkspaceGrants(m.original, nil)
	if spec.Manager != nil && drop(m.losesAccess(*spec.Manager) || !slices.Contains(inForce, spec.Manager.As(access.RoleManager)), "its manager, "+spec.Manager.String()) {
		spec.Manager = nil
	}
	if m.returning() {
		return workspace
	}
	spec.Templates = slices.DeleteFunc(spec.Templates, func(template v1alpha1.TemplateReference) bool {
		allowed := m.tenant.Spec.Templates != nil && slices.Contains(m.tenant.Spec.Templates.Allowed, template.Name)
		return drop(!allowed, fmt.Sprintf("the template %q, which is not among those that the new tenant allows", template.Name))
	})
	spec.Members = slices.DeleteFunc(spec.Members, func(member v1alpha1.Member) bool {
		return drop(m.losesAccess(member.Subject()), fmt.Sprintf("the member %s (%s)", member.Subject(), member.Role))
	})
	for _, key := range spec.NamespaceMetadata.Keys() {
		if drop(!slices.Contains(m.tenant.Spec.Policy.AllowedNamespaceMetadata, key), fmt.Sprintf("the namespace's %q, which the new tenant does not allow", key)) {
			delete(spec.NamespaceMetadata.Labels, key)
			delete(spec.NamespaceMetadata.Annotations, key)
		}
	}
	if drop(len(spec.Quotas) > 0, "its caps and reservations, which were parts of the old tenant's quotas") {
		spec.Quotas = nil
	}
	spec.Placement = nil
	return workspace
}
