package identity

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	tenancyclient "github.com/tenantry/tenantry/pkg/generated/clientset/versioned/typed/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func mappings() tenancyclient.IdentityMappingInterface {
	return harness.Admin().Tenantry.TenancyV1alpha1().IdentityMappings()
}

// account is an AWS account that no other test uses.
type account string

func newAccount() account { return account(fmt.Sprintf("%012d", rand.Int64N(1e12))) }

func (a account) iam(resource string) string { return "arn:aws:iam::" + string(a) + ":" + resource }
func (a account) sts(resource string) string { return "arn:aws:sts::" + string(a) + ":" + resource }

func draft(arn, username string, groups ...string) *v1alpha1.IdentityMapping {
	return &v1alpha1.IdentityMapping{
		ObjectMeta: metav1.ObjectMeta{Name: harness.Name("m")},
		Spec:       v1alpha1.IdentityMappingSpec{AWS: v1alpha1.AWSPrincipal{ARN: arn}, Username: username, Groups: groups},
	}
}

func mustMap(t *testing.T, mapping *v1alpha1.IdentityMapping) *v1alpha1.IdentityMapping {
	t.Helper()
	created, err := mappings().Create(t.Context(), mapping, metav1.CreateOptions{})
	require.NoError(t, err)
	return created
}

func TestAMappingShowsItsCanonicalARNAndIsSelectedByIt(t *testing.T) {
	t.Parallel()
	connect(t)
	acct := newAccount()
	mustMap(t, draft(acct.iam("role/Other"), "other"))
	mapping := mustMap(t, draft(acct.iam("role/ci/Runner"), "ci"))
	assert.Equal(t, acct.iam("role/runner"), mapping.Status.CanonicalARN)
	assert.Equal(t, metav1.ConditionTrue, harness.Condition(mapping.Status.Conditions, v1alpha1.ConditionReady).Status)

	mapping.Spec.AWS.ARN = acct.iam("user/Bob")
	mapping, err := mappings().Update(t.Context(), mapping, metav1.UpdateOptions{})
	require.NoError(t, err)
	assert.Equal(t, []int64{2, 2}, []int64{mapping.Generation, mapping.Status.ObservedGeneration})
	for arn, want := range map[string]string{acct.iam("user/bob"): mapping.Name, acct.iam("role/runner"): ""} {
		assert.Equal(t, want, harness.Admin().MustKubectl(t, "", "get", "identitymappings",
			"--field-selector=status.canonicalARN="+arn, "-o=jsonpath={.items[*].metadata.name}"))
	}

	mapping.Status.CanonicalARN = acct.iam("root")
	_, err = mappings().UpdateStatus(t.Context(), mapping, metav1.UpdateOptions{})
	require.NoError(t, err)
	assertRefused(t, awsToken(t, acct.iam("root")), "no IdentityMapping")
	harness.Eventually(t, func(c *assert.CollectT) {
		repaired, err := mappings().Get(t.Context(), mapping.Name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.Equal(c, acct.iam("user/bob"), repaired.Status.CanonicalARN)
	})
}

func TestABadMappingIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	connect(t)
	arn := newAccount().iam("role/Runner")
	withSSO := func(arn, account string) *v1alpha1.IdentityMapping {
		mapping := draft(arn, "ci")
		mapping.Spec.AWS.SSO = &v1alpha1.PermissionSet{Account: account, PermissionSet: "Admin"}
		return mapping
	}
	for cause, mapping := range map[string]*v1alpha1.IdentityMapping{
		"spec.aws.arn: Invalid value":  draft("arn:aws:s3:::bucket", "ci"),
		"spec.aws.arn: Too long":       draft(arn+strings.Repeat("a", 3000), "ci"),
		"spec.aws: Required":           draft("", "ci"),
		"not both":                     withSSO(arn, "111122223333"),
		"twelve digits":                withSSO("", "1"),
		"spec.username: Required":      draft(arn, ""),
		"the only placeholders":        draft(arn, "node:{{EC2PrivateDNSName}}"),
		"control characters":           draft(arn, "a\x1b[2J"),
		"--aws-allowed-system-users":   draft(arn, "system:monitoring"),
		"--aws-allowed-system-groups":  draft(arn, "ci", "system:masters"),
		`"system:{{SessionName}}"`:     draft(arn, "ci", "system:{{SessionName}}"),
		"starts or ends with a space":  draft(arn, "ci", " system:masters"),
		"which is kept for Keystone":   draft(arn, "keystone:Default:admin"),
		"spec.groups[1]: Duplicate va": draft(arn, "ci", "a", "a"),
	} {
		_, err := mappings().Create(t.Context(), mapping, metav1.CreateOptions{})
		assert.True(t, apierrors.IsInvalid(err), "%s: %v", cause, err)
		assert.ErrorContains(t, err, cause)
	}

	allowed := draft(arn, "ci", "system:monitoring")
	_, err := harness.NewTeam(t).Owner.Tenantry.TenancyV1alpha1().IdentityMappings().Create(t.Context(), allowed, metav1.CreateOptions{})
	assert.True(t, apierrors.IsForbidden(err), "a tenant's owner maps nobody: %v", err)
	mustMap(t, allowed)
}

