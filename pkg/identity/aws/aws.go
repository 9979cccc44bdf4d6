// Package aws signs in IAM principals by the tokens of "aws eks get-token" and IdentityMappings.
package aws

import (
	"context"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/tenantry/tenantry/pkg/identity"
	"github.com/tenantry/tenantry/pkg/identity/aws/iam"
)

// Provider verifies AWS tokens.
type Provider struct {
	STS      STS
	Mappings *Mappings
}

// Recognizes implements identity.Provider.
func (*Provider) Recognizes(token string) bool { return strings.HasPrefix(token, tokenPrefix) }

// SignIn implements identity.Provider.
func (p *Provider) SignIn(ctx context.Context, token string) (authenticationv1.UserInfo, error) {
	var nobody authenticationv1.UserInfo
	request, err := parseToken(token, time.Now())
	if err != nil {
		return nobody, err
	}
	caller, err := p.STS.identify(ctx, request)
	if err != nil {
		return nobody, err
	}
	principals, err := iam.Matching(caller.ARN)
	if err != nil {
		return nobody, identity.Refuse("the caller %q cannot be mapped: it %v", caller.ARN, err)
	}
	principal := principals[0]
	if principal.Partition != request.partition {
		return nobody, identity.Refuse("STS of partition %s cannot vouch for %q", request.partition, caller.ARN)
	}
	mapping, err := p.Mappings.find(ctx, principals)
	if err != nil {
		return nobody, err
	}

	principalID, sessionName, _ := strings.Cut(caller.UserID, ":")
	session := iam.Session{AccountID: principal.Account, AccessKeyID: request.accessKeyID, Name: sessionName}
	user, err := p.Mappings.SystemNames.expand(mapping.Spec, session)
	if err != nil {
		return nobody, identity.Refuse("IdentityMapping %q cannot sign in %q: %v", mapping.Name, caller.ARN, err)
	}
	user.UID = fmt.Sprintf("aws:%s:%s", principal.Account, principalID)
	// The audit log then tells apart the people who share a role.
	user.Extra = map[string]authenticationv1.ExtraValue{"tenantry.dev/aws-arn": {caller.ARN}, "tenantry.dev/identity-mapping": {mapping.Name}}
	return user, nil
}
