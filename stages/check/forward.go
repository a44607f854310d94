package check

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/batch"
	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/pipeline/record"
)

// forward checks fetched records and sends every shard the batches that cover their whole range.
func (p *pass) forward(ctx context.Context, fetched bus.Fetched) error {
	pool := p.builders.pool(p.tap.Shards)
	builder, checker := pool.Get().(*batch.Builder), p.program.checker()
	builder.Series = &p.values
	var refused []record.Message
	bytes := 0
	for i := range fetched.Messages {
		m := &fetched.Messages[i]
		if builder.Size() >= p.tuning.splitBytes {
			if err := p.send(ctx, builder, refused, m.Offset); err != nil {
				return err
			}
			refused = refused[:0]
		}
		verdict := checker.Check(m)
		if err := p.add(ctx, builder, m, verdict); err != nil {
			return err
		}
		if len(verdict.Refusals) > 0 {
			refused = append(refused, p.quarantine(m, verdict))
		}
		bytes += len(m.Value)
	}
	if err := p.send(ctx, builder, refused, fetched.To); err != nil {
		return err
	}
	// After a failure they are not reused, as the builder may not be empty.
	pool.Put(builder)
	p.program.checkers.Put(checker)
	label := p.tap.Label()
	p.env.Metrics.Records.WithLabelValues(Name, label).Add(float64(len(fetched.Messages)))
	p.env.Metrics.Bytes.WithLabelValues(Name, label).Add(float64(bytes))
	return nil
}

func (p *pass) add(ctx context.Context, builder *batch.Builder, m *record.Message, verdict *record.Verdict) error {
	if verdict.Kind != record.End {
		builder.Add(m, verdict)
		return nil
	}
	// The load's records may lie behind a transaction that is still open, even the one that held its end.
	ends, err := p.env.Bus.HighWatermarks(ctx, p.tap.Topic)
	if err != nil {
		return err
	}
	builder.AddEnd(m, verdict, pastOrigins(ends, p.source))
	return nil
}

// send closes the batch at an offset. Refused records go first, so that none is committed without its
// message on the quarantine topic.
func (p *pass) send(ctx context.Context, builder *batch.Builder, refused []record.Message, to int64) error {
	if err := p.produce(ctx, p.tap.QuarantineTopic, 0, refused...); err != nil {
		return err
	}
	size := int64(builder.Size())
	batches := builder.Finish(batch.Header{
		Generation: p.tap.Generation, PlanVersion: p.tap.PlanVersion, Incarnation: p.tap.Incarnation,
		Partition: p.partition, Origin: p.source.Origin(p.partition), From: p.next, To: to, Flush: p.full(size),
	})
	var sending errgroup.Group
	for shard, value := range batches[1:] {
		sending.Go(func() error { return p.produce(ctx, p.tap.CheckedTopic, shard+1, checked(value)) })
	}
	err := p.produce(ctx, p.tap.CheckedTopic, 0, checked(batches[0]))
	if err := errors.Join(err, sending.Wait()); err != nil {
		return err
	}
	p.next = to
	p.sent(to, size)
	p.env.ShowOffset(Name, p.tap.Topic, p.partition, to)
	return nil
}

// checked is the message of a batch. Its key means nothing, but the topic takes no message without one.
func checked(value []byte) record.Message { return record.Message{Key: []byte{}, Value: value} }

// produce writes to one of the stage's own topics. If that is gone, the next pass creates it again.
func (p *pass) produce(ctx context.Context, topic string, partition int, messages ...record.Message) error {
	err := p.env.Bus.Produce(ctx, topic, partition, messages...)
	if errors.Is(err, bus.ErrTooLarge) {
		return fmt.Errorf("%w; raise that setting, for the records from offset %d of partition %d", err, p.next, p.partition)
	}
	return err
}
