package rebuild

import (
	"context"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/stages/check/checker"
	"github.com/taplake/taplake/stages/merge/shard"
)

// checked is a message of raw with its verdict under the new plan.
type checked struct {
	shard.Item
	verdict record.Verdict
	// target is the record that the message deleted when it came, if any.
	target *shard.Source
	// keyOnly says that the message has no body to read a key from.
	keyOnly bool
	// ahead says that check will send the message again.
	ahead bool
}

// chunk is checked messages on their way from the goroutine that checks to the one that merges.
type chunk struct {
	items []checked
	bytes []byte
}

// rechecker checks raw's messages as check would have.
type rechecker struct {
	ownTopic      string
	own, attached *checker.Checker
}

func newRechecker(tap control.Tap, plan *tableplan.Tap) (*rechecker, error) {
	own, err := checker.Compile(plan, checker.Options{})
	if err != nil {
		return nil, err
	}
	attached, err := checker.Compile(plan, checker.Options{IgnoreHeaders: true})
	if err != nil {
		return nil, err
	}
	return &rechecker{tap.OwnTopic(), own.NewChecker(), attached.NewChecker()}, nil
}

func (r *rechecker) add(c *chunk, m *message, ahead bool) {
	check := r.attached
	if m.topic == r.ownTopic {
		check = r.own
	}
	v := *check.Check(&m.Message)
	v.Key, v.Order, v.Rows = c.keep(v.Key), c.keep(v.Order), c.keep(v.Rows)
	v.Refusals, v.Undeclared = slices.Clone(v.Refusals), slices.Clone(v.Undeclared)
	for i := range v.Refusals {
		refusal := &v.Refusals[i]
		if !refusal.Replaced {
			refusal.Payload = m.Value
		}
		refusal.Payload = slices.Clone(refusal.Payload)
	}
	if v.End.Count != nil {
		v.End.Count = new(*v.End.Count)
	}
	c.items = append(c.items, checked{
		Item: shard.Item{
			Topic: m.topic, Source: shard.Source{Incarnation: m.incarnation, Partition: m.partition, Offset: m.Offset},
			GivenLoad: m.load, Arrival: m.arrival, LoadedAt: m.loadedAt,
		},
		verdict: v, target: m.target, keyOnly: m.Value == nil, ahead: ahead,
	})
}

func (c *chunk) keep(b []byte) []byte {
	c.bytes = append(c.bytes, b...)
	return c.bytes[len(c.bytes)-len(b):]
}

func (c *chunk) full() bool { return len(c.bytes) >= limits.BatchBytes || len(c.items) >= 4096 }

// recheck reads and checks the messages of a round, and sends them on in chunks taken from empty. A
// round that is not the last stops at the first message that some shard has not come to yet.
func (r *replay) recheck(ctx context.Context, v *view, last bool, empty <-chan *chunk, filled chan<- *chunk) error {
	defer close(filled)
	c := <-empty
	err := r.raw.read(ctx, v.raw, r.total.Store, func(m *message) (bool, error) {
		ahead := v.ahead(m)
		if ahead && !last {
			return false, nil
		}
		if r.checker.add(c, m, ahead); !c.full() {
			return true, nil
		}
		filled <- c
		select {
		case c = <-empty:
			return true, nil
		case <-ctx.Done():
			return false, ctx.Err()
		}
	})
	if err == nil {
		filled <- c
	}
	return err
}
