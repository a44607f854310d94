package objects

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const (
	blockBytes   = 512 << 10
	cachedBlocks = 8
)

// remoteFile reads ranges of a file in S3. A large read is one request, straight into the caller's
// buffer. Small reads share aligned blocks, of which the latest few are kept.
type remoteFile struct {
	ctx      context.Context
	bucket   *bucket
	location string
	size     int64

	mu     sync.Mutex
	blocks []block // the most recently used is last
}

type block struct {
	start int64
	data  []byte
}

func (b *bucket) Open(ctx context.Context, location string, size int64) (File, error) {
	f := &remoteFile{ctx: ctx, bucket: b, location: location, size: size}
	if size >= 0 {
		return f, checkInside(b.root, location)
	}
	err := b.download(ctx, location, byteRange(0, blockBytes), f.readFirstBlock)
	if errorCode(err) == "InvalidRange" {
		f.size, err = 0, nil
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

func byteRange(offset int64, length int) *string {
	return aws.String(fmt.Sprintf("bytes=%d-%d", offset, offset+int64(length)-1))
}

// readFirstBlock also learns the size of the file.
func (f *remoteFile) readFirstBlock(answer *s3.GetObjectOutput) (err error) {
	f.size = aws.ToInt64(answer.ContentLength)
	if _, total, ranged := strings.Cut(aws.ToString(answer.ContentRange), "/"); ranged {
		if f.size, err = strconv.ParseInt(total, 10, 64); err != nil {
			return err
		}
	}
	f.blocks = []block{{data: make([]byte, min(f.size, blockBytes))}}
	_, err = io.ReadFull(answer.Body, f.blocks[0].data)
	return err
}

func (f *remoteFile) Size() int64 { return f.size }

func (f *remoteFile) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.blocks = nil
	return nil
}

func (f *remoteFile) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, fmt.Errorf("read %s: negative offset", f.location)
	}
	n = int(max(0, min(int64(len(p)), f.size-offset)))
	if n >= blockBytes {
		err = f.fetch(p[:n], offset)
	} else {
		err = f.copyBlocks(p[:n], offset)
	}
	if err != nil {
		return 0, err
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *remoteFile) fetch(p []byte, offset int64) error {
	return f.bucket.download(f.ctx, f.location, byteRange(offset, len(p)), func(answer *s3.GetObjectOutput) error {
		_, err := io.ReadFull(answer.Body, p)
		return err
	})
}

func (f *remoteFile) copyBlocks(p []byte, offset int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(p) > 0 {
		b, err := f.block(offset - offset%blockBytes)
		if err != nil {
			return err
		}
		n := copy(p, b.data[offset-b.start:])
		p, offset = p[n:], offset+int64(n)
	}
	return nil
}

func (f *remoteFile) block(start int64) (block, error) {
	if i := slices.IndexFunc(f.blocks, func(b block) bool { return b.start == start }); i >= 0 {
		b := f.blocks[i]
		f.blocks = append(slices.Delete(f.blocks, i, i+1), b)
		return b, nil
	}
	var spare []byte
	if len(f.blocks) == cachedBlocks {
		spare = f.blocks[0].data[:0]
		f.blocks = slices.Delete(f.blocks, 0, 1)
	}
	length := int(min(blockBytes, f.size-start))
	b := block{start, slices.Grow(spare, length)[:length]}
	if err := f.fetch(b.data, start); err != nil {
		return block{}, err
	}
	f.blocks = append(f.blocks, b)
	return b, nil
}
