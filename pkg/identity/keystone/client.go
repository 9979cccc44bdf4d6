// Package keystone signs in OpenStack users, and keeps each tenant's project and users in Keystone.
package keystone

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/domains"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/users"
	"github.com/gophercloud/gophercloud/v2/pagination"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/tenantry/tenantry/pkg/identity"
	"github.com/tenantry/tenantry/pkg/status"
)

// Reasons of the KeystoneReady condition that more than one step gives.
const (
	reasonUnavailable = "KeystoneUnavailable"
	reasonRefused     = "KeystoneRefused"
	reasonNameTaken   = "NameTaken"
	reasonSecret      = "SecretUnusable"
)

// Client reaches one Keystone.
type Client struct {
	http     *http.Client
	endpoint string
	secrets  corev1client.SecretInterface
	// credentials names the Secret that admin signs in with.
	credentials string
	admin       *gophercloud.ServiceClient
}

// NewClient makes no call, so the server starts while Keystone is down. The address may leave out "/v3".
func NewClient(address *url.URL, httpClient *http.Client, secrets corev1client.SecretInterface, credentials string) *Client {
	endpoint := strings.TrimSuffix(strings.TrimRight(address.String(), "/"), "/v3") + "/v3/"
	c := &Client{http: httpClient, endpoint: endpoint, secrets: secrets, credentials: credentials}
	c.admin = c.withToken("")
	c.admin.ReauthFunc = c.signInAsAdmin
	return c
}

func (c *Client) withToken(token string) *gophercloud.ServiceClient {
	provider := &gophercloud.ProviderClient{HTTPClient: *c.http, TokenID: token}
	provider.UseTokenLock()
	return &gophercloud.ServiceClient{ProviderClient: provider, Endpoint: c.endpoint}
}

// signInAsAdmin runs on each 401, the first call's included. It reads the Secret anew, so the credentials can rotate.
func (c *Client) signInAsAdmin(ctx context.Context) error {
	secret, err := c.secrets.Get(ctx, c.credentials, metav1.GetOptions{})
	if err != nil {
		return err
	}
	value := func(key string) string { return line(secret.Data["OS_"+key]) }
	options := &gophercloud.AuthOptions{
		ApplicationCredentialID: value("APPLICATION_CREDENTIAL_ID"), ApplicationCredentialSecret: value("APPLICATION_CREDENTIAL_SECRET"),
	}
	if options.ApplicationCredentialID == "" {
		options = &gophercloud.AuthOptions{
			Username: value("USERNAME"), Password: value("PASSWORD"), DomainName: cmp.Or(value("USER_DOMAIN_NAME"), "Default"),
			Scope: &gophercloud.AuthScope{System: true},
		}
		if options.Username == "" || options.Password == "" {
			return errors.New("it needs OS_USERNAME and OS_PASSWORD, or OS_APPLICATION_CREDENTIAL_ID and OS_APPLICATION_CREDENTIAL_SECRET")
		}
		if project := value("PROJECT_NAME"); project != "" {
			options.Scope = &gophercloud.AuthScope{ProjectName: project, DomainName: cmp.Or(value("PROJECT_DOMAIN_NAME"), "Default")}
		}
	}
	return c.admin.SetTokenAndAuthResult(tokens.Create(ctx, c.withToken(""), options))
}

// line drops the byte-order mark and the final line break that editors and shells put into a file.
// It returns "" for bytes that are not text, which JSON would silently turn into a different password.
func line(data []byte) string {
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), data)
	if err != nil {
		return ""
	}
	return strings.TrimRight(string(text), "\r\n")
}

// explain turns a failed call into a Problem that says what was being done.
func (c *Client) explain(err error, doing string, args ...any) error {
	if err == nil {
		return nil
	}
	doing = fmt.Sprintf(doing, args...)
	reason := reasonRefused
	if failed, ok := errors.AsType[*gophercloud.ErrUnableToReauthenticate](err); ok {
		err, doing, reason = failed.ErrReauth, fmt.Sprintf("signing in with Secret %q", c.credentials), "CredentialsUnusable"
		if _, unreachable := errors.AsType[*url.Error](err); !unreachable && !errors.As(err, new(gophercloud.ErrUnexpectedResponseCode)) {
			return status.Problemf(reason, "%s: %v", doing, err)
		}
	}
	response, answered := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	if !answered {
		return status.Problemf(reasonUnavailable, "Keystone is not available: %s: %v", doing, identity.WithoutURL(err))
	}
	var body struct{ Error struct{ Message string } }
	// A page that is not Keystone's leaves the message empty.
	_ = json.Unmarshal(response.Body, &body)
	if response.Actual >= http.StatusInternalServerError || response.Actual == http.StatusTooManyRequests || body.Error.Message == "" {
		return status.Problemf(reasonUnavailable, "Keystone is not available: %s: status %d", doing, response.Actual)
	}
	return status.Problemf(reason, "%s: Keystone answered %d: %s", doing, response.Actual, body.Error.Message)
}

// first returns the first item of a list, or nil if it is empty.
//
// Only an empty list proves that something is absent: a proxy in front of Keystone can answer a read with 404 too.
func first[T any](ctx context.Context, pager pagination.Pager, extract func(pagination.Page) ([]T, error)) (*T, error) {
	var found *T
	err := pager.EachPage(ctx, func(_ context.Context, page pagination.Page) (bool, error) {
		items, err := extract(page)
		if len(items) > 0 {
			found = &items[0]
		}
		return false, err
	})
	return found, err
}

// find reads by the ID on record, which survives a rename, or else by name.
func find[T any](id string, byID func() (*T, error), byName func() (*T, error)) (*T, error) {
	if id != "" {
		if found, err := byID(); !gophercloud.ResponseCodeIs(err, http.StatusNotFound) {
			return found, err
		}
	}
	return byName()
}

func (c *Client) findDomain(ctx context.Context, id, name string) (*domains.Domain, error) {
	domain, err := find(id, func() (*domains.Domain, error) { return domains.Get(ctx, c.admin, id).Extract() },
		func() (*domains.Domain, error) {
			return first(ctx, domains.List(c.admin, domains.ListOpts{Name: name}), domains.ExtractDomains)
		})
	return domain, c.explain(err, "reading domain %q", name)
}

func (c *Client) findUser(ctx context.Context, id, domainID, name string) (*users.User, error) {
	user, err := find(id, func() (*users.User, error) { return users.Get(ctx, c.admin, id).Extract() },
		func() (*users.User, error) {
			return first(ctx, users.List(c.admin, users.ListOpts{DomainID: domainID, Name: name}), users.ExtractUsers)
		})
	return user, c.explain(err, "reading user %q", name)
}

func (c *Client) readSecret(ctx context.Context, name, key string) (string, error) {
	secret, err := c.secrets.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", status.Problemf(reasonSecret, "Secret %q does not exist in the server's namespace", name)
	} else if err != nil {
		return "", fmt.Errorf("reading Secret %q: %w", name, err)
	}
	if text := line(secret.Data[key]); text != "" {
		return text, nil
	}
	return "", status.Problemf(reasonSecret, "Secret %q has no password in UTF-8 under the key %q", name, key)
}
