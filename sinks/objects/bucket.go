package objects

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"net/http"
	"sort"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"golang.org/x/sync/errgroup"
)

const (
	bucketScheme    = "s3://"
	parallelDeletes = 4
)

// bucket is a Store in S3.
type bucket struct {
	client     *s3.Client
	name, root string
	google     bool
}

func openBucket(ctx context.Context, address string) (Store, error) {
	name, _, _ := strings.Cut(address, "/")
	if name == "" {
		return nil, errors.New("the warehouse names no bucket; give s3://bucket/prefix")
	}
	client, err := NewS3Client(ctx)
	if err != nil {
		return nil, err
	}
	return &bucket{client: client, name: name, root: bucketScheme + strings.TrimRight(address, "/"), google: isGoogle(aws.ToString(client.Options().BaseEndpoint))}, nil
}

func (b *bucket) Root() string { return b.root }

func (b *bucket) key(location string) (string, error) {
	if err := checkInside(b.root, location); err != nil {
		return "", err
	}
	return strings.TrimPrefix(location[len(bucketScheme)+len(b.name):], "/"), nil
}

// Put signs a CRC of the payload, which S3 verifies, in place of a SHA-256 that costs ten times as much.
func (b *bucket) Put(ctx context.Context, location string, parts ...[]byte) error {
	key, err := b.key(location)
	if err != nil {
		return err
	}
	growStack()
	body := join(parts)
	input := &s3.PutObjectInput{Bucket: &b.name, Key: &key, Body: body, ContentLength: aws.Int64(body.Size())}
	if b.google {
		input.ContentMD5 = checksum(md5.New(), parts)
	} else {
		input.ChecksumCRC32 = checksum(crc32.NewIEEE(), parts)
	}
	_, err = b.client.PutObject(ctx, input, s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware))
	return b.explain("write", location, err)
}

func checksum(sum hash.Hash, parts [][]byte) *string {
	for _, part := range parts {
		sum.Write(part)
	}
	return new(base64.StdEncoding.EncodeToString(sum.Sum(nil)))
}

func (b *bucket) Get(ctx context.Context, location string) (data []byte, err error) {
	err = b.download(ctx, location, nil, func(answer *s3.GetObjectOutput) (err error) {
		if answer.ContentLength == nil {
			data, err = io.ReadAll(answer.Body)
			return err
		}
		data = make([]byte, *answer.ContentLength)
		if _, err = io.ReadFull(answer.Body, data); err == nil {
			_, err = io.Copy(io.Discard, answer.Body) // the checksum is compared at the end of the body
		}
		return err
	})
	return data, err
}

// download requests a file or a range of it. The SDK retries only until an answer begins, so
// download asks again when read fails partway.
func (b *bucket) download(ctx context.Context, location string, byteRange *string, read func(*s3.GetObjectOutput) error) error {
	key, err := b.key(location)
	if err != nil {
		return err
	}
	growStack()
	for range s3Attempts {
		var answer *s3.GetObjectOutput
		if answer, err = b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: &key, Range: byteRange}); err != nil {
			break
		}
		err = read(answer)
		_ = answer.Body.Close() // read has seen all that matters
		if err == nil {
			break
		}
	}
	return b.explain("read", location, err)
}

func (b *bucket) List(ctx context.Context, prefix string, visit func(Object) error) error {
	key, err := b.key(strings.TrimSuffix(prefix, "/") + "/")
	if err != nil {
		return err
	}
	pages := s3.NewListObjectsV2Paginator(b.client, &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: &key})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return b.explain("list", prefix, err)
		}
		for _, item := range page.Contents {
			location := bucketScheme + b.name + "/" + aws.ToString(item.Key)
			if err := visit(Object{location, aws.ToInt64(item.Size), aws.ToTime(item.LastModified), aws.ToString(item.ETag)}); err != nil {
				return err
			}
		}
	}
	return nil
}

// Delete makes a request for each file: stores disagree on the checksum that a bulk delete must carry.
func (b *bucket) Delete(ctx context.Context, locations ...string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDeletes)
	for _, location := range locations {
		group.Go(func() error {
			key, err := b.key(location)
			if err != nil {
				return err
			}
			_, err = b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: &key})
			return unlessMissing(b.explain("delete", location, err))
		})
	}
	return group.Wait()
}

const (
	s3Attempts       = 4
	s3MaxBackoff     = 2 * time.Second
	s3AnswerTimeout  = 30 * time.Second
	s3AttemptTimeout = 3 * time.Minute
	// s3IdleConns is enough for the commits that a process makes at once, each of which uploads up to eight files together.
	s3IdleConns = 256
)

// NewS3Client makes a client from the usual AWS variables, files and roles. With AWS_ENDPOINT_URL
// it addresses buckets by path. Each client has its own connections, so share one.
func NewS3Client(ctx context.Context) (*s3.Client, error) {
	transport := awshttp.NewBuildableClient().WithTimeout(s3AttemptTimeout).WithTransportOptions(func(t *http.Transport) {
		t.MaxIdleConns, t.MaxIdleConnsPerHost = s3IdleConns, s3IdleConns
		t.DialContext, t.ResponseHeaderTimeout = dialSenders(t.DialContext), s3AnswerTimeout
	})
	settings, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(transport), config.WithDefaultRegion("us-east-1"))
	if err != nil {
		return nil, fmt.Errorf("read the AWS settings: %w", err)
	}
	return s3.NewFromConfig(settings, func(o *s3.Options) {
		o.UsePathStyle = o.BaseEndpoint != nil
		o.HTTPSignerV4 = plainSigner{o.HTTPSignerV4}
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

// joined reads several slices as one.
type joined struct {
	parts [][]byte
	ends  []int64 // the offset after each part
}

// join gives a body that can be rewound for a retry.
func join(parts [][]byte) *io.SectionReader {
	j := joined{parts: parts, ends: make([]int64, len(parts))}
	var size int64
	for i, part := range parts {
		size += int64(len(part))
		j.ends[i] = size
	}
	return io.NewSectionReader(j, 0, size)
}

func (j joined) ReadAt(p []byte, offset int64) (n int, err error) {
	i := sort.Search(len(j.ends), func(i int) bool { return j.ends[i] > offset })
	for ; i < len(j.parts) && n < len(p); i++ {
		start := j.ends[i] - int64(len(j.parts[i]))
		n += copy(p[n:], j.parts[i][offset+int64(n)-start:])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}
