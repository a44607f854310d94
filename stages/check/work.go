package check

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/checker"
	"github.com/taplake/taplake/pipeline/data/record"
)

// work is a tap's messages on their way into batches.
type work struct {
	*reading
	// messages has those that are left.
	messages []record.Message
	checker  *checker.Checker
	builder  *batch.Builder
	// held is the verdict on the first of them, if it cannot be added without I/O. err is a panic.
	held *record.Verdict
	err  error
	// confirmed says that the list of erased keys is no older than the messages, and unconfirmed that the first waits for that.
	confirmed, unconfirmed bool

	refused        []record.Message // since the last send
	greatestLoad   int64
	records, bytes int
	// to is the end of its last share, and shares how many it has had.
	to     int64
	shares int
}

// forward checks a share's records and sends every shard the batches that cover its whole range.
func (p *reading) forward(ctx context.Context, s *share) error {
	w := p.open
	if w == nil {
		w = &work{reading: p, builder: p.builders.get(p.tap.Shards), greatestLoad: p.latestLoad}
		w.builder.Series = &p.values
	}
	w.messages, w.to, w.checker, w.confirmed = s.Messages, s.To, p.newChecker(), false
	for s.check(w); len(w.messages) > 0; checkTogether(w) {
		if err := w.attend(ctx, s); err != nil {
			return err
		}
	}
	// After a failure neither the checker nor the builder is reused, as that may not be empty.
	p.program.checkers.Put(w.checker)
	if w.messages, w.checker = nil, nil; w.gather(s) {
		return nil
	}
	return w.close(ctx)
}

// close sends what is left of the work.
func (w *work) close(ctx context.Context) error {
	w.dropOpen()
	if err := w.send(ctx, w.to); err != nil {
		return err
	}
	w.builders.pool(w.tap.Shards).Put(w.builder)
	label := w.tap.Label()
	w.env.Metrics.Records.WithLabelValues(Name, label).Add(float64(w.records))
	w.env.Metrics.Bytes.WithLabelValues(Name, label).Add(float64(w.bytes))
	return nil
}

// newChecker is a checker of the plan in use, for this partition's messages.
func (p *reading) newChecker() *checker.Checker {
	c := p.program.checker()
	c.Schemas = &p.schemas
	return c
}

// checkTogether takes each message through all the works that have it, which end alike. It does no I/O: a work
// that needs some stops there, and its tap attends to that and does the rest alone.
func checkTogether(works ...*work) {
	var shared *checker.Shared
	if len(works) > 1 {
		shared = spareShared.Get().(*checker.Shared)
		defer spareShared.Put(shared)
	}
	left := 0
	for _, w := range works {
		left, w.checker.Shared = max(left, len(w.messages)), shared
	}
	for left > 0 {
		var w *work
		err := guarded(works[0].env.Log, func() {
			for ; left > 0; left-- {
				if shared != nil {
					shared.Next()
				}
				for _, w = range works {
					if len(w.messages) == left && w.err == nil {
						w.checkNext()
					}
				}
			}
		})
		if err != nil {
			w.err = err
		}
	}
	for _, w := range works {
		w.checker.Shared = nil
	}
}

var spareShared = sync.Pool{New: func() any { return new(checker.Shared) }}

// guarded keeps a panic in one tap from taking the others down.
func guarded(log *zap.Logger, do func()) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			log.Error("a stage panicked", zap.Any("cause", cause), zap.Stack("stack"))
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	do()
	return nil
}

func (w *work) checkNext() {
	if w.held != nil || w.unconfirmed || w.builder.Size() >= w.tuning.splitBytes {
		return
	}
	m := &w.messages[0]
	verdict := w.checker.Check(m)
	if !w.erased.Empty() && w.dropErased(m, verdict) {
		return
	}
	if verdict.Kind == record.End || w.hasNews() {
		w.held = verdict
		return
	}
	w.builder.Add(m, verdict)
	w.pass(verdict)
}

// pass goes on from a message that is in the builder.
func (w *work) pass(verdict *record.Verdict) {
	m := &w.messages[0]
	if w.messages = w.messages[1:]; verdict.Kind == record.Skipped {
		return
	}
	if len(verdict.Refusals) > 0 {
		w.refused = append(w.refused, w.quarantine(m, verdict))
	}
	w.records, w.bytes, w.greatestLoad = w.records+1, w.bytes+len(m.Value), max(w.greatestLoad, verdict.Load)
}

// attend does what the work has stopped for.
func (w *work) attend(ctx context.Context, s *share) error {
	m, verdict := &w.messages[0], w.held
	switch w.held = nil; {
	case w.err != nil:
		return w.err
	case w.unconfirmed:
		return w.confirmErased(ctx)
	case verdict != nil && verdict.Kind == record.End:
		// The load's records may lie behind a transaction that is still open, even the one that held its end.
		ends, err := w.env.Bus.HighWatermarks(ctx, w.tap.Topic)
		if err != nil {
			return err
		}
		w.builder.AddEnd(m, verdict, pastOrigins(ends, w.source))
		w.pass(verdict)
	case verdict != nil:
		return w.followFields(ctx, s)
	case w.builder.Size() >= w.tuning.splitBytes:
		return w.send(ctx, m.Offset)
	}
	return nil
}

// send closes the batch at an offset. Refused records go first, so that none is committed without its
// message on the quarantine topic, and so does the latest load, so that no new one is numbered before it.
func (w *work) send(ctx context.Context, to int64) error {
	if w.greatestLoad > w.latestLoad {
		if err := w.env.DB.Loads.Note(ctx, w.tap.ID, w.greatestLoad); err != nil {
			return err
		}
		w.latestLoad = w.greatestLoad
	}
	// If one of the stage's own topics is gone, the next reading creates it again.
	if err := w.env.Bus.ProduceOrCut(ctx, w.tap.QuarantineTopic, 0, w.refused...); err != nil {
		return err
	}
	size := int64(w.builder.Size())
	batches := w.builder.Finish(batch.Header{
		Generation: w.tap.Generation, PlanVersion: w.tap.PlanVersion, Incarnation: w.tap.Incarnation,
		Partition: w.partition, Origin: w.source.Origin(w.partition), From: w.next, To: to, Flush: w.full(size),
	})
	produce := func(shard int) error {
		return w.env.Bus.ProduceInParts(ctx, w.tap.CheckedTopic, shard, w.partition, batches[shard])
	}
	var sending errgroup.Group
	for shard := 1; shard < len(batches); shard++ {
		sending.Go(func() error { return produce(shard) })
	}
	if err := errors.Join(produce(0), sending.Wait()); err != nil {
		return err
	}
	w.next, w.refused = to, w.refused[:0]
	w.sent(to, size)
	w.env.ShowOffset(Name, w.tap.Topic, w.partition, to)
	return nil
}
