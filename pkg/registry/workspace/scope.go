package workspace

import (
	"context"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/catalog"
	"github.com/tenantry/tenantry/pkg/registry"
	"github.com/tenantry/tenantry/pkg/store"
)

type scope struct{ catalog *catalog.Catalog }

func (s scope) Hold(ctx context.Context) error { return s.catalog.Recovery.Hold(ctx) }

func (s scope) Standing(caller access.Caller, workspace *v1alpha1.Workspace) access.Standing {
	return caller.In(s.catalog.Tenants.Get(workspace.Spec.Tenant))
}

func (s scope) Viewer(caller access.Caller) registry.Viewer[*v1alpha1.Workspace] {
	v := viewer{catalog: s.catalog, caller: caller, standings: map[string]access.Standing{}}
	for tenant := range catalog.Naming(s.catalog.TenantsNaming, caller) {
		v.standings[tenant.Name] = caller.In(tenant)
	}
	return v
}

type viewer struct {
	catalog *catalog.Catalog
	caller  access.Caller
	// standings has the tenants that name the caller. In all others it is a stranger.
	standings map[string]access.Standing
}

func (v viewer) Candidates() []*v1alpha1.Workspace {
	candidates := catalog.Naming(v.catalog.WorkspacesNaming, v.caller)
	for tenant, standing := range v.standings {
		if standing.SeesAllWorkspaces() {
			candidates.Insert(v.catalog.WorkspacesOfTenant(tenant)...)
		}
	}
	return candidates.UnsortedList()
}

func (v viewer) Sees(workspace *v1alpha1.Workspace) bool {
	standing, named := v.standings[workspace.Spec.Tenant]
	if !named {
		standing = v.caller.In(nil)
	}
	return access.Decide(access.Request{Verb: access.Read, Standing: standing, Old: workspace}).Allowed()
}

// Outdated spots the changes to a tenant that show or hide workspaces with no event of their own.
func (v viewer) Outdated(change store.Change) bool {
	old, _ := change.Old.(*v1alpha1.Tenant)
	current, _ := change.New.(*v1alpha1.Tenant)
	if old == current || old != nil && current != nil && access.SameGrants(old, current) {
		return false
	}
	return !v.caller.In(old).SeesSameWorkspaces(v.caller.In(current))
}
