// Package iam knows how AWS names principals, and how a mapping names them in the cluster. It does no I/O.
package iam

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// MaxARNBytes is AWS's own limit.
const MaxARNBytes = 2048

const (
	nameCharacter       = `[\w+=,.@-]`
	name                = nameCharacter + `{1,64}`
	path                = `(?:[!-~]*/)?`
	permissionSetName   = nameCharacter + `{1,32}`
	permissionSetPrefix = "AWSReservedSSO_"
)

var (
	printablePattern     = regexp.MustCompile(`^[!-~]*$`)
	accountPattern       = regexp.MustCompile(`^[0-9]{12}$`)
	permissionSetPattern = regexp.MustCompile(`^` + permissionSetName + `$`)
	// Only the prefix as AWS writes it marks a permission set's role: another spelling is somebody's own role.
	permissionSetSession = regexp.MustCompile(`:assumed-role/` + permissionSetPrefix + `(` + permissionSetName + `)_[0-9a-f]{16}/` + name + `$`)

	// principalForms turn "service:resource" into its canonical form. STS reports a user's path, but not a role's.
	principalForms = []struct {
		pattern   *regexp.Regexp
		canonical string
	}{
		{regexp.MustCompile(`^sts:assumed-role/` + path + `(` + name + `)/` + name + `$`), "iam:role/$1"},
		{regexp.MustCompile(`^iam:role/` + path + `(` + name + `)$`), "iam:role/$1"},
		{regexp.MustCompile(`^(iam:user/` + path + name + `|iam:root|sts:federated-user/` + name + `)$`), "$1"},
	}
)

// Principal is an IAM principal in canonical form: equal principals are equal values.
type Principal struct {
	Partition, Account string
	service, resource  string
}

// String is the canonical ARN.
func (p Principal) String() string {
	return "arn:" + p.Partition + ":" + p.service + "::" + p.Account + ":" + p.resource
}

// Parse canonicalises the ARN of a mapping or of a caller.
func Parse(arn string) (Principal, error) {
	// This comes first because some other letters have an ASCII one as their lower case.
	if len(arn) > MaxARNBytes || !printablePattern.MatchString(arn) {
		return Principal{}, fmt.Errorf("must be at most %d ASCII characters, with no spaces", MaxARNBytes)
	}
	parts := strings.SplitN(strings.ToLower(arn), ":", 6)
	if len(parts) != 6 || parts[0] != "arn" || parts[3] != "" {
		return Principal{}, errors.New("must be an ARN with no region, such as arn:aws:iam::111122223333:role/NAME")
	}
	principal, err := inAccount(parts[1], parts[4])
	if err != nil {
		return Principal{}, err
	}
	given := parts[2] + ":" + parts[5]
	for _, form := range principalForms {
		if form.pattern.MatchString(given) {
			principal.service, principal.resource, _ = strings.Cut(form.pattern.ReplaceAllString(given, form.canonical), ":")
			return principal, nil
		}
	}
	return Principal{}, errors.New("must name an iam user/NAME, role/NAME or root, or an sts assumed-role/ROLE/SESSION or federated-user/NAME; " +
		"a name has up to 64 letters, digits and _+=,.@- and no wildcards")
}

func inAccount(partition, account string) (Principal, error) {
	if stsHosts[partition] == nil {
		return Principal{}, fmt.Errorf("the partition must be one of %s", strings.Join(slices.Sorted(maps.Keys(stsHosts)), ", "))
	}
	if !accountPattern.MatchString(account) {
		return Principal{}, errors.New("the account must be twelve digits")
	}
	return Principal{Partition: partition, Account: account}, nil
}

// Mapped returns the principal that a mapping names.
func Mapped(spec v1alpha1.AWSPrincipal) (Principal, error) {
	if spec.SSO == nil {
		return Parse(spec.ARN)
	}
	if !permissionSetPattern.MatchString(spec.SSO.PermissionSet) {
		return Principal{}, errors.New("the permission set must be 1 to 32 letters, digits and _+=,.@-")
	}
	principal, err := inAccount(strings.ToLower(spec.SSO.Partition), spec.SSO.Account)
	return principal.permissionSet(spec.SSO.PermissionSet), err
}

// permissionSet stands for all roles of a permission set. No ARN gives it, since no role's name has a "*".
func (p Principal) permissionSet(name string) Principal {
	p.service, p.resource = "iam", strings.ToLower("role/"+permissionSetPrefix+name+"_*")
	return p
}

// Matching returns the principals whose mappings apply to a caller: itself, and then its permission set if it has one.
func Matching(callerARN string) ([]Principal, error) {
	principal, err := Parse(callerARN)
	if err != nil {
		return nil, err
	}
	if found := permissionSetSession.FindStringSubmatch(callerARN); found != nil && strings.HasPrefix(principal.resource, "role/") {
		return []Principal{principal, principal.permissionSet(found[1])}, nil
	}
	return []Principal{principal}, nil
}
