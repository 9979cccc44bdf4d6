package aws

import (
	"net/url"
	"strings"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenantry/tenantry/internal/localsts"
	"github.com/tenantry/tenantry/pkg/identity"
	"github.com/tenantry/tenantry/pkg/identity/aws/iam"
)

const goodURL = "https://sts.us-east-1.amazonaws.com/?Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Algorithm=AWS4-HMAC-SHA256" +
	"&X-Amz-Credential=AKIDEXAMPLE%2F20300101%2Fus-east-1%2Fsts%2Faws4_request&X-Amz-Date=20300101T120000Z&X-Amz-Expires=60" +
	"&X-Amz-SignedHeaders=host%3Bx-k8s-aws-id&X-Amz-Signature=5ec2e7"

var signedAt = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func tokenWith(old, replacement string) string {
	return localsts.Token(strings.Replace(goodURL, old, replacement, 1))
}

var badTokens = []struct{ token, cause string }{
	{tokenPrefix + "!", "base64url"},
	{tokenWith("5ec2e7", strings.Repeat("a", maxTokenBytes)), "longer than"},
	{tokenWith("https", "http"), "https"},
	{tokenWith(".com/", ".com.invalid/"), "not STS"},
	{tokenWith(".com/", ".com@host.invalid/"), "not STS"},
	{tokenWith("//", "//user@"), "not STS"},
	{tokenWith("/?", "/other?"), "path"},
	{tokenWith("/?", "/%2e?"), "path"},
	{tokenWith("5ec2e7", "5ec2e7#x"), "path"},
	{tokenWith("&Version", ";Version"), "malformed"},
	{tokenWith("Version", "RoleArn"), "other than"},
	{tokenWith("&", "&action=AssumeRole&"), "other than"},
	{tokenWith("&", "&x-amz-credential=OTHER&"), "other than"},
	{tokenWith("&", "&%41ction=AssumeRole&"), "more than once"},
	{tokenWith("GetCallerIdentity", "GetSessionToken"), "action"},
	{tokenWith("%3Bx-k8s-aws-id", ""), "does not sign"},
	{tokenWith("x-k8s-aws-id", "x-k8s-aws-id2"), "does not sign"},
	{tokenWith("AKIDEXAMPLE", "system:masters"), "X-Amz-Credential"},
	{tokenWith("Expires=60", "Expires=901"), "X-Amz-Expires"},
	{tokenWith("Expires=60", "Expires=-1"), "X-Amz-Expires"},
	{tokenWith("T120000Z", ""), "X-Amz-Date"},
	{tokenWith("T120000Z", "T114459Z"), "expired"},
	{tokenWith("T120000Z", "T120501Z"), "future"},
}

func TestABadTokenIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, bad := range badTokens {
		_, err := parseToken(bad.token, signedAt)
		require.ErrorAs(t, err, new(identity.Refusal), bad.cause)
		assert.ErrorContains(t, err, bad.cause)
		assert.NotContains(t, err.Error(), "5ec2e7")
	}
}

func TestATokenLastsFifteenMinutesWhateverItSays(t *testing.T) {
	for _, age := range []time.Duration{-maxClockSkew, 0, tokenLifetime} {
		request, err := parseToken(localsts.Token(goodURL), signedAt.Add(age))
		require.NoError(t, err)
		assert.Equal(t, "AKIDEXAMPLE", request.accessKeyID)
	}
}

func TestTheSDKsTokensAreAcceptedInEveryPartition(t *testing.T) {
	for region, partition := range map[string]string{
		"aws-global": "aws", "eu-west-1": "aws", "cn-north-1": "aws-cn", "us-gov-east-1": "aws-us-gov", "us-iso-east-1": "aws-iso",
		"us-isob-east-1": "aws-iso-b", "eu-isoe-west-1": "aws-iso-e", "us-isof-south-1": "aws-iso-f", "eusc-de-east-1": "aws-eusc",
	} {
		presignedURL, err := localsts.Presign(t.Context(), sdk.Credentials{AccessKeyID: "AKID", SecretAccessKey: "secret", SessionToken: "a+/="}, region, "c")
		require.NoError(t, err)
		request, err := parseToken(localsts.Token(presignedURL), time.Now())
		require.NoError(t, err, region)
		assert.Equal(t, partition, request.partition)
	}
}

func FuzzParseToken(f *testing.F) {
	f.Add(goodURL)
	f.Add(goodURL + "&action=AssumeRole")
	f.Add(strings.Replace(goodURL, ".com/", ".com@host.invalid/", 1))
	f.Fuzz(func(t *testing.T, text string) {
		// Text that is not a token must be refused without a panic too.
		_, _ = parseToken(text, signedAt)
		request, err := parseToken(localsts.Token(text), signedAt)
		if err != nil {
			require.ErrorAs(t, err, new(identity.Refusal))
			return
		}
		sent, err := url.Parse(request.url(""))
		require.NoError(t, err)
		assert.NotEmpty(t, iam.PartitionOfSTS(sent.Hostname()))
		assert.Equal(t, []string{"GetCallerIdentity"}, sent.Query()["Action"])
		for name, values := range sent.Query() {
			assert.Contains(t, allowedParameters, name)
			assert.Len(t, values, 1)
		}
	})
}
