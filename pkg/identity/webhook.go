// Package identity answers kube-apiserver's token reviews. The packages below it each know one kind of token.
package identity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
)

const (
	// Path is where the webhook is served.
	Path = "/sign-in"
	// KeystonePrefix starts the name of every user and group from Keystone, and of no other that Tenantry signs in.
	KeystonePrefix = "keystone:"

	maxReviewBytes = 64 << 10
	reviewTimeout  = 10 * time.Second
)

// Provider verifies one kind of token. Its errors are logged, so they must not quote the token.
type Provider interface {
	// Recognizes tells by the token's shape alone, so that nobody else's token is sent anywhere.
	Recognizes(token string) bool
	// SignIn returns a Refusal for a token that is no good. Any other error means that it could not tell.
	SignIn(ctx context.Context, token string) (authenticationv1.UserInfo, error)
}

// Refusal says why a token signs nobody in.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Refuse returns a Refusal.
func Refuse(format string, args ...any) error { return Refusal(fmt.Sprintf(format, args...)) }

// Webhook serves TokenReviews.
type Webhook []Provider

func (providers Webhook) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	// v1beta1, which kube-apiserver sends by default, has the same fields.
	var review authenticationv1.TokenReview
	if err := json.NewDecoder(http.MaxBytesReader(w, request.Body, maxReviewBytes)).Decode(&review); err != nil || review.Kind != "TokenReview" {
		fail(w, apierrors.NewBadRequest(fmt.Sprintf("the body must be a TokenReview in JSON, of at most %d bytes", maxReviewBytes)))
		return
	}
	ctx, cancel := context.WithTimeout(request.Context(), reviewTimeout)
	defer cancel()
	verdict, err := providers.review(ctx, review.Spec.Token)
	if err != nil {
		klog.ErrorS(err, "Could not verify a token")
		fail(w, apierrors.NewServiceUnavailable(err.Error()))
		return
	}
	// The answer names no audiences, which makes the token good for kube-apiserver's own and no other.
	answer(w, http.StatusOK, authenticationv1.TokenReview{TypeMeta: review.TypeMeta, Status: verdict})
}

func (providers Webhook) review(ctx context.Context, token string) (authenticationv1.TokenReviewStatus, error) {
	for _, provider := range providers {
		if !provider.Recognizes(token) {
			continue
		}
		user, err := provider.SignIn(ctx, token)
		if refusal, refused := errors.AsType[Refusal](err); refused {
			// kube-apiserver logs the reason and does not cache the answer, so a new mapping works at once.
			return authenticationv1.TokenReviewStatus{Error: refusal.Error()}, nil
		}
		return authenticationv1.TokenReviewStatus{Authenticated: err == nil, User: user}, err
	}
	return authenticationv1.TokenReviewStatus{}, nil
}

func fail(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	answer(w, int(status.Code), status)
}

func answer[T authenticationv1.TokenReview | metav1.Status](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	// This fails only if the caller has gone.
	_ = json.NewEncoder(w).Encode(body)
}
