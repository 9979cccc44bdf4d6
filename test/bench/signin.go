package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/internal/localkeystone"
	"github.com/tenantry/tenantry/internal/localsignin"
	"github.com/tenantry/tenantry/internal/localsts"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

const signInRounds = 100

// signInCluster is a cluster whose kube-apiserver uses the token webhook.
type signInCluster struct {
	*cluster
	sts     *localsts.Server
	webhook *localsignin.Webhook
}

func withSignIn(ctx context.Context, flags []string, use func(signInCluster) error) (err error) {
	dir, err := os.MkdirTemp("", "tenantry-bench")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	c, s := signInCluster{sts: localsts.Start()}, setup{tenantry: true}
	defer c.sts.Close()
	if c.webhook, s.APIServerFlags, err = localsignin.Prepare(dir, c.sts.URL); err != nil {
		return err
	}
	if s.tenantryFlags, err = c.sts.Flags(dir); err != nil {
		return err
	}
	s.tenantryFlags = append(s.tenantryFlags, flags...)
	return withCluster(ctx, s, func(started *cluster) error {
		c.cluster = started
		if err := c.webhook.Connect(ctx, c.plane, c.server); err != nil {
			return err
		}
		return use(c)
	})
}

// timeTokens gives each round a token of its own, made beforehand, so that no cache answers.
func timeTokens(newToken func() (string, error), use func(token string) error) (time.Duration, error) {
	fresh := make([]string, signInRounds+5)
	for i := range fresh {
		var err error
		if fresh[i], err = newToken(); err != nil {
			return 0, err
		}
	}
	return median(signInRounds, func(i int) error { return use(fresh[i]) })
}

// timeSignIn times token reviews by kube-apiserver.
func (c signInCluster) timeSignIn(ctx context.Context, newToken func() (string, error)) (time.Duration, error) {
	return timeTokens(newToken, func(token string) error {
		review, err := c.admin.kube.AuthenticationV1().TokenReviews().Create(ctx,
			&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
		if err == nil && !review.Status.Authenticated {
			err = fmt.Errorf("the token was refused: %s", review.Status.Error)
		}
		return err
	})
}

func (c signInCluster) addMappings(ctx context.Context, from, to int) error {
	return inParallel(to-from, func(i int) error {
		name := fmt.Sprint("role-", from+i)
		_, err := c.admin.IdentityMappings().Create(ctx, &v1alpha1.IdentityMapping{
			ObjectMeta: named(name),
			Spec:       v1alpha1.IdentityMappingSpec{AWS: v1alpha1.AWSPrincipal{ARN: "arn:aws:iam::111122223333:role/" + name}, Username: name + ":{{SessionName}}"},
		}, create)
		return err
	})
}

func awsSignIn(ctx context.Context, _ options) error {
	return withSignIn(ctx, nil, func(c signInCluster) error {
		presign := func() (string, error) {
			return localsts.Presign(ctx, c.sts.Issue("arn:aws:sts::111122223333:assumed-role/role-5/job"), "us-east-1", localsts.ClusterID)
		}
		var times [2]time.Duration
		for i, added := range [][2]int{{0, 10}, {10, 10_000}} {
			if err := c.addMappings(ctx, added[0], added[1]); err != nil {
				return err
			}
			var err error
			if times[i], err = c.timeSignIn(ctx, func() (string, error) {
				presigned, err := presign()
				return localsts.Token(presigned), err
			}); err != nil {
				return err
			}
		}
		printRatio("AWS sign-in by kube-apiserver among 10,000 mappings, against 10", times[0], times[1], 1.25)
		return nil
	})
}

func keystoneSignIn(ctx context.Context, _ options) (err error) {
	dir, err := os.MkdirTemp("", "tenantry-bench")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	keystone, err := localkeystone.Start(ctx, dir)
	if errors.Is(err, localkeystone.ErrNotInstalled) {
		fmt.Println("Keystone sign-in was skipped:", err)
		return nil
	} else if err != nil {
		return err
	}
	defer keystone.Close()
	return withSignIn(ctx, []string{"--keystone-url=" + keystone.URL}, func(c signInCluster) error {
		newToken := func() (string, error) { return keystone.AdminToken(ctx) }
		floor, err := timeTokens(newToken, func(token string) error { return tokens.Get(ctx, keystone.Client(token), token).Err })
		if err != nil {
			return err
		}
		measured, err := c.timeSignIn(ctx, newToken)
		if err == nil {
			printRatio("Keystone sign-in by kube-apiserver, against Keystone alone", floor, measured, 0)
		}
		return err
	})
}
