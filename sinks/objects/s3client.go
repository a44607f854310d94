package objects

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
)

const (
	s3Attempts       = 4
	s3MaxBackoff     = 2 * time.Second
	s3AnswerTimeout  = 30 * time.Second
	s3AttemptTimeout = 3 * time.Minute
	s3IdleConns      = 32
)

// NewS3Client makes a client from the usual AWS variables, files and roles. With AWS_ENDPOINT_URL
// it addresses buckets by path. Each client has its own connections, so share one.
func NewS3Client(ctx context.Context) (*s3.Client, error) {
	transport := awshttp.NewBuildableClient().WithTimeout(s3AttemptTimeout).WithTransportOptions(func(t *http.Transport) {
		t.MaxIdleConnsPerHost = s3IdleConns
		t.ResponseHeaderTimeout = s3AnswerTimeout
	})
	settings, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(transport), config.WithDefaultRegion("us-east-1"))
	if err != nil {
		return nil, fmt.Errorf("read the AWS settings: %w", err)
	}
	return s3.NewFromConfig(settings, func(o *s3.Options) {
		o.UsePathStyle = o.BaseEndpoint != nil
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.DisableLogOutputChecksumValidationSkipped = true
		o.Retryer = retry.NewStandard(func(r *retry.StandardOptions) {
			r.MaxAttempts, r.MaxBackoff = s3Attempts, s3MaxBackoff
			r.RateLimiter = ratelimit.None // its quota would outlast an outage and fail healthy calls
		})
	}), nil
}

// errorCode is the code of S3's answer, or empty if S3 did not answer.
func errorCode(err error) string {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return answer.ErrorCode()
	}
	return ""
}

// explain puts the cause of a failed call, and what to do about it, before the SDK's own words.
func (b *bucket) explain(action, location string, err error) error {
	if err == nil {
		return nil
	}
	var cause string
	switch errorCode(err) {
	case "NoSuchKey":
		return fmt.Errorf("%s %s: %w", action, location, ErrNotFound)
	case "NoSuchBucket":
		cause = "the bucket " + b.name + " does not exist; create it, or correct --warehouse: "
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken":
		cause = "S3 refused the credentials; check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY: "
	case "AccessDenied":
		cause = "access denied; taplake needs to get, put, list and delete below " + b.root + ": "
	case "PermanentRedirect", "AuthorizationHeaderMalformed":
		cause = "the bucket is in another region; set AWS_REGION: "
	case "XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "QuotaExceeded":
		cause = "the object store is full: "
	}
	return fmt.Errorf("%s %s: %s%w", action, location, cause, err)
}
