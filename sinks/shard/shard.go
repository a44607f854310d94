// Package shard merges the checked records of one shard of a tap into its tables. It knows nothing of
// Kafka: its owner gives it batches, from the checked topic or from raw, and tells it when to commit.
//
// A batch goes one way, through a file for each step: shard.go takes it and commits it, position.go
// finds what is new in it, merge.go lets each message compete for its key, and writer.go writes the rows.
// keys.go and loads.go keep what the shard remembers of keys and of loads. At a load's end, decide.go holds
// it for a reason in doubts.go or lets absence.go delete, and
// withheld.go lists the keys whose rows may be out of date. A change stream also needs truncate.go and unchanged.go,
// and a tap that takes only part of its topic unmatched.go.
// erase.go and screen.go take erased keys out and keep them out.
// days.go and retention.go drop what is no longer kept, and rehearsal.go tells what that may be.
// versions.go and history.go write the history table, and clock.go and restamp.go give rows their times.
package shard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/commitlog"
	"github.com/taplake/taplake/sinks/keyindex"
)

// Config says which shard to open.
type Config struct {
	Lake    *iceberg.Lake
	Indexes *keyindex.Pool
	Tap     control.Tap
	Number  int
	// Building is set if Tap is a generation that does not serve yet. It runs inside the transaction
	// of each commit, and fails it if the generation is no longer the caller's to build.
	Building func(context.Context, control.Store) error
	// Retired says that Tap has left its plugin, so its tables are hidden. Such a shard only erases.
	Retired bool
	// Now is the worker's clock. Nil is time.Now.
	Now func() time.Time
}

// Shard is an open shard. Only one goroutine may use it. After any error but ErrGap, close it and
// open it again: it then starts from its last commit.
type Shard struct {
	Config
	session  *iceberg.Session
	state    state
	loads    *loads
	merger   merger
	history  *history // as it was opened, or nil
	indexes  []*keyindex.Index
	erasures erasures
	retained retained

	dirty    bool // something is not committed
	urgent   bool // and should not wait
	thinned  bool // and takes rows from raw or quarantine, which a rebuild must not miss
	loadedAt int64
	repeats  repeats
}

// stateFormat is the version of state, and of the entries in its key log. Those of earlier formats read as they are.
const stateFormat = 3

// state commits with the tables.
type state struct {
	Format int    `json:"format"`
	Stamp  string `json:"stamp"` // new at each commit
	position
	// Topic is the one that the position is in.
	Topic string `json:"topic,omitempty"`
	storedKeys
	storedLoads
	storedWithheld
	// Tables gives each planned table a slot, which stays when a plan drops another.
	Tables   []string `json:"tables"`
	LoadedAt int64    `json:"loadedAt"`
	// History is the log of history's index.
	History keyindex.Log `json:"history,omitzero"`
	// RawNext is the serial of the shard's next row of raw.
	RawNext iceberg.Serial `json:"rawNext,omitempty"`
	// Erased is the number of the last erasure that the shard has done its part of.
	Erased    int64           `json:"erased,omitempty"`
	Retention storedRetention `json:"retention,omitzero"`
}

// Open takes a shard, which fences off whoever held it, and finds where its last commit left off.
func Open(ctx context.Context, c Config) (*Shard, error) {
	name := control.ShardWriter(c.Tap.ID, c.Tap.Generation, c.Number)
	session, err := c.Lake.Open(ctx, c.Tap.Workspace, name)
	if err != nil {
		return nil, err
	}
	s := &Shard{Config: c, session: session}
	if err := s.restore(ctx, name); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Shard) restore(ctx context.Context, name string) (err error) {
	s.state.Progress.Offsets = map[int]int64{}
	if err := s.session.State(&s.state); err != nil {
		return err
	}
	if s.state.Format > stateFormat {
		return fmt.Errorf("the shard's state has format %d, which is newer than this taplake: upgrade it", s.state.Format)
	}
	withholds := s.state.Format >= 3
	s.state.Format, s.state.Uncounted = stateFormat, s.state.Uncounted || s.state.Format == 1
	m := &s.merger
	if m.plan, err = s.Lake.DB.Plans.Get(ctx, s.Tap.ID, s.Tap.PlanVersion); err != nil {
		return err
	}
	if m.writer, err = openWriter(ctx, s.Config, s.session, m.plan, &s.state); err != nil {
		return err
	}
	m.writer.keys = &m.keys
	if err := cmp.Or(s.joinClock(ctx), s.openHistory(ctx, name)); err != nil {
		return err
	}
	if s.loads, err = openLoads(ctx, s.Config, &s.state.storedLoads, m.plan.Deletion == tableplan.ByAbsence); err != nil {
		return err
	}
	if m.withheld, err = openWithheld(ctx, s.session, s.loads, &s.state); err != nil {
		return err
	}
	if err := s.openErasures(ctx); err != nil {
		return err
	}
	m.progress, m.keys.storedKeys, m.keys.files = &s.state.Progress, &s.state.storedKeys, s.session
	if m.keys.index, err = s.openIndex(ctx, name, s.state.Keys); err != nil || withholds {
		return err
	}
	return s.withholdHeld(ctx)
}

