package merge

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/taplake/taplake/pipeline/batch"
	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/worker"
)

// readPause is how long a feed rests after Kafka has failed it.
const readPause = time.Second

// feed reads a shard's partition of the checked topic. It decodes each batch while the shard merges the
// one before.
type feed struct {
	bus       *bus.Bus
	turns     *worker.Turns
	topic     string
	partition int
	reader    *bus.Reader

	arrivals chan *arrival
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// arrival is one step of a feed. Whoever receives it releases it.
type arrival struct {
	// unread is a failure of Kafka, after which the feed tries again. With it, nothing else is set.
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
var spareArrivals = sync.Pool{New: func() any { return new(arrival) }}

func newArrival() *arrival {
	a := spareArrivals.Get().(*arrival)
	a.unread, a.lost, a.behind, a.endTurn = nil, nil, false, nil
	return a
}

func (a *arrival) release() {
	if a.endTurn != nil {
		a.endTurn()
	}
	spareArrivals.Put(a)
}

// newTurns bounds, by the size of their messages, the batches that the feeds of a process have decoded and
// their shards have yet to merge. Each takes about four times that size.
func newTurns() *worker.Turns {
	return worker.NewTurns(max(2, runtime.GOMAXPROCS(0))*2*limits.BatchBytes, time.Second)
}

func startFeed(b *bus.Bus, turns *worker.Turns, topic string, partition int, offset int64) *feed {
	ctx, cancel := context.WithCancel(context.Background())
	f := &feed{
		bus: b, turns: turns, topic: topic, partition: partition, reader: b.Reader(topic, partition, offset),
		arrivals: make(chan *arrival), cancel: cancel,
	}
	f.running.Go(func() { f.run(ctx) })
	return f
}

func (f *feed) close() {
	f.cancel()
	f.running.Wait()
	f.reader.Close()
}

func (f *feed) run(ctx context.Context) {
	for ctx.Err() == nil {
		err := f.fetch(ctx)
		if errors.Is(err, bus.ErrOutOfRange) {
			err = f.readFromStart(ctx, err)
		}
		if err != nil && ctx.Err() == nil {
			a := newArrival()
			a.unread = err
			f.send(ctx, a)
			worker.Sleep(ctx, readPause)
		}
	}
}

func (f *feed) fetch(ctx context.Context) error {
	fetched, err := f.reader.Fetch(ctx)
	for i := range fetched.Messages {
		m, a := &fetched.Messages[i], newArrival()
		if a.endTurn, err = f.turns.Take(ctx, len(m.Value)); err != nil {
			return err
		}
		a.message, a.next, a.behind = append(a.message[:0], m.Value...), m.Offset+1, fetched.End > m.Offset+2
		a.lost = a.batch.Decode(a.message)
		f.send(ctx, a)
	}
	return err
}

// readFromStart goes on from the checked topic's first batch, as the next one is gone. The topic is
// only a buffer: what the shard has had is trimmed, and check sends again what is missing.
func (f *feed) readFromStart(ctx context.Context, cause error) error {
	spans, err := f.bus.Offsets(ctx, f.topic)
	if err != nil {
		return err
	}
	if f.partition >= len(spans) {
		return fmt.Errorf("topic %s has no partition %d", f.topic, f.partition)
	}
	a := newArrival()
	a.lost, a.next = cause, spans[f.partition].Start
	f.reader.Close()
	f.reader = f.bus.Reader(f.topic, f.partition, a.next)
	f.send(ctx, a)
	return nil
}

func (f *feed) send(ctx context.Context, a *arrival) {
	select {
	case f.arrivals <- a:
	case <-ctx.Done():
		a.release()
	}
}
