package identity

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/internal/localsts"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func presign(t *testing.T, keys aws.Credentials, region, clusterID string) string {
	t.Helper()
	presigned, err := localsts.Presign(t.Context(), keys, region, clusterID)
	require.NoError(t, err)
	return presigned
}

// awsToken differs on each call, so kube-apiserver cannot answer from its cache.
func awsToken(t *testing.T, callerARN string) string {
	t.Helper()
	return localsts.Token(presign(t, sts.Issue(callerARN), "eu-west-1", localsts.ClusterID))
}

func TestTheAWSExampleLetsARoleCreateAWorkspace(t *testing.T) {
	t.Parallel()
	connect(t)
	harness.Admin().MustKubectl(t, "", "apply", "-f", harness.Path("artifacts/examples/identity/aws.yaml"))
	const acct = account("111122223333")

	runner := bearer(t, awsToken(t, acct.sts("assumed-role/Runner/job@42")))
	name := runner.MustCreate(t, &v1alpha1.Workspace{ObjectMeta: metav1.ObjectMeta{Name: harness.Name("shop-")}})
	workspace, err := runner.Workspaces().Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, &v1alpha1.Subject{Kind: v1alpha1.UserKind, Name: "ci:job-42"}, workspace.Spec.Manager)
	runner.MustKubectl(t, "", "-n", name, "create", "configmap", "settings")

	admin := bearer(t, awsToken(t, acct.sts("assumed-role/AWSReservedSSO_ShopAdmin_0123456789abcdef/ann@example.com")))
	assert.Contains(t, admin.MustKubectl(t, "", "auth", "whoami"), "sso:ann@example.com")
	assert.Contains(t, admin.MustKubectl(t, "", "get", "workspaces"), name)

	stranger := bearer(t, awsToken(t, acct.sts("assumed-role/AWSReservedSSO_ShopAdmin_Extra_0123456789abcdef/ann@example.com")))
	_, err = stranger.Workspaces().List(t.Context(), metav1.ListOptions{})
	assert.True(t, apierrors.IsUnauthorized(err), err)
}

func TestEachKindOfPrincipalSignsInOnlyInItsAccountAndPartition(t *testing.T) {
	t.Parallel()
	connect(t)
	acct := newAccount()
	for mapped, caller := range map[string]string{
		acct.iam("ROOT"):               acct.iam("root"),
		acct.iam("user/team/alice"):    acct.iam("user/team/Alice"),
		acct.iam("role/a/b/alice"):     acct.sts("assumed-role/Alice/job"),
		acct.sts("federated-user/BOB"): acct.sts("federated-user/Bob"),
	} {
		mustMap(t, draft(mapped, mapped))
		assert.Equal(t, mapped, signedIn(t, awsToken(t, caller)).Username)
		assertRefused(t, awsToken(t, strings.Replace(caller, string(acct), string(newAccount()), 1)), "no IdentityMapping")
	}

	chinese := "arn:aws-cn:iam::" + string(acct) + ":root"
	fromChina := localsts.Token(presign(t, sts.Issue(chinese), "cn-north-1", localsts.ClusterID))
	assertRefused(t, fromChina, "no IdentityMapping")
	mapping := mustMap(t, draft(chinese, "china"))
	assert.Equal(t, "china", signedIn(t, fromChina).Username)
	assertRefused(t, awsToken(t, chinese), "cannot vouch")
	require.NoError(t, mappings().Delete(t.Context(), mapping.Name, metav1.DeleteOptions{}))
	assertRefused(t, fromChina, "no IdentityMapping")
}

func TestPlaceholdersAreExpandedButNeverIntoAReservedName(t *testing.T) {
	t.Parallel()
	connect(t)
	acct := newAccount()
	mustMap(t, draft(acct.iam("role/All"), "{{AccountID}}:{{SessionName}}", "raw:{{SessionNameRaw}}", "key:{{AccessKeyID}}"))
	keys := sts.Issue(acct.sts("assumed-role/All/Ann@example.com"))
	user := signedIn(t, localsts.Token(presign(t, keys, "us-east-1", localsts.ClusterID)))
	assert.Equal(t, string(acct)+":Ann-example.com", user.Username)
	assert.Equal(t, []string{"raw:Ann@example.com", "key:" + keys.AccessKeyID}, user.Groups)

	mustMap(t, draft(acct.iam("role/User"), "{{SessionName}}:admin"))
	mustMap(t, draft(acct.iam("role/Masters"), "ci", "{{SessionName}}:masters"))
	mustMap(t, draft(acct.iam("role/Monitoring"), "ci", "{{SessionName}}:monitoring"))
	mustMap(t, draft(acct.iam("user/Plain"), "{{SessionName}}"))
	assertRefused(t, awsToken(t, acct.sts("assumed-role/User/system")), "--aws-allowed-system-users")
	assertRefused(t, awsToken(t, acct.sts("assumed-role/User/keystone")), "kept for Keystone")
	assertRefused(t, awsToken(t, acct.sts("assumed-role/Masters/system")), "--aws-allowed-system-groups")
	assertRefused(t, awsToken(t, acct.iam("user/Plain")), "empty")
	assert.Equal(t, []string{"scrum:masters"}, signedIn(t, awsToken(t, acct.sts("assumed-role/Masters/scrum"))).Groups)
	assert.Equal(t, []string{"system:monitoring"}, signedIn(t, awsToken(t, acct.sts("assumed-role/Monitoring/system"))).Groups)
}

