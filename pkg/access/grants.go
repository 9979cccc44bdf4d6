package access

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// RoleManager is the role of a workspace's manager. It is never written in a list of members.
const RoleManager v1alpha1.Role = "manager"

// expired goes by status and not by the clock. An expiry is then a write like any other: every replica,
// list and watch sees it at the same revision.
func expired(member v1alpha1.Member, through *metav1.Time) bool {
	return member.Expires != nil && through != nil && !through.Before(member.Expires)
}

// Expiries returns the latest expiry that has passed, never earlier than the previous one, and the next one to come.
func Expiries(members []v1alpha1.Member, previous *metav1.Time, now time.Time) (passed, next *metav1.Time) {
	passed = previous
	for _, member := range members {
		switch {
		case member.Expires == nil:
		case member.Expires.After(now):
			if next == nil || member.Expires.Before(next) {
				next = member.Expires
			}
		case passed == nil || passed.Before(member.Expires):
			passed = member.Expires
		}
	}
	return passed, next
}

// TenantGrants returns the tenant's members whose role is in force.
func TenantGrants(tenant *v1alpha1.Tenant) []v1alpha1.Member {
	if tenant.Status.ExpiredThrough == nil {
		return tenant.AllMembers()
	}
	return slices.DeleteFunc(slices.Clone(tenant.AllMembers()), func(member v1alpha1.Member) bool {
		return expired(member, tenant.Status.ExpiredThrough)
	})
}

// Barred returns the subjects that hold nothing in the tenant's workspaces, whatever those say:
// the ones that left the tenant, and the ones whose every role in it has expired.
func Barred(tenant *v1alpha1.Tenant) sets.Set[v1alpha1.Subject] {
	if tenant.Status.ExpiredThrough == nil && len(tenant.Status.Offboarding) == 0 {
		return nil
	}
	barred := sets.New(tenant.Status.Offboarding...)
	for _, member := range tenant.Spec.Members {
		if expired(member, tenant.Status.ExpiredThrough) {
			barred.Insert(Canonical(member.Subject()))
		}
	}
	for _, member := range TenantGrants(tenant) {
		barred.Delete(Canonical(member.Subject()))
	}
	return barred
}

// SameGrants reports whether two versions of a tenant are sure to grant the same, without reading their members.
func SameGrants(a, b *v1alpha1.Tenant) bool {
	return a.UID == b.UID && a.Generation == b.Generation && slices.Equal(a.KeystoneMembers(), b.KeystoneMembers()) &&
		a.Status.ExpiredThrough.Equal(b.Status.ExpiredThrough) && slices.Equal(a.Status.Offboarding, b.Status.Offboarding)
}

// WorkspaceGrants returns the workspace's manager and members whose role is in force.
func WorkspaceGrants(workspace *v1alpha1.Workspace, barred sets.Set[v1alpha1.Subject]) []v1alpha1.Member {
	var grants []v1alpha1.Member
	if manager := workspace.Spec.Manager; manager != nil && !meta.IsStatusConditionTrue(workspace.Status.Conditions, v1alpha1.ConditionManagerRevoked) {
		grants = append(grants, manager.As(RoleManager))
	}
	return slices.DeleteFunc(append(grants, workspace.Spec.Members...), func(member v1alpha1.Member) bool {
		return expired(member, workspace.Status.ExpiredThrough) || barred.Has(Canonical(member.Subject()))
	})
}

// ForgetManager clears what status says about a workspace's former manager.
func ForgetManager(workspace *v1alpha1.Workspace) {
	workspace.Status.ManagerUID = ""
	meta.RemoveStatusCondition(&workspace.Status.Conditions, v1alpha1.ConditionManagerRevoked)
}

// Roles are the roles that a caller holds.
type Roles []v1alpha1.Role

// Has reports whether the role is among them.
func (r Roles) Has(role v1alpha1.Role) bool { return slices.Contains(r, role) }

func (c Caller) rolesIn(grants []v1alpha1.Member) Roles {
	var roles Roles
	for _, member := range grants {
		if c.Subjects.Has(member.Subject()) && !roles.Has(member.Role) {
			roles = append(roles, member.Role)
		}
	}
	return roles
}

// Standing is what one tenant means for one caller.
type Standing struct {
	Caller Caller
	// Roles are the caller's roles in the tenant.
	Roles  Roles
	barred sets.Set[v1alpha1.Subject]
}

// In returns the caller's standing in a tenant, which is nil if it does not exist.
func (c Caller) In(tenant *v1alpha1.Tenant) Standing {
	if tenant == nil {
		return Standing{Caller: c}
	}
	standing := Standing{Caller: c, Roles: c.rolesIn(TenantGrants(tenant))}
	if barred := Barred(tenant); len(barred) > 0 {
		standing.barred = barred.Intersection(c.Subjects)
	}
	return standing
}

// RolesOn returns the caller's roles on one of the tenant's workspaces.
func (s Standing) RolesOn(workspace *v1alpha1.Workspace) Roles {
	roles := s.inherited()
	for _, role := range s.Caller.rolesIn(WorkspaceGrants(workspace, s.barred)) {
		if !roles.Has(role) {
			roles = append(roles, role)
		}
	}
	return roles
}

// inherited returns the roles that reach into every workspace.
func (s Standing) inherited() Roles {
	return slices.DeleteFunc(slices.Clone(s.Roles), func(role v1alpha1.Role) bool { return role == v1alpha1.RoleCreator })
}

// SeesAllWorkspaces reports whether a role in the tenant shows the caller all of its workspaces.
func (s Standing) SeesAllWorkspaces() bool {
	return slices.ContainsFunc(s.Roles, func(role v1alpha1.Role) bool { return role != v1alpha1.RoleCreator })
}

// SeesSameWorkspaces reports whether two standings of one caller show the same workspaces.
func (s Standing) SeesSameWorkspaces(other Standing) bool {
	return s.SeesAllWorkspaces() == other.SeesAllWorkspaces() && (s.SeesAllWorkspaces() || s.barred.Equal(other.barred))
}
