package aws

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/identity"
	"github.com/tenantry/tenantry/pkg/identity/aws/iam"
)

// SystemNames are the users and groups under "system:" that mappings may give.
type SystemNames struct {
	Users, Groups []string
}

// CheckUser says why no mapping may give the user name.
func (s SystemNames) CheckUser(name string) error {
	return checkName(name, s.Users, "--aws-allowed-system-users")
}

// CheckGroup says why no mapping may give the group.
func (s SystemNames) CheckGroup(name string) error {
	return checkName(name, s.Groups, "--aws-allowed-system-groups")
}

// Check says why a mapping's names are not allowed.
func (s SystemNames) Check(username string, groups []string) error {
	err := s.CheckUser(username)
	for _, group := range groups {
		err = errors.Join(err, s.CheckGroup(group))
	}
	return err
}

func checkName(name string, allowed []string, flag string) error {
	switch {
	case strings.HasPrefix(name, identity.KeystonePrefix):
		return fmt.Errorf("%q starts with %q, which is kept for Keystone", name, identity.KeystonePrefix)
	case strings.HasPrefix(name, "system:") && !slices.Contains(allowed, name):
		return fmt.Errorf(`%q starts with "system:", and the server's %s does not list it`, name, flag)
	case strings.TrimSpace(name) != name:
		// On the way to an aggregated API a name is an HTTP header, which loses them.
		return fmt.Errorf("%q starts or ends with a space", name)
	}
	return nil
}

// expand checks the names again once the session, which the caller may choose, is part of them.
func (s SystemNames) expand(spec v1alpha1.IdentityMappingSpec, session iam.Session) (authenticationv1.UserInfo, error) {
	user := authenticationv1.UserInfo{Username: session.Expand(spec.Username)}
	if user.Username == "" {
		return user, errors.New("the user name is empty, since the caller has no session name")
	}
	for _, template := range spec.Groups {
		if group := session.Expand(template); group != "" {
			user.Groups = append(user.Groups, group)
		}
	}
	return user, s.Check(user.Username, user.Groups)
}
