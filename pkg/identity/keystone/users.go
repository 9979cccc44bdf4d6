package keystone

import (
	"context"
	"crypto/sha256"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/roles"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/users"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/status"
)

// owner includes the name, so that a user who was renamed in Keystone cannot be taken for another of the tenant's.
func (p *pass) owner(name string) string { return string(p.tenant.UID) + "/" + name }

func (p *pass) ownsUser(user *users.User, name string) bool {
	return user != nil && user.Extra[ownerProperty] == p.owner(name)
}

// removeUsers deletes the users that the tenant no longer wants.
func (p *pass) removeUsers(ctx context.Context) (problems error) {
	for _, recorded := range p.recorded().Users {
		listed := slices.ContainsFunc(p.tenant.KeystoneUsers(), func(user v1alpha1.KeystoneUser) bool { return user.Name == recorded.Name })
		if listed && p.tenant.DeletionTimestamp == nil {
			continue
		}
		user, err := p.Client.findUser(ctx, recorded.ID, p.recorded().DomainID, recorded.Name)
		if err == nil && p.ownsUser(user, recorded.Name) {
			err = p.Client.explain(users.Delete(ctx, p.Client.admin, user.ID).Err, "deleting user %q", recorded.Name)
		}
		if err == nil {
			err = p.forgetUser(ctx, recorded.Name)
		}
		if halts(err) {
			return err
		}
		problems = errors.Join(problems, err)
	}
	return problems
}

// ensureUser still repairs a user while the tenant has no project, but then creates none and assigns no role.
func (p *pass) ensureUser(ctx context.Context, spec v1alpha1.KeystoneUser, hasProject bool) error {
	user, err := p.Client.findUser(ctx, p.tenant.Status.Keystone.User(spec.Name).ID, p.domain.ID, spec.Name)
	if err != nil {
		return err
	}
	password, passwordErr := p.Client.readSecret(ctx, spec.PasswordSecretRef.Name, spec.PasswordSecretRef.Key)
	switch {
	case p.ownsUser(user, spec.Name):
	case user != nil:
		return errors.Join(p.forgetUser(ctx, spec.Name), status.Problemf(reasonNameTaken,
			"Keystone already has a user %q that Tenantry did not create for this tenant, so it is left alone and gets no role", spec.Name))
	case passwordErr != nil || !hasProject:
		return errors.Join(p.forgetUser(ctx, spec.Name), passwordErr)
	default:
		if user, err = p.createUser(ctx, spec.Name, password); err != nil {
			return err
		}
	}
	if !user.Enabled || user.Name != spec.Name {
		if err := users.Update(ctx, p.Client.admin, user.ID, users.UpdateOpts{Name: spec.Name, Enabled: new(true)}).Err; err != nil {
			return p.Client.explain(err, "repairing user %q", spec.Name)
		}
	}
	if err := p.recordUser(ctx, v1alpha1.KeystoneUserStatus{Name: spec.Name, ID: user.ID, Username: Username(p.domain.Name, spec.Name)}); err != nil {
		return err
	}
	if passwordErr == nil {
		passwordErr = p.ensurePassword(ctx, user.ID, spec.Name, password)
	}
	if !hasProject {
		return passwordErr
	}
	return errors.Join(passwordErr, p.ensureRole(ctx, user.ID, spec.Name))
}

func (p *pass) createUser(ctx context.Context, name, password string) (*users.User, error) {
	if err := p.recordUser(ctx, v1alpha1.KeystoneUserStatus{Name: name}); err != nil {
		return nil, err
	}
	user, err := users.Create(ctx, p.Client.admin, users.CreateOpts{
		Name: name, DomainID: p.domain.ID, Password: password, Description: p.description(),
		Extra: map[string]any{ownerProperty: p.owner(name)},
		// The Secret is the one source of the password.
		Options: map[users.Option]any{users.IgnoreChangePasswordUponFirstUse: true, "lock_password": true},
	}).Extract()
	if err != nil {
		return nil, withoutPassword(p.Client.explain(err, "creating user %q", name), name, password)
	}
	p.verified.Set(user.ID, sha256.Sum256([]byte(password)), p.Resync)
	return user, nil
}

// ensurePassword tries the password before it sets it, since setting it revokes the user's tokens.
// That notices a change on either side, and needs no trace of the password in any object.
func (p *pass) ensurePassword(ctx context.Context, id, name, password string) error {
	digest := sha256.Sum256([]byte(password))
	if known, _ := p.verified.Get(id); known == digest {
		return nil
	}
	err := tokens.Create(ctx, p.Client.withToken(""), &gophercloud.AuthOptions{UserID: id, Password: password}).Err
	if response, _ := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err); response.Actual == http.StatusUnauthorized {
		err = nil
		// A receipt means that the password was right, and that a second factor is due.
		if response.ResponseHeader.Get("Openstack-Auth-Receipt") == "" {
			err = users.Update(ctx, p.Client.admin, id, users.UpdateOpts{Password: password}).Err
		}
	}
	if err != nil {
		return withoutPassword(p.Client.explain(err, "setting the password of user %q", name), name, password)
	}
	p.verified.Set(id, digest, p.Resync)
	return nil
}

func withoutPassword(problem error, name, password string) error {
	if strings.Contains(problem.Error(), password) {
		return status.Problemf(status.Reason(problem), "Keystone did not take the password of user %q", name)
	}
	return problem
}

func (p *pass) ensureRole(ctx context.Context, id, name string) error {
	project := p.recorded().ProjectID
	err := roles.Validate(ctx, p.Client.admin, p.roleID, roles.ValidateOpts{UserID: id, ProjectID: project}).Err
	if gophercloud.ResponseCodeIs(err, http.StatusNotFound) {
		err = roles.Assign(ctx, p.Client.admin, p.roleID, roles.AssignOpts{UserID: id, ProjectID: project}).Err
	}
	return p.Client.explain(err, "giving user %q its role on the project", name)
}

func (p *pass) recordUser(ctx context.Context, user v1alpha1.KeystoneUserStatus) error {
	return p.record(ctx, func(recorded *v1alpha1.KeystoneStatus) {
		if i := slices.IndexFunc(recorded.Users, named(user.Name)); i >= 0 {
			recorded.Users[i] = user
		} else {
			recorded.Users = append(recorded.Users, user)
		}
	})
}

func (p *pass) forgetUser(ctx context.Context, name string) error {
	return p.update(ctx, func(latest *v1alpha1.Tenant) {
		if recorded := latest.Status.Keystone; recorded != nil {
			recorded.Users = slices.DeleteFunc(recorded.Users, named(name))
		}
	})
}

func named(name string) func(v1alpha1.KeystoneUserStatus) bool {
	return func(user v1alpha1.KeystoneUserStatus) bool { return user.Name == name }
}