// openIndex finds an index as it was parked, or reads it from its log.
func (s *Shard) openIndex(ctx context.Context, name string, log keyindex.Log) (*keyindex.Index, error) {
	index, parked := s.Indexes.Open(name, s.state.Stamp)
	if s.indexes = append(s.indexes, index); parked {
		return index, nil
	}
	return index, index.Restore(ctx, s.session, log)
}

// Apply merges the part of a batch that the shard has not had yet.
func (s *Shard) Apply(ctx context.Context, b *batch.Batch) error {
	if b.Generation != s.Tap.Generation {
		return nil
	}
	if b.Replay == nil && b.Incarnation < s.Tap.Incarnation && cmp.Or(s.state.Topic, s.Tap.Topic) != s.Tap.Topic {
		return nil // the tap has moved to another topic, and takes this one up where it left it, if ever
	}
	if b.Incarnation == s.Tap.Incarnation {
		s.state.Topic = s.Tap.Topic
	}
	from, wanted, err := s.state.enter(b)
	if !wanted || err != nil {
		return err
	}
	s.dirty, s.urgent = true, s.urgent || b.Flush
	if err := s.decide(ctx, s.state.advance(b, from)); err != nil {
		return err
	}
	if b.PlanVersion != s.merger.writer.version || s.merger.waiting.bytes >= waitingBytes {
		if err := s.merger.settle(ctx); err != nil {
			return err
		}
	}
	b, unsure, err := s.merger.sift(b, from)
	if err == nil {
		b, err = s.screen(ctx, b)
	}
	if err != nil {
		return err
	}
	if from < b.To {
		if err := s.merger.writer.begin(ctx, b, from, len(s.state.Replayed[b.Partition]) == 0 && !unsure); err != nil {
			return err
		}
	}
	for from < b.To {
		to := s.state.nextStop(b, from)
		if err := s.applyRange(ctx, b, from, to); err != nil {
			return err
		}
		if err := s.decide(ctx, s.state.advance(b, to)); err != nil {
			return err
		}
		from = to
	}
	return s.session.Roll()
}

// applyRange merges the messages between two offsets, among which no load ends.
func (s *Shard) applyRange(ctx context.Context, b *batch.Batch, from, to int64) error {
	runs := b.Runs[sort.Search(len(b.Runs), func(i int) bool { return b.Runs[i].To > from }):]
	countUpTo := func(offset int64) error {
		for ; len(runs) > 0 && runs[0].From < offset; runs = runs[1:] {
			first, end := max(runs[0].From, from), min(runs[0].To, to)
			messages := s.state.countNew(b, first, end)
			if s.state.Uncounted {
				messages = end - first
			}
			if err := s.loads.count(ctx, &runs[0], messages); err != nil {
				return err
			}
		}
		return nil
	}
	records := b.Records[sort.Search(len(b.Records), func(i int) bool { return b.Records[i].Offset >= from }):]
	arrival, it := s.state.next()-from, new(item)
	var digests [lookAhead]keyindex.Digest
	for i := 0; i < len(records) && records[i].Offset < to; i++ {
		r := &records[i]
		if i%lookAhead == 0 && s.merger.plan.DataKind != tableplan.Event { // an event may need no lookup
			s.merger.keys.warm(&digests, records[i:])
		}
		if err := countUpTo(r.Offset + 1); err != nil {
			return err
		}
		if s.state.countNew(b, r.Offset, r.Offset+1) == 0 {
			continue
		}
		*it = item{Record: r, digest: digests[i%lookAhead]}
		if err := s.openTime(ctx); err != nil {
			return err
		}
		s.place(it, b, arrival+r.Offset)
		if err := s.take(ctx, b, it); err != nil {
			return err
		}
	}
	if err := countUpTo(to); err != nil {
		return err
	}
	for _, end := range b.Ends {
		if end.Offset == to-1 {
			s.state.await(end, b.Partition)
			_, err := s.loads.get(ctx, end.Load)
			return err
		}
	}
	return nil
}

