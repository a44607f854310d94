package check

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/kafka/bus"
)

// tuning is the stage's sizes and times, none of which changes a row.
type tuning struct {
	// A batch is what one fetch gave, since each costs the broker a request. Only a producer's very large
	// batches, or rows far larger than their records, reach splitBytes and are split.
	splitBytes int
	aheadBytes int64 // how far a tap may run ahead of merge's commit
	// Topics are trimmed once trimBytes are committed, or trimAfter has passed.
	trimBytes int64
	trimAfter time.Duration
	// review is how often, at most, merge's commit is read without a notice.
	review time.Duration
	// patience is how long that commit may stand still before check looks for lost batches.
	patience time.Duration
	// linger is how long the taps of a feed wait for one another.
	linger time.Duration
}

// inFlight is what a reading has sent and merge has not yet committed.
type inFlight struct {
	pending   []sentRange // in order
	ahead     int64       // their bytes
	committed int64
	movedAt   time.Time // when the commit last moved, or there began to be something to commit
	// untrimmed is the bytes that were committed since the last trim, the first of them at untrimmedAt.
	untrimmed   int64
	untrimmedAt time.Time
}

type sentRange struct{ to, bytes int64 }

// rangeBytes is the size up to which neighbouring ranges share an entry, which keeps the list short.
const rangeBytes = 256 << 10

func (f *inFlight) sent(to, bytes int64) {
	bytes++ // so that an empty batch counts
	f.ahead += bytes
	switch n := len(f.pending); {
	case n == 0:
		f.movedAt = time.Now()
	case f.pending[n-1].bytes+bytes < rangeBytes:
		bytes += f.pending[n-1].bytes
		f.pending = f.pending[:n-1]
	}
	f.pending = append(f.pending, sentRange{to, bytes})
}

func (f *inFlight) commit(offset int64) {
	if offset > f.committed {
		f.committed, f.movedAt = offset, time.Now()
	}
	for len(f.pending) > 0 && f.pending[0].to <= offset {
		if f.untrimmed == 0 {
			f.untrimmedAt = time.Now()
		}
		f.ahead -= f.pending[0].bytes
		f.untrimmed += f.pending[0].bytes
		f.pending = f.pending[1:]
	}
}

func (f *inFlight) settled() bool { return len(f.pending) == 0 && f.untrimmed == 0 }

// full reports whether the partition, with so many more bytes, has used up its share of the tap's lead.
func (p *reading) full(more int64) bool {
	return p.ahead+more >= p.tuning.aheadBytes/int64(p.partitionsOf(p.tap))
}

// reviewAt is when merge's commit is next read without a notice, given when it last was. Only a tap that is full waits for
// that commit. Any other needs it no sooner than it would look for lost batches, or trim.
func (p *reading) reviewAt(last time.Time) time.Time {
	soonest, needed := last.Add(p.tuning.review), p.untrimmedAt.Add(p.tuning.trimAfter)
	if len(p.pending) > 0 {
		needed = p.movedAt.Add(p.tuning.patience)
	}
	if p.full(0) || needed.Before(soonest) {
		return soonest
	}
	return needed
}

// review reads merge's commit, and acts on it.
func (p *reading) review(ctx context.Context) error {
	due := p.untrimmed > 0 && time.Since(p.untrimmedAt) >= p.tuning.trimAfter
	if len(p.pending) == 0 && !due {
		return nil
	}
	progress, err := p.env.DB.Progress.Get(ctx, p.tap)
	if err != nil {
		return err
	}
	p.commit(control.Committed(p.tap, progress, p.partition))
	if due || p.untrimmed >= p.tuning.trimBytes {
		p.trim(ctx, progress)
	}
	if len(p.pending) == 0 || time.Since(p.movedAt) < p.tuning.patience {
		return nil
	}
	p.movedAt = time.Now()
	return p.findLoss(ctx, progress)
}

// trim deletes what merge has committed. A failure costs only disk, until retention acts.
func (p *reading) trim(ctx context.Context, progress []control.Progress) {
	p.untrimmed = 0
	var err error
	for shard, s := range progress {
		err = errors.Join(err, p.env.Bus.Trim(ctx, p.tap.CheckedTopic, shard, s.CheckedOffset))
	}
	if p.env.Bus.Embedded() && !p.tap.Attached {
		err = errors.Join(err, p.trimSource(ctx))
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, errors.ErrUnsupported) {
		p.env.Log.Warn("could not trim a topic", zap.String("tap", p.tap.Label()), zap.Error(err))
	}
}

// trimSource spares a topic that has taken the place of the one that was read, and what a sync has yet to look through.
func (p *reading) trimSource(ctx context.Context) error {
	if t, err := p.env.Bus.Topic(ctx, p.tap.Topic); err != nil || t.ID != p.source.TopicID {
		return err
	}
	before := p.committed
	unsettled, err := p.env.DB.Syncs.Unsettled(ctx, p.tap.ID)
	if p.partition < len(unsettled) {
		before = min(before, unsettled[p.partition])
	}
	if err != nil || before <= 0 {
		return err
	}
	return p.env.Bus.Trim(ctx, p.tap.Topic, p.partition, before)
}

// findLoss rewinds if a shard has nothing left to read and still lacks batches that it was sent. With a
// later batch to show it the gap, merge would have asked for that itself.
func (p *reading) findLoss(ctx context.Context, progress []control.Progress) error {
	spans, err := p.env.Bus.Offsets(ctx, p.tap.CheckedTopic)
	if errors.Is(err, bus.ErrNoTopic) {
		return errRewound
	} else if err != nil {
		return err
	}
	for shard := range progress {
		behind := control.Committed(p.tap, progress[shard:shard+1], p.partition) < p.next
		if behind && (shard >= len(spans) || consumed(progress[shard], spans[shard])) {
			p.env.Log.Warn("the checked topic has lost batches, so they are checked again", zap.String("tap", p.tap.Label()))
			// The shard's offset may be one of the lost topic, and only a commit replaces it.
			p.env.AskForCommit(ctx, p.tap.ID, map[int]int64{p.partition: p.next})
			return errRewound
		}
	}
	if p.full(0) {
		p.env.AskForCommit(ctx, p.tap.ID, map[int]int64{p.partition: p.next})
	}
	return nil
}

func consumed(shard control.Progress, checked bus.Span) bool {
	return max(shard.CheckedOffset, checked.Start) >= checked.End
}
