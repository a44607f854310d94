package client

import (
	"bufio"
	"cmp"
	"context"
	"io"

	"github.com/taplake/taplake/api"
)

const uploadBuffer = 128 << 10

// Upload streams the records of one load to the API, in constant memory.
type Upload struct {
	pipe *io.PipeWriter
	out  *bufio.Writer
	done chan struct{}
	sent api.Sent
	err  error
}

// NewUpload starts the request. The caller must call Close.
func NewUpload(ctx context.Context, c *Client, records api.Records) *Upload {
	body, pipe := io.Pipe()
	u := &Upload{pipe: pipe, out: bufio.NewWriterSize(pipe, uploadBuffer), done: make(chan struct{})}
	records.Framing, records.Body = api.FrameLengths, body
	go func() {
		defer close(u.done)
		defer body.Close()
		u.sent, u.err = Call(ctx, c, api.SendRecords, records)
	}()
	return u
}

// Add sends one record, and keeps no reference to it.
func (u *Upload) Add(value []byte) error {
	err := api.WriteFrame(u.out, value)
	if err != nil {
		<-u.done // the request has ended, and its error says why
		return cmp.Or(u.err, err)
	}
	return nil
}

// Close returns once Kafka has acknowledged every record, with their number.
func (u *Upload) Close() (int64, error) {
	err := u.out.Flush()
	u.pipe.Close()
	<-u.done
	return u.sent.Records, cmp.Or(u.err, err)
}
