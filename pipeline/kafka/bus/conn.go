package bus

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/bits"
	"net"
	"slices"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/taplake/taplake/pipeline/data/spare"
)

const (
	clientID       = "taplake"
	dialTimeout    = 10 * time.Second
	requestTimeout = 30 * time.Second
	// maxReplyBytes guards against taking another protocol's greeting for the size of a reply.
	maxReplyBytes = 512 << 20
)

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))

// conn is an authenticated connection to one broker, with one request in flight at most.
type conn struct {
	*protocol.Conn
	socket  net.Conn
	newest  map[int16]int16 // the broker's newest version of each request
	expires time.Time       // of its SASL session, or zero
}

func (b *Bus) dial(ctx context.Context, address string) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, linkError{err}
	}
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	c, err := b.greet(ctx, socket, address)
	if !stop() {
		return nil, linkError{fmt.Errorf("%s did not answer as a Kafka broker: %w", address, ctx.Err())}
	}
	if err != nil {
		socket.Close()
		return nil, fmt.Errorf("broker %s: %w", address, err)
	}
	return c, nil
}

// greet secures a socket, agrees on versions and signs in.
func (b *Bus) greet(ctx context.Context, socket net.Conn, address string) (*conn, error) {
	if b.tls != nil {
		config := b.tls.Clone()
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(address) // it was dialled, so it splits
		}
		secured := tls.Client(socket, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			return nil, b.explainHandshake(err)
		}
		socket = secured
	}
	c := &conn{Conn: protocol.NewConn(socket, clientID), socket: socket}
	if err := c.agreeOnVersions(); err != nil {
		return nil, b.explainGreeting(err)
	}
	if b.mechanism != nil {
		if err := c.signIn(ctx, b.mechanism); err != nil {
			return nil, fmt.Errorf("SASL %s: %w", b.mechanism.Name(), err)
		}
	}
	return c, nil
}

func (c *conn) agreeOnVersions() error {
	c.SetVersions(map[protocol.ApiKey]int16{protocol.ApiVersions: 2}) // MSK Serverless lists no earlier one
	reply, err := call[*apiversions.Response](c, &apiversions.Request{})
	if err != nil {
		return err
	}
	c.newest = make(map[int16]int16, len(reply.ApiKeys))
	agreed := map[protocol.ApiKey]int16{}
	for _, api := range reply.ApiKeys {
		c.newest[api.ApiKey] = api.MaxVersion
		if key := protocol.ApiKey(api.ApiKey); key <= protocol.CreatePartitions {
			agreed[key] = key.SelectVersion(api.MinVersion, api.MaxVersion)
		}
	}
	agreed[protocol.SyncGroup] = min(agreed[protocol.SyncGroup], 3) // in later versions kafka-go cannot read a refusal
	c.SetVersions(agreed)
	return codeError(reply.ErrorCode)
}

// call makes a request of kafka-go's, whose reply has the type R.
func call[R protocol.Message](c *conn, request protocol.Message) (R, error) {
	reply, err := c.RoundTrip(request)
	if err != nil {
		var none R
		return none, linkError{err}
	}
	return reply.(R), nil
}

// exchange makes a request of kmsg's, in at most the version that it is set to. The reply's byte
// slices point into the buffer, which the caller releases. A tail is the content of the request's last
// field, which is null bytes in the request itself. It is sent without being copied. A broker hangs up on a
// kind of request that it does not list, so that is not sent, and gives errors.ErrUnsupported.
func exchange[R kmsg.Response](c *conn, request kmsg.Request, tail ...byte) (reply R, _ *buffer, err error) {
	newest, listed := c.newest[request.Key()]
	if !listed {
		return reply, nil, fmt.Errorf("the cluster takes no %s request: %w", kmsg.NameForKey(request.Key()), errors.ErrUnsupported)
	}
	request.SetVersion(min(request.GetVersion(), newest))
	head := formatter.AppendRequest(nil, request, 0)
	parts := net.Buffers{head}
	if len(tail) > 0 {
		binary.BigEndian.PutUint32(head, uint32(len(head)-4+len(tail)))
		binary.BigEndian.PutUint32(head[len(head)-4:], uint32(len(tail)))
		parts = append(parts, tail)
	}
	if _, err := parts.WriteTo(c.socket); err != nil {
		return reply, nil, linkError{err}
	}
	frame, err := c.readFrame()
	if err != nil {
		return reply, nil, linkError{err}
	}
	reply = request.ResponseKind().(R)
	body := kbin.Reader{Src: frame.bytes}
	body.Int32() // the correlation ID, which one request at a time has no use for
	if reply.IsFlexible() {
		kmsg.SkipTags(&body)
	}
	if err := reply.ReadFrom(body.Src); err != nil {
		frame.release()
		return reply, nil, linkError{fmt.Errorf("unreadable reply: %w", err)}
	}
	return reply, frame, nil
}

