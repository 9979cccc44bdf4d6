package keystone

import (
	"strings"

	"github.com/tenantry/tenantry/pkg/identity"
)

// A domain's name may hold the separator. Escaping it keeps user "b:c" of domain "a" apart from user "c" of domain "a:b".
var (
	escapeDomain   = strings.NewReplacer("%", "%25", ":", "%3A")
	unescapeDomain = strings.NewReplacer("%25", "%", "%3A", ":")
)

// Username is a Keystone user's name in the cluster.
func Username(domain, name string) string {
	return identity.KeystonePrefix + escapeDomain.Replace(domain) + ":" + name
}

// ProjectGroup is the group of everyone whose token is scoped to the project.
func ProjectGroup(projectID string) string { return identity.KeystonePrefix + "project:" + projectID }

func splitUsername(username string) (domain, name string, ok bool) {
	rest, prefixed := strings.CutPrefix(username, identity.KeystonePrefix)
	domain, name, _ = strings.Cut(rest, ":")
	return unescapeDomain.Replace(domain), name, prefixed && domain != "" && name != ""
}
