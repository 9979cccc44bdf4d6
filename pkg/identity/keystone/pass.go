package keystone

import (
	"context"
	"errors"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/domains"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/roles"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/status"
)

const (
	// ownerProperty is set by the very call that creates a project or user. Nothing without it is changed or deleted.
	ownerProperty       = "tenantry_owner"
	reasonNotConfigured = "NotConfigured"
)

var errOutdated = errors.New("the tenant has changed")

// pass brings one tenant up to date. Status says where to look before anything is created there,
// and forgets only what is gone, so a pass can end at any step.
type pass struct {
	*Tenants
	tenant *v1alpha1.Tenant
	domain *domains.Domain
	roleID string
}

func (p *pass) run(ctx context.Context) error {
	spec := p.tenant.Spec.Keystone
	deleting := p.tenant.DeletionTimestamp != nil
	switch {
	case p.tenant.Status.Keystone == nil && (spec == nil || deleting):
		return nil
	case p.Client == nil:
		return status.Problemf(reasonNotConfigured, "the server has no --keystone-url")
	}
	removeErr := p.removeUsers(ctx)
	switch {
	case halts(removeErr):
		return removeErr
	case spec != nil && !deleting:
		return errors.Join(p.ensure(ctx), removeErr)
	case removeErr != nil:
		return removeErr
	default:
		return p.leave(ctx)
	}
}

// halts tells an error after which no other step would do better from one that concerns a single name.
func halts(err error) bool {
	return err != nil && (errors.Is(err, errOutdated) || !slices.Contains([]string{reasonNameTaken, reasonSecret, reasonRefused, reasonProjectNotFound}, status.Reason(err)))
}

func (p *pass) ensure(ctx context.Context) error {
	if err := p.findDomainAndRole(ctx); err != nil {
		return err
	}
	problems := p.ensureProject(ctx)
	if halts(problems) {
		return problems
	}
	hasProject := problems == nil
	for _, user := range p.tenant.KeystoneUsers() {
		err := p.ensureUser(ctx, user, hasProject)
		if halts(err) {
			return err
		}
		problems = errors.Join(problems, err)
	}
	return problems
}

func (p *pass) findDomainAndRole(ctx context.Context) (err error) {
	name := p.tenant.Spec.Keystone.Domain
	if p.domain, err = p.Client.findDomain(ctx, p.recorded().DomainID, name); err != nil {
		return err
	} else if p.domain == nil {
		return status.Problemf("DomainNotFound", "Keystone has no domain %q", name)
	}
	role, err := first(ctx, roles.List(p.Client.admin, roles.ListOpts{Name: p.ProjectRole}), roles.ExtractRoles)
	if err != nil {
		return p.Client.explain(err, "reading role %q", p.ProjectRole)
	} else if role == nil {
		return status.Problemf("RoleNotFound", "Keystone has no role %q, which --keystone-project-role names", p.ProjectRole)
	}
	p.roleID = role.ID
	return nil
}

func (p *pass) recorded() v1alpha1.KeystoneStatus {
	if p.tenant.Status.Keystone == nil {
		return v1alpha1.KeystoneStatus{}
	}
	return *p.tenant.Status.Keystone
}

// record changes status.keystone, unless the tenant was edited or deleted since the pass began.
// So a tenant that is being deleted and has no status.keystone will never get anything in Keystone.
func (p *pass) record(ctx context.Context, change func(*v1alpha1.KeystoneStatus)) error {
	return p.update(ctx, func(latest *v1alpha1.Tenant) {
		if latest.Status.Keystone == nil {
			latest.Status.Keystone = &v1alpha1.KeystoneStatus{}
		}
		if p.domain != nil {
			latest.Status.Keystone.Domain, latest.Status.Keystone.DomainID = latest.Spec.Keystone.Domain, p.domain.ID
		}
		change(latest.Status.Keystone)
	})
}

func (p *pass) update(ctx context.Context, change func(*v1alpha1.Tenant)) error {
	table, began := p.Catalog.Tenants, p.tenant
	if current := table.Get(began.Name); current == nil || current.UID != began.UID {
		return errOutdated
	}
	updated, err := table.Update(ctx, table.Refresh(began), func(latest *v1alpha1.Tenant) {
		if latest.Generation == began.Generation {
			change(latest)
		}
	})
	if err != nil {
		return err
	} else if updated.Generation != began.Generation {
		return errOutdated
	}
	p.tenant = updated
	return nil
}
