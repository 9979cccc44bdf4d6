package access

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	apiequality "k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// Verb is what a caller wants to do with one object.
type Verb int

// The verbs. Read covers get, list and watch, and Update covers every kind of patch.
const (
	Read Verb = iota
	Create
	Update
	Delete
	// Orphan is a delete that keeps the object's dependents.
	Orphan
)

// Request is one verb on one Tenant or Workspace, by a caller who is not a platform admin.
type Request struct {
	Verb Verb
	// Standing is the caller's standing in the object's tenant, as stored.
	Standing Standing
	// Old is the stored object, and nil for a create. New is set for a create or an update.
	Old, New metav1.Object
}

// Decision is the answer to a Request. Its zero value allows.
type Decision struct {
	// Hidden means that the caller must not learn that the object exists.
	Hidden bool
	// Refusal tells the caller why not.
	Refusal string
}

// Allowed reports whether the request may go ahead.
func (d Decision) Allowed() bool { return d == Decision{} }

func refuse(format string, args ...any) Decision {
	return Decision{Refusal: fmt.Sprintf(format, args...)}
}

// Decide says what roles in a tenant allow. A platform admin for the verb may do whatever it refuses.
func Decide(request Request) Decision {
	target := request.Old
	if request.Verb == Create {
		target = request.New
	}
	switch target := target.(type) {
	case *v1alpha1.Tenant:
		return decideTenant(request, target)
	case *v1alpha1.Workspace:
		if request.Verb == Create {
			return decideNewWorkspace(request.Standing, target)
		}
		return decideWorkspace(request, target)
	default:
		return Decision{Hidden: true}
	}
}

func decideTenant(request Request, old *v1alpha1.Tenant) Decision {
	roles := request.Standing.Roles
	switch {
	case request.Verb == Create:
		return refuse("only a platform admin creates tenants")
	case len(roles) == 0:
		return Decision{Hidden: true}
	case request.Verb == Read:
		return Decision{}
	case request.Verb != Update:
		return refuse("only a platform admin deletes tenants")
	case !roles.Has(v1alpha1.RoleOwner):
		return refuse("only an owner of the tenant may change it")
	}

	changed := request.New.(*v1alpha1.Tenant)
	rest := changed.Spec
	rest.Members, rest.DisplayName = old.Spec.Members, old.Spec.DisplayName
	isOwner := func(member v1alpha1.Member) bool { return member.Role == v1alpha1.RoleOwner }
	switch {
	case !apiequality.Semantic.DeepEqual(rest, old.Spec):
		return refuse("an owner may change only spec.members and spec.displayName; ask a platform admin for the rest")
	case !maps.Equal(changed.Labels, old.Labels):
		return adminOnly("a tenant's labels")
	case !slices.ContainsFunc(changed.AllMembers(), isOwner):
		return refuse("an owner cannot remove the last owner; add another first")
	}
	return decideCommon(old, changed, old.Spec.Members, changed.Spec.Members)
}

func decideNewWorkspace(standing Standing, workspace *v1alpha1.Workspace) Decision {
	roles := standing.Roles
	if !roles.Has(v1alpha1.RoleOwner) && !roles.Has(v1alpha1.RoleCreator) {
		// The same words for any tenant, so that they do not tell whether one exists.
		return refuse("you are not an owner or creator of this workspace's tenant; " +
			`its name must start with your tenant's name and a dash, as in "TENANT-web", or spec.tenant must name your tenant`)
	}
	blank := &v1alpha1.Workspace{
		ObjectMeta: metav1.ObjectMeta{Finalizers: []string{v1alpha1.NamespaceFinalizer}},
		Spec:       v1alpha1.WorkspaceSpec{Tenant: workspace.Spec.Tenant, Manager: &standing.Caller.Self},
	}
	if manager := workspace.Spec.Manager; !roles.Has(v1alpha1.RoleOwner) && (manager == nil || *manager != standing.Caller.Self) {
		return refuse("a creator manages the workspaces it creates; leave spec.manager out")
	}
	return decideWorkspaceChange(roles, blank, workspace)
}

func decideWorkspace(request Request, old *v1alpha1.Workspace) Decision {
	if request.Verb == Read && request.Standing.SeesAllWorkspaces() {
		return Decision{}
	}
	roles := request.Standing.RolesOn(old)
	switch {
	case len(roles) == 0:
		return Decision{Hidden: true}
	case request.Verb == Read:
		return Decision{}
	case !roles.Has(v1alpha1.RoleOwner) && !roles.Has(RoleManager):
		return refuse("only an owner of the tenant or the workspace's manager may change or delete it")
	case request.Verb == Orphan:
		return refuse("only a platform admin may delete a workspace and keep its namespace")
	case request.Verb == Delete:
		return Decision{}
	}
	return decideWorkspaceChange(roles, old, request.New.(*v1alpha1.Workspace))
}

func decideWorkspaceChange(roles Roles, old, changed *v1alpha1.Workspace) Decision {
	was, is := &old.Spec, &changed.Spec
	policyChanged := was.DeletionPolicy != is.DeletionPolicy
	switch {
	case was.Adopt != is.Adopt:
		return adminOnly("spec.adopt")
	case policyChanged && (was.DeletionPolicy == v1alpha1.DeletionRetain || is.DeletionPolicy == v1alpha1.DeletionRetain):
		return adminOnly("spec.deletionPolicy to or from Retain")
	case !apiequality.Semantic.DeepEqual(overrides(was), overrides(is)):
		return adminOnly("spec.placement.overrides")
	case roles.Has(v1alpha1.RoleOwner):
	case !apiequality.Semantic.DeepEqual(was.Quotas, is.Quotas):
		return refuse("only an owner of the tenant may change spec.quotas")
	case !apiequality.Semantic.DeepEqual(was.Placement, is.Placement):
		return refuse("only an owner of the tenant may change spec.placement")
	case policyChanged && was.DeletionPolicy == v1alpha1.DeletionRefuse:
		return refuse("only an owner of the tenant may lift spec.deletionPolicy Refuse")
	}
	return decideCommon(old, changed, Named(old), Named(changed))
}

func overrides(spec *v1alpha1.WorkspaceSpec) []v1alpha1.Override {
	if spec.Placement == nil {
		return nil
	}
	return spec.Placement.Overrides
}

// Named returns everyone whom a workspace names, whether or not the role is in force.
func Named(workspace *v1alpha1.Workspace) []v1alpha1.Member {
	if workspace.Spec.Manager == nil {
		return workspace.Spec.Members
	}
	return append([]v1alpha1.Member{workspace.Spec.Manager.As(RoleManager)}, workspace.Spec.Members...)
}

func decideCommon(old, changed metav1.Object, oldMembers, members []v1alpha1.Member) Decision {
	switch {
	case !apiequality.Semantic.DeepEqual(old.GetOwnerReferences(), changed.GetOwnerReferences()):
		return adminOnly("metadata.ownerReferences")
	case !slices.Equal(old.GetFinalizers(), changed.GetFinalizers()):
		return adminOnly("metadata.finalizers")
	}
	for _, member := range members {
		same := func(other v1alpha1.Member) bool { return apiequality.Semantic.DeepEqual(member, other) }
		if member.Kind != v1alpha1.ServiceAccountKind && strings.HasPrefix(member.Name, "system:") && !slices.ContainsFunc(oldMembers, same) {
			return refuse("only a platform admin may give a role to %s %q, since its name starts with \"system:\"", member.Kind, member.Name)
		}
	}
	return Decision{}
}

func adminOnly(what string) Decision {
	return refuse("only a platform admin may change %s", what)
}