// place gives a message its place: a new one, or from raw the one that it was given then.
func (s *Shard) place(it *item, b *batch.Batch, arrival int64) {
	if b.Replay != nil {
		it.Replayed = b.Replay.Messages[it.Offset]
		s.state.LoadedAt = max(s.state.LoadedAt, it.LoadedAt)
		return
	}
	it.Place = record.Place{
		Topic: s.Tap.Topic, Source: record.Source{Incarnation: b.Incarnation, Partition: b.Partition, Offset: it.Offset},
		GivenLoad: cmp.Or(it.Load, s.state.LatestLoad), Arrival: arrival, LoadedAt: s.loadedAt, AbsentBefore: s.state.AbsentBefore,
	}
	mayBeRow := it.Kind == record.Upsert || it.Kind == record.Refused // which a replay may let in
	if s.merger.plan.DataKind == tableplan.Event && mayBeRow || s.history != nil && len(it.Key) > 0 {
		it.LoadedAt += s.repeats.next(it.Key)
		s.state.LoadedAt = max(s.state.LoadedAt, it.LoadedAt)
	}
}

// take merges one message, counts it in its load, and keeps it.
func (s *Shard) take(ctx context.Context, b *batch.Batch, it *item) error {
	if it.Kind == record.Erased {
		return s.drop(ctx, it)
	} else if it.Undone {
		return s.merger.follow(ctx, it)
	}
	if w := s.merger.writer; b.Replay == nil && w.expired(&it.Verdict, w.firstDay) {
		return s.turnAway(ctx, it)
	}
	if it.Kind == record.Skipped || s.merger.writer.latest.Where.LeftOutOf(it.Unchanged) {
		if admitted, err := s.merger.admit(it, b.Replay != nil); !admitted {
			return err
		}
	}
	if it.Kind != record.End {
		load, err := s.loads.get(ctx, it.GivenLoad)
		if err == nil {
			s.notice(it, load)
			err = s.merger.receive(ctx, it, load)
		}
		if err != nil || it.Copy() {
			return err
		}
	} else if b.Replay == nil {
		load, err := s.loads.get(ctx, it.Load)
		if err != nil {
			return err
		}
		load.NoteTime(it.LoadedAt)
	}
	return s.merger.writer.keep(b, it)
}

// notice keeps what the verdict on the tap's health needs of a message.
func (s *Shard) notice(it *item, l *load) {
	if it.Load == l.ID { // one that names no load goes with the latest, however long ago that ended
		l.NoteTime(it.LoadedAt)
	}
	pulse := &s.state.Progress.Pulse
	if it.Kind == record.Refused {
		pulse.NoteRefused(it.LoadedAt, it.Arrival)
	} else if pulse.NoteTaken(it.LoadedAt, it.Arrival); it.Kind == record.Upsert {
		pulse.NoteValues(it.Nulled)
	}
}

// Consumed notes that the shard's partition of the checked topic has been read up to next.
func (s *Shard) Consumed(next int64) {
	if s.state.Progress.CheckedOffset != next {
		s.state.Progress.CheckedOffset, s.dirty = next, true
	}
}

// TakeOver readies a shard that was built for live batches. Commit it afterwards.
func (s *Shard) TakeOver(h Handover) {
	if s.Number > 0 { // the first has the counts of the generations before
		h.Dropped = control.Dropped{}
	}
	s.state.takeOver(h)
	s.dirty = true
}

