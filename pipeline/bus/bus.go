// Package bus is taplake's Kafka client: topics, offsets, reading, writing and group membership.
//
// It speaks through kafka-go's protocol layer, codecs and SASL mechanisms, but not through its Reader,
// which delivers aborted records, passes over deleted offsets and allocates for each record. The
// requests that need what kafka-go lacks use kmsg: Metadata and Fetch with topic IDs, DeleteRecords, and a
// Produce that does not copy its batch.
package bus

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/segmentio/kafka-go/sasl"
)

// Config says how to reach Kafka.
type Config struct {
	Brokers []string // host:port
	// Prefix begins the name of every topic and group, so that installations can share a cluster.
	// The default is "taplake".
	Prefix string
	// Replication is the replication factor of new topics. Zero takes the cluster's default.
	Replication int
	// Embedded says that the broker is taplake's own, whose topics are trimmed rather than expired.
	Embedded bool
	TLS      TLS
	SASL     SASL
}

// Bus is a connection to a Kafka cluster. It is safe for concurrent use.
type Bus struct {
	config    Config
	tls       *tls.Config
	mechanism sasl.Mechanism
	// fetching is the bytes of fetch replies that readers hold or have asked for.
	fetching atomic.Int64

	mu         sync.Mutex
	closed     bool
	idle       map[string][]*conn // by address
	brokers    map[int32]string
	controller int32
	topics     map[string]Topic
}

// Connect checks the configuration, and that a broker answers to it.
func Connect(ctx context.Context, config Config) (*Bus, error) {
	if len(config.Brokers) == 0 {
		return nil, errors.New("no Kafka broker is given; give one as host:port")
	}
	config.Prefix = cmp.Or(config.Prefix, "taplake")
	if err := checkPrefix(config.Prefix); err != nil {
		return nil, err
	}
	b := &Bus{config: config, idle: map[string][]*conn{}, topics: map[string]Topic{}}
	var err error
	if b.tls, err = config.TLS.load(); err != nil {
		return nil, fmt.Errorf("TLS for Kafka: %w", err)
	}
	if b.mechanism, err = config.SASL.mechanism(ctx); err != nil {
		return nil, fmt.Errorf("SASL for Kafka: %w", err)
	}
	if err := b.Ping(ctx); err != nil {
		b.Close()
		return nil, fmt.Errorf("connect to Kafka at %s: %w", strings.Join(config.Brokers, ","), err)
	}
	return b, nil
}

// Embedded reports whether the broker is taplake's own.
func (b *Bus) Embedded() bool { return b.config.Embedded }

// Ping reports whether a broker answers now.
func (b *Bus) Ping(ctx context.Context) error {
	_, err := b.describe(ctx, nil)
	return err
}

// Close closes the idle connections, and each of the others when its request ends.
func (b *Bus) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	for address := range b.idle {
		b.dropIdle(address)
	}
}
