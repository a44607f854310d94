package shard

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/sinks/iceberg"
)

// ErrGap says that a batch does not follow on from those before it. Check must send the missing ones
// again. The shard has dropped the batch, and can go on.
var ErrGap = errors.New("checked batches are missing")

// position is how far a shard has come in its source, which is the tap's topic or, in a rebuild, raw.
type position struct {
	Progress control.Progress `json:"progress"`
	// ArrivalBase is the sum of the offsets that were reached in earlier incarnations of the topic.
	ArrivalBase int64 `json:"arrivalBase"`
	// Endings has the ends of loads whose barrier is not passed yet.
	Endings []batch.End `json:"endings,omitempty"`
	// Replayed has, for each partition, the offsets ahead of Progress that a rebuild has merged already.
	Replayed map[int][]int64 `json:"replayed,omitempty"`
	// Uncounted says that their loads have yet to count them, as in a state of format 1.
	Uncounted bool `json:"uncounted,omitempty"`
	// Raw is how far the rebuild that made the generation has read.
	Raw batch.Cursor `json:"raw,omitempty"`
}

// next is the place of the next message in the order of arrival: one more than the sum of the offsets
// reached. Every shard sees every range, so shards that get batches in the same order number the
// messages alike, without a clock and without talking.
func (p *position) next() int64 {
	sum := p.ArrivalBase + 1
	for _, offset := range p.Progress.Offsets {
		sum += offset
	}
	return sum
}

// enter finds the offset from which a batch is new. A rebuild gives a shard only what it lacks.
func (p *position) enter(b *batch.Batch) (from int64, wanted bool, err error) {
	switch {
	case b.Replay != nil:
		return b.From, true, nil
	case b.Incarnation < p.Progress.Incarnation:
		return 0, false, nil
	case b.Incarnation > p.Progress.Incarnation: // the topic was recreated, and loads that were ending in it never end
		p.ArrivalBase, p.Endings, p.Replayed = p.next()-1, nil, nil
		p.Progress.Incarnation, p.Progress.Offsets = b.Incarnation, map[int]int64{}
	}
	if from = max(p.Progress.Offsets[b.Partition], b.Origin); b.From > from {
		return 0, false, fmt.Errorf("%w: partition %d goes on at offset %d, not %d", ErrGap, b.Partition, b.From, from)
	}
	return from, true, nil
}

// nextStop is the first offset after from at which a load may end. Stopping there makes a load's end
// fall between the same two records however they were batched.
func (p *position) nextStop(b *batch.Batch, from int64) int64 {
	stop := b.To
	for _, end := range b.Ends {
		if end.Offset >= from {
			stop = min(stop, end.Offset+1)
		}
	}
	for _, end := range p.Endings {
		if barrier := end.Barrier[b.Partition]; barrier > from {
			stop = min(stop, barrier)
		}
	}
	return stop
}

// countNew is how many offsets of a range no rebuild has merged already.
func (p *position) countNew(b *batch.Batch, from, to int64) int64 {
	if len(p.Replayed) == 0 || b.Replay != nil {
		return to - from
	}
	first, _ := slices.BinarySearch(p.Replayed[b.Partition], from)
	end, _ := slices.BinarySearch(p.Replayed[b.Partition], to)
	return to - from - int64(end-first)
}

// await keeps the end of a load until every partition has passed its barrier.
func (p *position) await(end batch.End, partition int) {
	end.Partition, end.Barrier[partition] = partition, end.Offset+1 // in its own partition, the load's records all came before it
	p.Endings = append(p.Endings, end)
}

// advance moves on to an offset of a batch, and returns what is to be decided there.
func (p *position) advance(b *batch.Batch, offset int64) (due []batch.Decision) {
	if b.Replay != nil {
		if offset < b.To {
			return nil
		}
		p.Raw = b.Replay.Through
		return b.Replay.Decisions
	}
	p.Progress.Offsets[b.Partition] = offset
	if replayed := p.Replayed[b.Partition]; len(replayed) > 0 && replayed[len(replayed)-1] < offset {
		delete(p.Replayed, b.Partition)
	}
	p.Endings = slices.DeleteFunc(p.Endings, func(end batch.End) bool {
		passed := p.passed(end.Barrier)
		if passed {
			due = append(due, batch.Decision{
				Load: end.Load, At: p.next(), Verdict: batch.Ended, LoadEnd: end.LoadEnd, Partition: end.Partition, Offset: end.Offset,
			})
		}
		return passed
	})
	return due
}

func (p *position) passed(offsets map[int]int64) bool {
	for partition, offset := range offsets {
		if p.Progress.Offsets[partition] < offset {
			return false
		}
	}
	return true
}

// Handover is where a generation that was built goes on from, once it serves.
type Handover struct {
	Incarnation int64
	// Offsets is where check resumes: every shard of the serving generation has committed up to there.
	Offsets map[int]int64
	// Replayed has the later offsets that were replayed too, in order. Shards commit on their own, so some
	// are ahead of others.
	Replayed map[int][]int64
	// Position is past every place in the order of arrival that is in use.
	Position int64
	// Endings has the ends that some shard still waits to decide.
	Endings []batch.End
	// Dropped is the sum of the serving shards'.
	Dropped control.Dropped
}

// ReadHandover reads where a tap's serving shards stand. Replayed is the caller's to fill in.
func ReadHandover(ctx context.Context, tx control.Store, tap control.Tap) (Handover, error) {
	h := Handover{Incarnation: tap.Incarnation, Offsets: map[int]int64{}, Replayed: map[int][]int64{}}
	shards := make([]control.Progress, tap.Shards)
	for number := range shards {
		var p position
		writer, err := tx.Writers.Get(ctx, control.ShardWriter(tap.ID, tap.Generation, number))
		if err == nil {
			err = iceberg.OwnerState(writer, &p)
		}
		if err != nil && !errors.Is(err, control.ErrNotFound) {
			return h, err
		}
		shards[number], h.Position = p.Progress, max(h.Position, p.Progress.Position)
		h.Dropped.Add(p.Progress.Dropped)
		for _, end := range p.Endings {
			known := slices.ContainsFunc(h.Endings, func(e batch.End) bool { return e.Load == end.Load && e.Offset == end.Offset })
			if !known && p.Progress.Incarnation == tap.Incarnation {
				h.Endings = append(h.Endings, end)
			}
		}
	}
	for _, progress := range shards {
		for partition := range progress.Offsets {
			h.Offsets[partition] = control.Committed(tap, shards, partition)
		}
	}
	return h, nil
}

// Ahead reports whether a message is one that check would send again if it resumed at the Offsets.
func (h *Handover) Ahead(source record.Source) bool {
	return source.Incarnation == h.Incarnation && source.Offset >= h.Offsets[source.Partition]
}

func (p *position) takeOver(h Handover) {
	p.Progress.Incarnation, p.Progress.Offsets = h.Incarnation, maps.Clone(h.Offsets)
	p.Replayed, p.Endings = maps.Clone(h.Replayed), slices.Clone(h.Endings)
	h.Dropped.Before = p.Progress.Dropped.Before // which goes with its own rows
	p.Progress.Dropped = h.Dropped
	p.ArrivalBase += max(0, h.Position-p.next())
}