// Commit publishes the shard's rows in all its tables, with its offsets, keys and loads, or nothing.
func (s *Shard) Commit(ctx context.Context) (err error) {
	if err := s.merger.settle(ctx); err != nil {
		return err
	}
	if err := s.merger.writer.settleEvents(ctx); err != nil {
		return err
	}
	if err := s.merger.keys.save(ctx); err != nil {
		return err
	}
	if err := s.history.save(ctx, s.session); err != nil {
		return err
	}
	s.state.Stamp, s.state.Progress.Position = control.NewID(), s.state.next()
	if raw := s.merger.writer.raw; raw != nil {
		s.state.RawNext = raw.Next()
	}
	if s.dirty {
		s.state.Progress.CommittedAt = time.Now().UnixMilli()
	}
	offsets, err := json.Marshal(s.state.Progress.Offsets)
	if err != nil {
		return err
	}
	err = s.session.Commit(ctx, iceberg.Commit{
		State: &s.state, StateFiles: append(s.state.Keys.Locations(), s.state.History.Locations()...),
		Summary: map[string]string{"taplake.topic": s.Tap.Topic, "taplake.offsets": string(offsets), "taplake.shard": strconv.Itoa(s.Number)},
		Also:    func(tx control.Store, changes []iceberg.Change) error { return s.record(ctx, tx, changes) },
	})
	if err == nil {
		s.dirty, s.urgent, s.thinned, s.loadedAt = false, false, false, 0
		s.erasures.dropped, s.erasures.done = nil, nil
		s.repeats.reset()
		clear(s.loads.changed)
		s.merger.writer.noteCommit(s.state.LoadedAt)
	}
	return err
}

// record is the shard's part of a commit's transaction.
func (s *Shard) record(ctx context.Context, tx control.Store, changes []iceberg.Change) (err error) {
	var seq int64
	if s.Building != nil {
		err = s.Building(ctx, tx)
	} else if !s.Retired && (len(changes)+len(s.loads.changed) > 0 || s.thinned) {
		seq, err = commitlog.Log(ctx, tx, s.Tap, changes)
	}
	if err != nil {
		return err
	}
	if err := s.recordErasures(ctx, tx); err != nil {
		return err
	}
	if err := s.closeTime(ctx, tx); err != nil {
		return err
	}
	if err := s.loads.save(ctx, tx, seq, s.state.AbsentBefore); err != nil {
		return err
	}
	return tx.Progress.Set(ctx, s.Tap.ID, s.Tap.Generation, s.Number, s.state.Progress)
}

// Dirty reports whether anything waits for a commit.
func (s *Shard) Dirty() bool { return s.dirty }

// Urgent reports that the shard should commit now: a load has ended, check waits, or memory is short.
func (s *Shard) Urgent() bool { return s.urgent || s.dirty && s.Crowded() }

// Crowded reports that what waits for a commit takes too much memory.
func (s *Shard) Crowded() bool {
	const changedLoads, doomedKeys = 1000, 1 << 18
	return slices.ContainsFunc(s.indexes, (*keyindex.Index).Crowded) || s.session.Crowded() || len(s.loads.changed) >= changedLoads || len(s.merger.writer.doomed) >= doomedKeys
}

// Passed reports whether the shard has taken every source partition up to the given offset.
func (s *Shard) Passed(offsets map[int]int64) bool { return s.state.passed(offsets) }

// Progress is how far the shard has come, committed or not. Its maps are the shard's own.
func (s *Shard) Progress() control.Progress { return s.state.Progress }

// Through is how far a shard that is being built has come in raw.
func (s *Shard) Through() batch.Cursor { return s.state.Raw }

// IndexSize is the keys in the shard's index, and the memory that it holds.
func (s *Shard) IndexSize() (keys, bytes int64) {
	return s.state.Keys.Keys, s.merger.keys.index.Bytes()
}

// Tidy frees memory if the process is short of it, and starts a compaction if one is due. Nothing may
// be uncommitted. A shard that is busy catching up puts off what can wait.
func (s *Shard) Tidy(busy bool) error {
	s.session.Compact(busy)
	return s.eachIndex((*keyindex.Index).Shrink)
}

func (s *Shard) eachIndex(do func(*keyindex.Index) error) (err error) {
	for _, index := range s.indexes {
		err = errors.Join(err, do(index))
	}
	return err
}

// Hurry says that batches come late, so that compaction gives way to them for some time.
func (s *Shard) Hurry(length time.Duration) { s.session.Hurry(length) }

// Compacted is closed when a compaction waits for a commit. It is nil while none is under way.
func (s *Shard) Compacted() <-chan struct{} { return s.session.Compacted() }

// Close drops whatever is not committed.
func (s *Shard) Close() error {
	s.session.Close()
	return s.eachIndex((*keyindex.Index).Close)
}

// Park is Close for a shard with nothing uncommitted. It keeps the index for the next Open on this machine.
func (s *Shard) Park() error {
	s.session.Close()
	return s.eachIndex(func(index *keyindex.Index) error { return index.Park(s.state.Stamp) })
}
