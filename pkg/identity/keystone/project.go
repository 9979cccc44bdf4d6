package keystone

import (
	"context"
	"net/http"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/projects"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/roles"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/status"
)

const reasonProjectNotFound = "ProjectNotFound"

func (p *pass) ensureProject(ctx context.Context) error {
	id := p.tenant.Spec.Keystone.ProjectID
	var err error
	if id == "" {
		id, err = p.ensureOwnProject(ctx)
	} else if err = projects.Get(ctx, p.Client.admin, id).Err; gophercloud.ResponseCodeIs(err, http.StatusNotFound) {
		err = status.Problemf(reasonProjectNotFound, "Keystone has no project with the ID %q", id)
	} else {
		err = p.Client.explain(err, "reading project %q", id)
	}
	if err != nil {
		return err
	}
	if previous := p.recorded().ProjectID; previous != "" && previous != id {
		if err := p.unassignUsers(ctx, previous); err != nil {
			return err
		}
	}
	return p.record(ctx, func(recorded *v1alpha1.KeystoneStatus) { recorded.ProjectID = id })
}

func (p *pass) ensureOwnProject(ctx context.Context) (string, error) {
	name := p.tenant.Name
	project, err := p.findProject(ctx, p.domain.ID)
	switch {
	case err != nil:
		return "", err
	case project == nil:
		// This records the domain, in which a later pass finds the project by name.
		if err := p.record(ctx, func(*v1alpha1.KeystoneStatus) {}); err != nil {
			return "", err
		}
		project, err = projects.Create(ctx, p.Client.admin, projects.CreateOpts{
			Name: name, DomainID: p.domain.ID, Description: p.description(), Extra: map[string]any{ownerProperty: string(p.tenant.UID)},
		}).Extract()
	case !p.ownsProject(project):
		return "", status.Problemf(reasonNameTaken, "Keystone already has a project %q that Tenantry did not create for this tenant; to use it, set spec.keystone.projectID", name)
	case !project.Enabled || project.Name != name:
		err = projects.Update(ctx, p.Client.admin, project.ID, projects.UpdateOpts{Name: name, Enabled: new(true)}).Err
	}
	if err != nil {
		return "", p.Client.explain(err, "writing project %q", name)
	}
	return project.ID, p.record(ctx, func(recorded *v1alpha1.KeystoneStatus) { recorded.CreatedProjectID = project.ID })
}

func (p *pass) description() string { return "Kept by Tenantry for tenant " + p.tenant.Name }

func (p *pass) ownsProject(project *projects.Project) bool {
	return project != nil && project.Extra[ownerProperty] == string(p.tenant.UID)
}

func (p *pass) findProject(ctx context.Context, domainID string) (*projects.Project, error) {
	id, name := p.recorded().CreatedProjectID, p.tenant.Name
	project, err := find(id, func() (*projects.Project, error) { return projects.Get(ctx, p.Client.admin, id).Extract() },
		func() (*projects.Project, error) {
			return first(ctx, projects.List(p.Client.admin, projects.ListOpts{DomainID: domainID, Name: name}), projects.ExtractProjects)
		})
	return project, p.Client.explain(err, "reading project %q", name)
}

func (p *pass) unassignUsers(ctx context.Context, projectID string) error {
	for _, user := range p.recorded().Users {
		if user.ID == "" {
			continue
		}
		err := roles.Unassign(ctx, p.Client.admin, p.roleID, roles.UnassignOpts{UserID: user.ID, ProjectID: projectID}).Err
		if err != nil && !gophercloud.ResponseCodeIs(err, http.StatusNotFound) {
			return p.Client.explain(err, "removing user %q from project %q", user.Name, projectID)
		}
	}
	return nil
}

// leave ends the tenant's use of Keystone, once its users are gone. A project may hold servers and volumes,
// so it goes only with the tenant, and not even then if the spec attaches to it.
func (p *pass) leave(ctx context.Context) error {
	project, err := p.findProject(ctx, p.recorded().DomainID)
	switch spec := p.tenant.Spec.Keystone; {
	case err != nil:
		return err
	case !p.ownsProject(project), spec != nil && spec.ProjectID == project.ID:
	case p.tenant.DeletionTimestamp == nil:
		return p.record(ctx, func(recorded *v1alpha1.KeystoneStatus) {
			recorded.ProjectID, recorded.CreatedProjectID = "", project.ID
		})
	default:
		if err := projects.Delete(ctx, p.Client.admin, project.ID).Err; err != nil {
			return p.Client.explain(err, "deleting project %q", project.Name)
		}
	}
	return p.update(ctx, func(latest *v1alpha1.Tenant) { latest.Status.Keystone = nil })
}
