package merge

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/spare"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/worker"
)

// readPause is how long a reader rests after Kafka has failed it.
const readPause = time.Second

// reader reads a shard's partition of the checked topic. It decodes each batch while the shard merges the
// one before.
type reader struct {
	bus       *bus.Bus
	turns     *worker.Turns
	topic     string
	partition int
	messages  *bus.Reader
	parts     bus.Joiner

	arrivals chan *arrival
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// arrival is one step of a reader. Whoever receives it releases it.
type arrival struct {
	// unread is a failure of Kafka, after which the reader tries again. With it, nothing else is set.
	unread error
	// lost says why there is no batch.
	lost    error
	batch   batch.Batch
	message []byte
	// next is the offset to go on from, and behind says that more batches wait there.
	next   int64
	behind bool
	// endTurn is set for a batch.
	endTurn func()
}

// spareArrivals keeps their megabytes from staying with shards that are idle.
var spareArrivals spare.Pool[arrival]

func newArrival() *arrival {
	a := spareArrivals.Get()
	a.unread, a.lost, a.behind, a.endTurn = nil, nil, false, nil
	return a
}

func (a *arrival) release() {
	if a.endTurn != nil {
		a.endTurn()
	}
	spareArrivals.Put(a)
}

// newTurns bounds, by the size of their messages, the batches that the readers of a process have decoded and
// their shards have yet to merge. Each takes about four times that size.
func newTurns() *worker.Turns {
	return worker.NewTurns(max(2, runtime.GOMAXPROCS(0))*2*limits.BatchBytes, time.Second)
}

func startReader(b *bus.Bus, turns *worker.Turns, topic string, partition int, offset int64) *reader {
	ctx, cancel := context.WithCancel(context.Background())
	r := &reader{
		bus: b, turns: turns, topic: topic, partition: partition, messages: b.Reader(topic, partition, offset),
		arrivals: make(chan *arrival), cancel: cancel,
	}
	r.running.Go(func() { r.run(ctx) })
	return r
}

func (r *reader) close() {
	r.cancel()
	r.running.Wait()
	r.messages.Close()
}

func (r *reader) run(ctx context.Context) {
	for ctx.Err() == nil {
		err := r.fetch(ctx)
		if errors.Is(err, bus.ErrOutOfRange) {
			err = r.readFromStart(ctx, err)
		}
		if err != nil && ctx.Err() == nil {
			a := newArrival()
			a.unread = err
			r.send(ctx, a)
			worker.Sleep(ctx, readPause)
		}
	}
}

func (r *reader) fetch(ctx context.Context) error {
	fetched, err := r.messages.Fetch(ctx)
	for i := range fetched.Messages {
		m := &fetched.Messages[i]
		value, lost := r.parts.Join(m)
		if value == nil && lost == nil {
			continue
		}
		a := newArrival()
		if a.endTurn, err = r.turns.Take(ctx, len(value)); err != nil {
			return err
		}
		a.message, a.next, a.behind = append(a.message[:0], value...), m.Offset+1, fetched.End > m.Offset+2
		if lost != nil {
			a.lost = fmt.Errorf("%w: %w", batch.ErrDamaged, lost)
		} else {
			a.lost = a.batch.Decode(a.message)
		}
		r.send(ctx, a)
	}
	return err
}

// readFromStart goes on from the checked topic's first batch, as the next one is gone. The topic is
// only a buffer: what the shard has had is trimmed, and check sends again what is missing.
func (r *reader) readFromStart(ctx context.Context, cause error) error {
	spans, err := r.bus.Offsets(ctx, r.topic)
	if err != nil {
		return err
	}
	if r.partition >= len(spans) {
		return fmt.Errorf("topic %s has no partition %d", r.topic, r.partition)
	}
	a := newArrival()
	a.lost, a.next = cause, spans[r.partition].Start
	r.messages.Close()
	r.messages = r.bus.Reader(r.topic, r.partition, a.next)
	r.send(ctx, a)
	return nil
}

func (r *reader) send(ctx context.Context, a *arrival) {
	select {
	case r.arrivals <- a:
	case <-ctx.Done():
		a.release()
	}
}
