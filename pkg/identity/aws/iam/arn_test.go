package iam

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

var canonicalForms = map[string]string{
	"arn:aws:iam::111122223333:root":                           "arn:aws:iam::111122223333:root",
	"ARN:AWS:IAM::111122223333:User/Alice":                     "arn:aws:iam::111122223333:user/alice",
	"arn:aws:iam::111122223333:user/Team/a:b/Alice":            "arn:aws:iam::111122223333:user/team/a:b/alice",
	"arn:aws:iam::111122223333:role/Runner":                    "arn:aws:iam::111122223333:role/runner",
	"arn:aws:iam::111122223333:role/ci/$1/Runner":              "arn:aws:iam::111122223333:role/runner",
	"arn:aws:sts::111122223333:assumed-role/Runner/a@b.c":      "arn:aws:iam::111122223333:role/runner",
	"arn:aws:sts::111122223333:assumed-role/ci/Runner/job":     "arn:aws:iam::111122223333:role/runner",
	"arn:aws:sts::111122223333:federated-user/Bob":             "arn:aws:sts::111122223333:federated-user/bob",
	"arn:aws-cn:sts::111122223333:assumed-role/Runner/job":     "arn:aws-cn:iam::111122223333:role/runner",
	"arn:aws-us-gov:sts::111122223333:assumed-role/Runner/job": "arn:aws-us-gov:iam::111122223333:role/runner",
	"arn:aws-iso:iam::111122223333:role/Runner":                "arn:aws-iso:iam::111122223333:role/runner",
	"arn:aws-iso-b:iam::111122223333:role/Runner":              "arn:aws-iso-b:iam::111122223333:role/runner",
	"arn:aws-iso-e:iam::111122223333:role/Runner":              "arn:aws-iso-e:iam::111122223333:role/runner",
	"arn:aws-iso-f:iam::111122223333:role/Runner":              "arn:aws-iso-f:iam::111122223333:role/runner",
	"arn:aws-eusc:iam::111122223333:role/Runner":               "arn:aws-eusc:iam::111122223333:role/runner",
}

var invalidARNs = map[string]string{
	"":                                    "must be an ARN",
	"Runner":                              "must be an ARN",
	"arn:aws:iam:us-east-1:1:role/Runner": "no region",
	"arn:azure:iam::111122223333:root":    "partition",
	"arn:aws:iam::11112222333:root":       "twelve digits",
	"arn:aws:iam::*:root":                 "twelve digits",
	"arn:aws:iam::111122223333:role/":     "must name",
	"arn:aws:iam::111122223333:role/*":    "no wildcards",
	"arn:aws:iam::111122223333:root/x":    "must name",
	"arn:aws:iam::111122223333:group/Dev": "must name",
	"arn:aws:s3::111122223333:role/Dev":   "must name",
	"arn:aws:sts::111122223333:role/Dev":  "must name",

	"arn:aws:sts::111122223333:assumed-role/Dev":                 "must name",
	"arn:aws:iam::111122223333:role/Dev\n":                       "ASCII",
	"arn:aws:iam::111122223333:role/\u212aelvin":                 "ASCII",
	"arn:aws:iam::111122223333:role/" + strings.Repeat("a", 65):  "up to 64",
	"arn:aws:iam::111122223333:role" + strings.Repeat("/a", 1e4): "at most 2048",
}

func TestEachSpellingOfAPrincipalHasOneCanonicalARN(t *testing.T) {
	for arn, want := range canonicalForms {
		principal, err := Parse(arn)
		require.NoError(t, err, arn)
		assert.Equal(t, want, principal.String())
	}
}

func TestAnInvalidARNIsRefusedWithTheCause(t *testing.T) {
	for arn, cause := range invalidARNs {
		_, err := Parse(arn)
		assert.ErrorContains(t, err, cause, "%.80q", arn)
	}
}

func TestAPermissionSetMatchesOnlyItsOwnRoles(t *testing.T) {
	admin, err := Mapped(v1alpha1.AWSPrincipal{SSO: &v1alpha1.PermissionSet{Partition: "aws", Account: "111122223333", PermissionSet: "admin"}})
	require.NoError(t, err)
	for caller, want := range map[string]bool{
		"arn:aws:sts::111122223333:assumed-role/AWSReservedSSO_Admin_0123456789abcdef/a@b.c":              true,
		"arn:aws:sts::111122223333:assumed-role/AWSReservedSSO_Admin_ffffffffffffffff/a@b.c":              true,
		"arn:aws:sts::111122223333:assumed-role/AWSReservedSSO_Admin_Extra_0123456789abcdef/a@b.c":        false,
		"arn:aws:sts::111122223333:assumed-role/AWSReservedSSO_Admin_Extra/a@b.c":                         false,
		"arn:aws:sts::111122223333:assumed-role/AWSReservedSSO_Admin_0123456789abcdef_0123456789abcdef/a": false,
		"arn:aws:sts::111122223333:assumed-role/awsreservedsso_Admin_0123456789abcdef/a@b.c":              false,
		"arn:aws:sts::111122223333:assumed-role/Other/AWSReservedSSO_Admin_0123456789abcdef":              false,
		"arn:aws:iam::111122223333:user/:assumed-role/AWSReservedSSO_Admin_0123456789abcdef/a":            false,
		"arn:aws:sts::444455556666:assumed-role/AWSReservedSSO_Admin_0123456789abcdef/a@b.c":              false,
		"arn:aws-cn:sts::111122223333:assumed-role/AWSReservedSSO_Admin_0123456789abcdef/a@b.c":           false,
	} {
		principals, err := Matching(caller)
		require.NoError(t, err, caller)
		assert.Equal(t, want, principals[len(principals)-1] == admin, caller)
	}
}

func TestOnlyHostsOfSTSHaveAPartition(t *testing.T) {
	for host, want := range map[string]string{
		"sts.amazonaws.com":                     "aws",
		"sts-fips.us-east-1.amazonaws.com":      "aws",
		"sts.ap-southeast-7.api.aws":            "aws",
		"sts.us-gov-west-1.amazonaws.com":       "aws-us-gov",
		"sts.cn-north-1.amazonaws.com":          "",
		"sts.s3.amazonaws.com":                  "",
		"sts.s3-us-west-2.amazonaws.com":        "",
		"sts.s3-external-1.amazonaws.com":       "",
		"sts.us-east-1.elb.amazonaws.com":       "",
		"sts.us-east-1.amazonaws.com.invalid":   "",
		"sts.us-east-1.amazonaws.com:8443":      "",
		"notsts.us-east-1.amazonaws.com":        "",
		"sts.us-east-1.amazonaws.com\n.invalid": "",
	} {
		assert.Equal(t, want, PartitionOfSTS(host), host)
	}
}

func FuzzParse(f *testing.F) {
	for _, seeds := range []map[string]string{canonicalForms, invalidARNs} {
		for arn := range seeds {
			f.Add(arn)
		}
	}
	f.Fuzz(func(t *testing.T, arn string) {
		principals, err := Matching(arn)
		if err != nil {
			return
		}
		given := strings.Split(strings.ToLower(arn), ":")
		for _, principal := range principals {
			assert.Equal(t, given[1], principal.Partition)
			assert.Equal(t, given[4], principal.Account)
		}
		for _, spelling := range []string{principals[0].String(), strings.ToUpper(arn)} {
			again, err := Parse(spelling)
			require.NoError(t, err)
			assert.Equal(t, principals[0], again)
		}
	})
}