func TestATokenMustBeSignedForThisClusterAndThisAudience(t *testing.T) {
	t.Parallel()
	connect(t)
	arn := newAccount().iam("user/Alice")
	mustMap(t, draft(arn, "alice"))
	keys := sts.Issue(arn)
	good := presign(t, keys, "us-east-1", localsts.ClusterID)
	assertRefused(t, localsts.Token(presign(t, keys, "us-east-1", "another-cluster")), "SignatureDoesNotMatch")
	assertRefused(t, localsts.Token(strings.Replace(good, "sts.us-east-1", "sts.us-east-2", 1)), "SignatureDoesNotMatch")
	keys.SecretAccessKey = "guessed"
	assertRefused(t, localsts.Token(presign(t, keys, "us-east-1", localsts.ClusterID)), "SignatureDoesNotMatch")

	for want, audiences := range map[bool][]string{true: nil, false: {"vault"}} {
		review, err := harness.Admin().Kube.AuthenticationV1().TokenReviews().Create(t.Context(),
			&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: localsts.Token(good), Audiences: audiences}}, metav1.CreateOptions{})
		require.NoError(t, err)
		assert.Equal(t, want, review.Status.Authenticated, review.Status.Error)
	}
}

func TestMalformedAndForeignTokensAreSentNowhere(t *testing.T) {
	connect(t)
	arn := newAccount().iam("root")
	mustMap(t, draft(arn, "root"))
	good := presign(t, sts.Issue(arn), "us-east-1", localsts.ClusterID)
	toSTS, toKeystone := sts.Requests.Load(), cloud.reviews.Load()

	for _, foreign := range []string{"", "abcdef.0123456789abcdef", "eyJhbGciOiJFUzI1NiJ9.e30.c2ln", good} {
		verdict, err := webhook.Review(t.Context(), foreign)
		require.NoError(t, err)
		assert.Empty(t, verdict)
	}
	assertRefused(t, localsts.Token(strings.Replace(good, "https://sts.us-east-1.amazonaws.com", sts.URL, 1)), "not STS")
	assertRefused(t, localsts.Token(good+"&action=GetSessionToken"), "parameter")
	_, err := webhook.Review(t.Context(), localsts.Token(good+strings.Repeat("a", 100_000)))
	assert.True(t, apierrors.IsBadRequest(err), err)
	assert.Equal(t, toSTS, sts.Requests.Load())

	signedIn(t, localsts.Token(good))
	assert.Equal(t, toSTS+1, sts.Requests.Load())
	assert.Equal(t, toKeystone, cloud.reviews.Load())
}

func TestAnOutageOfSTSIsAnErrorThatKeepsTheTokenSecret(t *testing.T) {
	connect(t)
	acct := newAccount()
	mustMap(t, draft(acct.iam("role/Runner"), "ci"))
	presigned := presign(t, sts.Issue(acct.sts("assumed-role/Runner/job")), "us-east-1", localsts.ClusterID)
	token := localsts.Token(presigned)
	parsed, err := url.Parse(presigned)
	require.NoError(t, err)
	signature := parsed.Query().Get("X-Amz-Signature")

	t.Cleanup(func() { sts.Fault.Store(nil) })
	for name, fault := range map[string]http.HandlerFunc{
		"hangs up": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"fails": func(w http.ResponseWriter, r *http.Request) {
			localsts.Refuse(w, r, http.StatusInternalServerError, "InternalFailure")
		},
		"throttles": func(w http.ResponseWriter, r *http.Request) {
			localsts.Refuse(w, r, http.StatusBadRequest, "Throttling")
		},
		"is empty": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("{}")) },
		"redirects": func(w http.ResponseWriter, r *http.Request) {
			// If it were followed, the sign-in would succeed.
			sts.Fault.Store(nil)
			http.Redirect(w, r, r.URL.RequestURI(), http.StatusTemporaryRedirect)
		},
	} {
		sts.Fault.Store(&fault)
		_, err := webhook.Review(t.Context(), token)
		require.True(t, apierrors.IsServiceUnavailable(err), "STS %s: %v", name, err)
		assert.NotContains(t, err.Error(), signature)
	}
	failing := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	sts.Fault.Store(&failing)
	runner := bearer(t, token)
	_, err = runner.Tenants().List(t.Context(), metav1.ListOptions{})
	assert.True(t, apierrors.IsUnauthorized(err), err)

	sts.Fault.Store(nil)
	_, err = runner.Tenants().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assertKeptSecret(t, token, signature)
}

func TestSignInOutlastsANewCAAndTheServerStartsWithoutIt(t *testing.T) {
	connect(t)
	arn := newAccount().iam("root")
	mustMap(t, draft(arn, "root"))
	secrets := harness.Admin().Kube.CoreV1().Secrets(localcluster.ServerNamespace)
	before, err := secrets.Get(t.Context(), "tenantry-tls", metav1.GetOptions{})
	require.NoError(t, err)

	require.NoError(t, harness.Server().Stop())
	require.NoError(t, secrets.Delete(t.Context(), before.Name, metav1.DeleteOptions{}))
	assert.Contains(t, harness.AsServiceAccount(t, "default", "robot").MustKubectl(t, "", "auth", "whoami"), "default:robot")
	require.NoError(t, harness.Server().Start(t.Context()))

	after, err := secrets.Get(t.Context(), before.Name, metav1.GetOptions{})
	require.NoError(t, err)
	assert.NotEqual(t, before.Data["ca.crt"], after.Data["ca.crt"])
	assert.Contains(t, bearer(t, awsToken(t, arn)).MustKubectl(t, "", "auth", "whoami"), arn)
}
