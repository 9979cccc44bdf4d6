package tenant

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

func (scope) Standing(caller access.Caller, tenant *v1alpha1.Tenant) access.Standing {
	return caller.In(tenant)
}

func (s scope) Viewer(caller access.Caller) registry.Viewer[*v1alpha1.Tenant] {
	return viewer{s.catalog, caller}
}

type viewer struct {
	catalog *catalog.Catalog
	caller  access.Caller
}

func (v viewer) Candidates() []*v1alpha1.Tenant {
	return catalog.Naming(v.catalog.TenantsNaming, v.caller).UnsortedList()
}

func (v viewer) Sees(tenant *v1alpha1.Tenant) bool {
	return access.Decide(access.Request{Verb: access.Read, Standing: v.caller.In(tenant), Old: tenant}).Allowed()
}

// Outdated is never true: a tenant itself says who sees it.
func (viewer) Outdated(store.Change) bool { return false }
