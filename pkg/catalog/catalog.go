// Package catalog holds the tables of tenants, workspaces and templates, and the ways to look them up.
package catalog

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/store"
)

// Recovery says whether the store can be trusted. After a restore from an old backup it cannot, until an admin confirms.
type Recovery interface {
	// Hold returns an error while nothing may be done on the store's word. It may wait until it knows.
	Hold(ctx context.Context) error
	// Epoch rises with each confirmation. What is written in a later epoch overwrites any generation of an earlier one.
	Epoch() int64
}

type neverRestored struct{}

func (neverRestored) Hold(context.Context) error { return nil }
func (neverRestored) Epoch() int64               { return 0 }

// Catalog is the mirror of the three kinds that make up a workspace.
type Catalog struct {
	DB         *store.DB
	Recovery   Recovery
	Tenants    *store.Table[*v1alpha1.Tenant]
	Workspaces *store.Table[*v1alpha1.Workspace]
	Templates  *store.Table[*v1alpha1.WorkspaceTemplate]

	WorkspacesOfTenant store.Index[*v1alpha1.Workspace]

	// These two are keyed by Subject.String.
	TenantsNaming    store.Index[*v1alpha1.Tenant]
	WorkspacesNaming store.Index[*v1alpha1.Workspace]

	// These two are keyed by a namespace whose ServiceAccounts the object names.
	TenantsTrusting    store.Index[*v1alpha1.Tenant]
	WorkspacesTrusting store.Index[*v1alpha1.Workspace]

	// These two are keyed by a template's name.
	TenantsRequiring   store.Index[*v1alpha1.Tenant]
	WorkspacesChoosing store.Index[*v1alpha1.Workspace]

	inputHandlers []func(workspace string)
}

// New adds the tables to the store.
func New(db *store.DB) (*Catalog, error) {
	c := &Catalog{DB: db, Recovery: neverRestored{}}
	var err error
	if c.Tenants, err = store.NewTable(db, "tenants",
		func() *v1alpha1.Tenant { return &v1alpha1.Tenant{} }, func() runtime.Object { return &v1alpha1.TenantList{} }); err != nil {
		return nil, err
	}
	if c.Workspaces, err = store.NewTable(db, "workspaces",
		func() *v1alpha1.Workspace { return &v1alpha1.Workspace{} }, func() runtime.Object { return &v1alpha1.WorkspaceList{} }); err != nil {
		return nil, err
	}
	if c.Templates, err = store.NewTable(db, "workspacetemplates",
		func() *v1alpha1.WorkspaceTemplate { return &v1alpha1.WorkspaceTemplate{} }, func() runtime.Object { return &v1alpha1.WorkspaceTemplateList{} }); err != nil {
		return nil, err
	}

	c.WorkspacesOfTenant = c.Workspaces.AddIndex(func(w *v1alpha1.Workspace) []string { return []string{w.Spec.Tenant} })
	c.TenantsNaming = c.Tenants.AddIndex(func(t *v1alpha1.Tenant) []string {
		keys := subjectKeys(t.AllMembers(), v1alpha1.Subject.String)
		for _, subject := range t.Status.Offboarding {
			keys = append(keys, subject.String())
		}
		return keys
	})
	c.WorkspacesNaming = c.Workspaces.AddIndex(func(w *v1alpha1.Workspace) []string { return subjectKeys(access.Named(w), v1alpha1.Subject.String) })
	c.TenantsTrusting = c.Tenants.AddIndex(func(t *v1alpha1.Tenant) []string { return subjectKeys(t.Spec.Members, access.HomeNamespace) })
	c.WorkspacesTrusting = c.Workspaces.AddIndex(func(w *v1alpha1.Workspace) []string { return subjectKeys(access.Named(w), access.HomeNamespace) })
	c.TenantsRequiring = c.Tenants.AddIndex(func(t *v1alpha1.Tenant) []string { return t.RequiredTemplates() })
	c.WorkspacesChoosing = c.Workspaces.AddIndex(func(w *v1alpha1.Workspace) []string { return w.ChosenTemplates() })
	c.watchInputs()
	return c, nil
}

func subjectKeys(members []v1alpha1.Member, key func(v1alpha1.Subject) string) []string {
	var keys []string
	for _, member := range members {
		if k := key(member.Subject()); k != "" {
			keys = append(keys, k)
		}
	}
	return keys
}

// TenantLock is locked by each write to a tenant or to one of its workspaces.
func TenantLock(name string) string { return "tenant/" + name }

// TemplateLock is locked by each write that starts to use a template, and by its deletion.
func TemplateLock(name string) string { return "template/" + name }

// Prefixes returns the tenant names that a workspace's name would belong to, longest first.
func Prefixes(name string) []string {
	prefixes := []string{name}
	for i := strings.LastIndexByte(name, '-'); i > 0; i = strings.LastIndexByte(name[:i], '-') {
		prefixes = append(prefixes, name[:i])
	}
	return prefixes
}

// TenantByPrefix returns the name of the tenant with the longest prefix of a workspace's name, or "".
func (c *Catalog) TenantByPrefix(name string) string {
	for _, prefix := range Prefixes(name) {
		if c.Tenants.Get(prefix) != nil {
			return prefix
		}
	}
	return ""
}

// WorkspacesUnder returns the workspaces whose name starts with the text.
func (c *Catalog) WorkspacesUnder(prefix string) []*v1alpha1.Workspace {
	return slices.DeleteFunc(c.Workspaces.List(), func(w *v1alpha1.Workspace) bool { return !strings.HasPrefix(w.Name, prefix) })
}

// Naming returns the objects that name any of the caller's subjects.
func Naming[T store.Kind](index store.Index[T], caller access.Caller) sets.Set[T] {
	found := sets.New[T]()
	for subject := range caller.Subjects {
		found.Insert(index(subject.String())...)
	}
	return found
}

// WorkspacesUsing returns the workspaces that choose a template or whose tenant requires it.
func (c *Catalog) WorkspacesUsing(template string) []*v1alpha1.Workspace {
	workspaces := slices.DeleteFunc(c.WorkspacesChoosing(template), func(w *v1alpha1.Workspace) bool {
		tenant := c.Tenants.Get(w.Spec.Tenant)
		return tenant != nil && slices.Contains(tenant.RequiredTemplates(), template)
	})
	for _, tenant := range c.TenantsRequiring(template) {
		workspaces = append(workspaces, c.WorkspacesOfTenant(tenant.Name)...)
	}
	return workspaces
}