func (c *conn) readFrame() (*buffer, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(c, prefix[:]); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(prefix[:]))
	if size > maxReplyBytes {
		return nil, errors.New("the reply is not Kafka's")
	}
	frame := newBuffer(size)
	frame.bytes = frame.bytes[:size]
	if _, err := io.ReadFull(c, frame.bytes); err != nil {
		frame.release()
		return nil, err
	}
	return frame, nil
}

// maxIdle is how many unused connections to a broker stay open.
const maxIdle = 32

// onBroker lends use a connection, for so long at most. The end of ctx breaks the connection off.
func (b *Bus) onBroker(ctx context.Context, address string, timeout time.Duration, use func(*conn) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c := b.takeIdle(address)
	if c == nil {
		var err error
		if c, err = b.dial(ctx, address); err != nil {
			return err
		}
	}
	_ = c.SetDeadline(time.Now().Add(timeout)) // fails only if closed, which use will find
	stop := context.AfterFunc(ctx, func() { c.Close() })
	err := use(c)
	if interrupted := !stop(); interrupted {
		if err != nil {
			return ctx.Err()
		}
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case errors.As(err, new(linkError)):
		// Whatever broke this connection has probably broken the others.
		c.Close()
		b.dropIdle(address)
		return fmt.Errorf("broker %s: %w", address, err)
	case b.closed || len(b.idle[address]) >= maxIdle:
		c.Close()
	default:
		b.idle[address] = append(b.idle[address], c)
	}
	return err
}

// onAnyBroker tries the brokers that the cluster last listed, then the configured ones.
func (b *Bus) onAnyBroker(ctx context.Context, use func(*conn) error) error {
	b.mu.Lock()
	addresses := slices.AppendSeq(make([]string, 0, len(b.brokers)), maps.Values(b.brokers))
	b.mu.Unlock()
	var err error
	for _, address := range append(addresses, b.config.Brokers...) {
		if err = b.onBroker(ctx, address, dialTimeout, use); !errors.As(err, new(linkError)) {
			break
		}
	}
	return err
}

// onLeader lends use a connection to the leader of a partition, and tries again while leaders change.
func (b *Bus) onLeader(ctx context.Context, topic string, partition int, timeout time.Duration, use func(*conn, Topic) error) error {
	err := retry(ctx, func() error {
		t, address, err := b.leader(ctx, topic, partition)
		if err == nil {
			err = b.onBroker(ctx, address, timeout, func(c *conn) error { return use(c, t) })
		}
		if err != nil && ctx.Err() == nil {
			b.forget(topic)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("partition %d of topic %s: %w", partition, topic, err)
	}
	return nil
}

func (b *Bus) takeIdle(address string) *conn {
	b.mu.Lock()
	defer b.mu.Unlock()
	for idle := b.idle[address]; len(idle) > 0; idle = b.idle[address] {
		c := idle[len(idle)-1]
		b.idle[address] = idle[:len(idle)-1]
		if c.expires.IsZero() || time.Now().Before(c.expires) {
			return c
		}
		c.Close()
	}
	return nil
}

// dropIdle needs b.mu.
func (b *Bus) dropIdle(address string) {
	for _, c := range b.idle[address] {
		c.Close()
	}
	delete(b.idle, address)
}

// buffer is a byte slice on loan from a pool. Readers hold none while they wait, so memory follows
// the work in hand and not the number of partitions.
type buffer struct{ bytes []byte }

// pools has, at index n, buffers of at least 2^n bytes and fewer than twice that. Larger ones are not kept.
var pools [25]spare.Pool[buffer]

// newBuffer returns an empty buffer with room for size bytes.
func newBuffer(size int) *buffer {
	class := bits.Len(uint(max(size, 1<<10) - 1))
	if class >= len(pools) {
		return &buffer{make([]byte, 0, size)}
	}
	b := pools[class].Get()
	if b.bytes == nil {
		b.bytes = make([]byte, 0, 1<<class)
	}
	return b
}

// reserve makes room for n more bytes.
func (b *buffer) reserve(n int) {
	if cap(b.bytes)-len(b.bytes) >= n {
		return
	}
	other := newBuffer(max(len(b.bytes)+n, 2*len(b.bytes)))
	b.bytes, other.bytes = append(other.bytes, b.bytes...), b.bytes
	other.release()
}

func (b *buffer) release() {
	if b == nil {
		return
	}
	if class := bits.Len(uint(cap(b.bytes))) - 1; class < len(pools) {
		b.bytes = b.bytes[:0]
		pools[class].Put(b)
	}
}