func TestOnlyOneOfRacingMappingsOfAPrincipalIsStored(t *testing.T) {
	t.Parallel()
	connect(t)
	acct := newAccount()
	errs := make([]error, 16)
	var racing sync.WaitGroup
	for i := range errs {
		racing.Go(func() {
			_, errs[i] = mappings().Create(t.Context(), draft(acct.iam(fmt.Sprintf("role/path%d/Runner", i)), strconv.Itoa(i)), metav1.CreateOptions{})
		})
	}
	racing.Wait()
	var winners []string
	for i, err := range errs {
		if err == nil {
			winners = append(winners, strconv.Itoa(i))
		} else {
			assert.ErrorContains(t, err, "already maps this principal")
		}
	}
	require.Len(t, winners, 1)

	other := mustMap(t, draft(acct.iam("role/Other"), "other"))
	other.Spec.AWS.ARN = acct.sts("assumed-role/RUNNER/job")
	_, err := mappings().Update(t.Context(), other, metav1.UpdateOptions{})
	assert.ErrorContains(t, err, "already maps this principal")
	assert.Equal(t, winners[0], signedIn(t, awsToken(t, acct.sts("assumed-role/Runner/job"))).Username)
}

func TestAManagerLosesItsRightsWithItsLastFixedNameMapping(t *testing.T) {
	t.Parallel()
	connect(t)
	acct, name := newAccount(), harness.Name("bob")
	first, second := mustMap(t, draft(acct.iam("user/Bob"), name)), mustMap(t, draft(acct.iam("role/Bob"), name))
	team := harness.NewTeam(t, harness.With(v1alpha1.Member{Kind: v1alpha1.UserKind, Name: name, Role: v1alpha1.RoleCreator}))
	bob := bearer(t, awsToken(t, acct.iam("user/Bob")))
	workspace := bob.MustCreate(t, team.Draft("web"))

	require.NoError(t, mappings().Delete(t.Context(), second.Name, metav1.DeleteOptions{}))
	// A write reconciles the workspace before it returns.
	require.NoError(t, harness.Edit(t.Context(), bob.Workspaces(), workspace, func(w *v1alpha1.Workspace) { w.Labels = map[string]string{"a": "b"} }))
	waitForManager(t, workspace, false)
	harness.Eventually(t, func(c *assert.CollectT) { assert.True(c, bob.Can(c, "get", "secrets", workspace)) })

	require.NoError(t, mappings().Delete(t.Context(), first.Name, metav1.DeleteOptions{}))
	mustMap(t, draft(acct.iam("user/NewBob"), name))
	waitForManager(t, workspace, true)
	namesake := bearer(t, awsToken(t, acct.iam("user/NewBob")))
	harness.Eventually(t, func(c *assert.CollectT) { assert.False(c, namesake.Can(c, "get", "secrets", workspace)) })
	_, err := namesake.Workspaces().Get(t.Context(), workspace, metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err), err)
}
