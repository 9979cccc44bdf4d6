package keystone

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"

	"github.com/gophercloud/gophercloud/v2"
	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/catalog"
	"github.com/tenantry/tenantry/pkg/identity"
)

// fernetPattern is a version byte, a timestamp's leading zeros, and at least the rest of the smallest Fernet token.
var fernetPattern = regexp.MustCompile(`^gAAAAA[\w-]{90,1000}={0,2}$`)

// Provider verifies Keystone tokens.
type Provider struct {
	Client  *Client
	Catalog *catalog.Catalog
}

// Recognizes implements identity.Provider. Keystone's JWS tokens are left out, since any other JWT looks the same.
func (*Provider) Recognizes(token string) bool { return fernetPattern.MatchString(token) }

// SignIn implements identity.Provider.
func (p *Provider) SignIn(ctx context.Context, token string) (authenticationv1.UserInfo, error) {
	user, err := p.Client.identify(ctx, token)
	if err == nil {
		err = p.checkNamesake(ctx, user)
	}
	if err != nil {
		return authenticationv1.UserInfo{}, err
	}
	return user, nil
}

// checkNamesake keeps a new user of an old name from the rights that the controllers have yet to take from that name.
func (p *Provider) checkNamesake(ctx context.Context, user authenticationv1.UserInfo) error {
	if err := p.Catalog.DB.Sync(ctx); err != nil {
		return err
	}
	subject := v1alpha1.Subject{Kind: v1alpha1.UserKind, Name: user.Username}
	refusal := identity.Refuse("%q still has the rights of an earlier Keystone user of that name; try again once they are removed", user.Username)
	for _, tenant := range p.Catalog.TenantsNaming(subject.String()) {
		if recorded := tenant.Status.Keystone; recorded != nil && slices.ContainsFunc(recorded.Users, func(created v1alpha1.KeystoneUserStatus) bool {
			return created.Username == user.Username && created.ID != user.UID
		}) {
			return refusal
		}
	}
	for _, workspace := range p.Catalog.WorkspacesNaming(subject.String()) {
		if known := string(workspace.Status.ManagerUID); keystoneManager(workspace) == user.Username && known != "" && known != user.UID {
			return refusal
		}
	}
	return nil
}

// identify has the token vouch for itself, so that signing in needs none of the server's credentials.
func (c *Client) identify(ctx context.Context, token string) (authenticationv1.UserInfo, error) {
	var nobody authenticationv1.UserInfo
	var answer struct {
		Token struct {
			User struct {
				ID, Name string
				Domain   struct{ Name string }
			}
			Project struct{ ID string }
			Trust   json.RawMessage `json:"OS-TRUST:trust"`
			OAuth   json.RawMessage `json:"OS-OAUTH1"`
		}
	}
	client := c.withToken(token)
	//nolint:bodyclose // The client closes a body that it decodes.
	_, err := client.Get(ctx, client.ServiceURL("auth", "tokens")+"?nocatalog", &answer, &gophercloud.RequestOpts{
		MoreHeaders: map[string]string{"X-Subject-Token": token}, OkCodes: []int{http.StatusOK},
	})
	// An error's body is left unread: it can quote the token.
	response, answered := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	user, project := answer.Token.User, answer.Token.Project
	switch {
	case response.Actual == http.StatusUnauthorized:
		return nobody, identity.Refuse("Keystone refused the token: it is expired, revoked or not Keystone's")
	case response.Actual == http.StatusForbidden:
		return nobody, identity.Refuse("Keystone does not let the token vouch for itself, as when it was delegated by a trust")
	case answered:
		return nobody, fmt.Errorf("cannot ask Keystone: it answered with status %d", response.Actual)
	case err != nil:
		return nobody, fmt.Errorf("cannot ask Keystone: %w", identity.WithoutURL(err))
	case user.ID == "" || user.Name == "" || user.Domain.Name == "":
		return nobody, errors.New("cannot ask Keystone: its answer names no user")
	case project.ID == "":
		return nobody, identity.Refuse("the Keystone token is not scoped to a project")
	case answer.Token.Trust != nil || answer.Token.OAuth != nil:
		// Its holder was lent some OpenStack roles, not the user's rights in the cluster.
		return nobody, identity.Refuse("the Keystone token was delegated by a trust or by OAuth")
	}
	return authenticationv1.UserInfo{Username: Username(user.Domain.Name, user.Name), UID: user.ID, Groups: []string{ProjectGroup(project.ID)}}, nil
}
