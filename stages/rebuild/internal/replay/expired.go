package replay

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/stages/rebuild/internal/needless"
)

// dated says of which day each of an event tap's messages is, which only its value tells. So each is read once when it
// has come, and again when its day goes.
type dated struct {
	Through batch.Cursor           `json:"through"`
	Days    map[int32]iceberg.Rows `json:"days"`
	// FirstDay is the one that the last search dropped up to.
	FirstDay int64 `json:"firstDay"`
}

// Expired adds to the order the messages of the days that every shard has dropped from its tables. The ends of loads
// and the truncates stay, as they are of no day and say nothing of any event.
func (s *Sifter) Expired(ctx context.Context, now time.Time) error {
	notes, firstDay := &s.Notes.Dated, s.view.firstDay
	if notes.Days == nil {
		notes.Days = map[int32]iceberg.Rows{}
	}
	due := firstDay > notes.FirstDay
	next, err := s.advance(ctx, &notes.Through, time.UnixMicro(math.MaxInt64), func(st *stream) error {
		v, err := s.verdict(ctx, st)
		if err != nil || v.Kind == record.End || v.Kind == record.Truncate || st.foreign() {
			return err
		}
		at := s.dater.TimeOf(v, st.head.place.LoadedAt)
		day := row.DayOf(at)
		if due = due || at < firstDay; notes.Days[day] == nil {
			notes.Days[day] = iceberg.Rows{}
		}
		notes.Days[day].Add(st.writer, iceberg.Serial(st.serial))
		return nil
	})
	if notes.FirstDay = firstDay; err != nil || !due {
		return err
	}
	expired := iceberg.Rows{}
	for day, rows := range notes.Days {
		if day < row.DayOf(firstDay) {
			expired.AddAll(rows)
		}
	}
	loads, err := s.touchExpired(ctx, expired)
	if err == nil && !s.touched.IsEmpty() {
		err = s.expireKeys(ctx, expired, loads, now, next)
	}
	s.finish(notes.Through)
	return err
}

// touchExpired drops those of some messages that concern no other, and notes the keys of the rest. It returns the loads
// that have all the messages which those concern, or nil if any may.
func (s *Sifter) touchExpired(ctx context.Context, expired iceberg.Rows) (*scan.Span, error) {
	loads, anyLoad, found := &scan.Span{Least: math.MaxInt64}, !s.eventsApart(), iceberg.Rows{}
	err := s.each(ctx, rawPart{only: expired}, func(st *stream) error {
		v, err := s.verdict(ctx, st)
		found.Add(st.writer, iceberg.Serial(st.serial))
		switch {
		case err != nil:
		case s.alone(v) || len(v.Key) == 0 && (!isTombstone(v) || st.head.generation > s.replay.lineage.last):
			s.drop(st.writer, iceberg.Serial(st.serial), &st.head.place, len(v.Refusals) > 0)
		default:
			s.touched.Add(keyHash(v.Key))
			loads.Least, loads.Greatest, anyLoad = min(loads.Least, v.Load), max(loads.Greatest, v.Load), anyLoad || len(v.Parent) > 0
		}
		return err
	})
	// The others have been erased.
	expired.RemoveAll(found)
	for _, rows := range s.Notes.Dated.Days {
		rows.RemoveAll(expired)
	}
	clear(expired)
	if expired.AddAll(found); anyLoad {
		return nil, err
	}
	return loads, err
}

// expireKeys drops the expired messages of the touched keys, with what goes with them.
func (s *Sifter) expireKeys(ctx context.Context, expired iceberg.Rows, loads *scan.Span, now time.Time, next int64) error {
	r, err := s.newRehearsing(ctx, now)
	if err != nil {
		return err
	}
	r.due, r.expired = slices.DeleteFunc(r.due, func(d deletion) bool { return d.at() > next }), expired
	if r.wanted, err = s.kin(ctx, s.Notes.Dated.Through, loads); err != nil {
		return err
	}
	return r.run(ctx, s.Notes.Dated.Through, func(messages []*needless.Message, scene int) error {
		if !slices.ContainsFunc(messages, func(m *needless.Message) bool { return m.Expired }) {
			return nil
		}
		expiry, err := r.chooser.Expire(ctx, messages, scene)
		if err != nil {
			return err
		}
		r.settle(messages, expiry.Dropped, expiry.Early)
		return s.Forget(expiry.Entries)
	})
}
