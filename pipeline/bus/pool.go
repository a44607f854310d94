package bus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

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
