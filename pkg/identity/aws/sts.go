package aws

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tenantry/tenantry/pkg/identity"
)

const maxAnswerBytes = 64 << 10

// STS asks AWS who signed a request. It needs no credentials of its own.
type STS struct {
	Client *http.Client
	// ClusterID is what clients must have signed.
	ClusterID string
	// Endpoint, if set, is the host and port that every request goes to. The Host header stays as it was signed.
	Endpoint string
}

type caller struct {
	ARN    string `json:"Arn"`
	UserID string `json:"UserId"`
}

func (s *STS) identify(ctx context.Context, signed *presigned) (caller, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, signed.url(s.Endpoint), nil)
	if err != nil {
		return caller{}, identity.WithoutURL(err)
	}
	request.Host = signed.host
	request.Header.Set(clusterIDHeader, s.ClusterID)
	request.Header.Set("Accept", "application/json")
	response, err := s.Client.Do(request)
	if err != nil {
		return caller{}, fmt.Errorf("STS is not available: %w", identity.WithoutURL(err))
	}
	defer response.Body.Close()

	// An error's message is left unread: it can quote the request.
	var answer struct {
		GetCallerIdentityResponse struct{ GetCallerIdentityResult caller }
		Error                     struct{ Code string }
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer)
	found, code := answer.GetCallerIdentityResponse.GetCallerIdentityResult, answer.Error.Code
	rejected := response.StatusCode == http.StatusForbidden || response.StatusCode == http.StatusBadRequest
	switch {
	case err == nil && response.StatusCode == http.StatusOK && found.ARN != "":
		return found, nil
	case rejected && code != "" && !strings.HasPrefix(code, "Throttling"):
		return caller{}, identity.Refuse("STS refused the token with %.64q; it must be signed with valid credentials for cluster %q", code, s.ClusterID)
	default:
		return caller{}, fmt.Errorf("STS is not available: it answered with status %d, code %.64q and no identity", response.StatusCode, code)
	}
}
