package localsts

import (
	"context"
	"encoding/base64"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// Presign returns the URL inside a token of "aws eks get-token". It makes no call, and looks for no other credentials.
func Presign(ctx context.Context, keys aws.Credentials, region, clusterID string) (string, error) {
	options := sts.Options{
		Region:      region,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return keys, nil }),
	}
	client := sts.New(options, sts.WithAPIOptions(smithyhttp.SetHeaderValue("x-k8s-aws-id", clusterID), smithyhttp.SetHeaderValue("X-Amz-Expires", "60")))
	request, err := sts.NewPresignClient(client).PresignGetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return "", err
	}
	return request.URL, nil
}

// Token wraps a presigned URL.
func Token(url string) string {
	return "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(url))
}
