package aws

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenantry/tenantry/pkg/identity"
	"github.com/tenantry/tenantry/pkg/identity/aws/iam"
)

const (
	tokenPrefix     = "k8s-aws-v1."
	clusterIDHeader = "x-k8s-aws-id"
	maxTokenBytes   = 8192
	// tokenLifetime is how long STS honours a presigned URL. Clients write 60 seconds into it and use it for 14 minutes.
	tokenLifetime = 15 * time.Minute
	maxClockSkew  = 5 * time.Minute
)

var (
	// allowedParameters are matched in this spelling alone, so none can come twice in different cases.
	allowedParameters = []string{
		"Action", "Version", "X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Date", "X-Amz-Expires",
		"X-Amz-Security-Token", "X-Amz-Signature", "X-Amz-SignedHeaders",
	}
	credentialPattern = regexp.MustCompile(`^(\w{1,128})/[0-9]{8}/[a-z0-9-]+/sts/aws4_request$`)
)

// presigned is a request that is safe to send to STS.
type presigned struct {
	host, partition string
	query           url.Values
	accessKeyID     string
}

// url is put together from what was checked, so STS cannot read it differently. An endpoint replaces the host.
func (p *presigned) url(endpoint string) string {
	return "https://" + cmp.Or(endpoint, p.host) + "/?" + p.query.Encode()
}

// parseToken makes every check that needs no call.
func parseToken(token string, now time.Time) (*presigned, error) {
	if len(token) > maxTokenBytes {
		return nil, identity.Refuse("the AWS token is longer than %d bytes", maxTokenBytes)
	}
	encoded, prefixed := strings.CutPrefix(token, tokenPrefix)
	decoded, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if !prefixed || err != nil {
		return nil, identity.Refuse("the AWS token is not %q followed by base64url", tokenPrefix)
	}
	address, err := url.Parse(string(decoded))
	if err != nil || address.Scheme != "https" {
		return nil, identity.Refuse("the AWS token is not an https URL")
	}
	request := &presigned{host: address.Host, partition: iam.PartitionOfSTS(address.Host)}
	if request.partition == "" || address.User != nil {
		return nil, identity.Refuse("the AWS token's host is not STS")
	}
	if address.EscapedPath() != "/" || address.Fragment != "" {
		return nil, identity.Refuse(`the AWS token's path is not "/"`)
	}
	if request.query, err = url.ParseQuery(address.RawQuery); err != nil {
		return nil, identity.Refuse("the AWS token's query is malformed")
	}
	if err := checkParameters(request.query); err != nil {
		return nil, err
	}
	credential := credentialPattern.FindStringSubmatch(request.query.Get("X-Amz-Credential"))
	if credential == nil {
		return nil, identity.Refuse("the AWS token's X-Amz-Credential is malformed")
	}
	request.accessKeyID = credential[1]
	return request, checkAge(request.query, now)
}

func checkParameters(query url.Values) error {
	for name, values := range query {
		if !slices.Contains(allowedParameters, name) {
			return identity.Refuse("the AWS token has a parameter other than %s", strings.Join(allowedParameters, ", "))
		}
		if len(values) != 1 {
			return identity.Refuse("the AWS token has %s more than once", name)
		}
	}
	if query.Get("Action") != "GetCallerIdentity" {
		return identity.Refuse("the AWS token's action is not GetCallerIdentity")
	}
	// Unless it is signed, a token that was made for any other service or cluster would pass.
	if !slices.Contains(strings.Split(query.Get("X-Amz-SignedHeaders"), ";"), clusterIDHeader) {
		return identity.Refuse("the AWS token does not sign the %s header", clusterIDHeader)
	}
	return nil
}

func checkAge(query url.Values, now time.Time) error {
	if query.Has("X-Amz-Expires") {
		seconds, err := strconv.ParseUint(query.Get("X-Amz-Expires"), 10, 32)
		if err != nil || float64(seconds) > tokenLifetime.Seconds() {
			return identity.Refuse("the AWS token's X-Amz-Expires is not between 0 and %.0f", tokenLifetime.Seconds())
		}
	}
	switch signed, err := time.Parse("20060102T150405Z", query.Get("X-Amz-Date")); {
	case err != nil:
		return identity.Refuse("the AWS token's X-Amz-Date is malformed")
	case now.Sub(signed) > tokenLifetime:
		return identity.Refuse("the AWS token has expired: it is more than %s old", tokenLifetime)
	case signed.Sub(now) > maxClockSkew:
		return identity.Refuse("the AWS token is dated more than %s in the future; check the client's clock", maxClockSkew)
	}
	return nil
}
