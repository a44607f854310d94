package objects

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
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
	return &bucket{client: client, name: name, root: bucketScheme + strings.TrimRight(address, "/")}, nil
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
	var sum uint32
	for _, part := range parts {
		sum = crc32.Update(sum, crc32.IEEETable, part)
	}
	body := join(parts)
	_, err = b.client.PutObject(ctx, &s3.PutObjectInput{
		Bucket: &b.name, Key: &key, Body: body, ContentLength: aws.Int64(body.Size()),
		ChecksumCRC32: aws.String(base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, sum))),
	}, s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware))
	return b.explain("write", location, err)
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
			if err := visit(Object{location, aws.ToInt64(item.Size), aws.ToTime(item.LastModified)}); err != nil {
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
