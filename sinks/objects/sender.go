package objects

import (
	"context"
	"io"
	"net"
	"sync"
)

// sender is a connection that writes a request's body in large pieces. Go's own are 32 KiB, and each of those wakes the server.
type sender struct{ net.Conn }

var sendBuffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

func (s sender) ReadFrom(body io.Reader) (int64, error) {
	buffer := sendBuffers.Get().(*[256 << 10]byte)
	defer sendBuffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{s.Conn}, body, buffer[:])
}

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

func dialSenders(dial dialer) dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return sender{conn}, nil
	}
}
