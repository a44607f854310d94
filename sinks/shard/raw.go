package shard

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/tables"
)

// Raw outlives the generations of its tap, so the first serving shard is the heir of all the earlier ones. Were their
// files shared out, a data file and the delete files that name it could part at the next change of the shard count.
// So the rows of one key may be with any shard.

// openRaw joins the raw table to the session of a serving shard, and keeps it from giving any serial before next.
func openRaw(ctx context.Context, c Config, session *iceberg.Session, next iceberg.Serial) (*iceberg.Table, error) {
	// A swap fences off the shards that are open. One that was taken just afterwards would write beside its heir.
	if tap, err := c.Lake.DB.Taps.Get(ctx, c.Tap.ID); err != nil && !c.Retired {
		return nil, err
	} else if err == nil && (c.Retired || tap.Generation != c.Tap.Generation) {
		return nil, control.ErrFenced
	}
	if err := c.Lake.Ensure(ctx, tables.Raw(c.Tap)); err != nil { // an earlier release made it with fewer columns
		return nil, err
	}
	raw, err := session.Inherit(ctx, tables.Raw(c.Tap), func(writer string) bool {
		return c.Number == 0 && control.GenerationOf(writer) < c.Tap.Generation
	})
	if err == nil {
		raw.StartAt(next) // a rebuild under way has passed the serials before it
	}
	return raw, err
}

// RemoveRaw shows picks the given columns of every row that a serving shard holds of raw, and purges those that it
// picks with the next commit. It shows deleted rows too, whose bytes are still there, and counts the others.
func (s *Shard) RemoveRaw(ctx context.Context, fields []row.Field, picks func(row []byte) (bool, error)) (removed int64, err error) {
	s.dirty, s.urgent, s.thinned = true, true, true
	err = s.merger.writer.raw.PurgeWhere(ctx, fields, func(_ iceberg.Serial, live bool, data []byte) (bool, error) {
		picked, err := picks(data)
		if picked && live {
			removed++
		}
		return picked, err
	})
	s.state.Progress.Dropped.Missing += removed
	return removed, err
}

// RemoveQuarantined is RemoveRaw for the shard's rows of quarantine.
func (s *Shard) RemoveQuarantined(ctx context.Context, fields []row.Field, picks func(row []byte) (bool, error)) (removed int64, err error) {
	s.dirty, s.urgent, s.thinned = true, true, true
	fields = withReason(fields)
	err = s.merger.writer.quarantine.PurgeWhere(ctx, fields, func(_ iceberg.Serial, live bool, data []byte) (bool, error) {
		reason, rest := row.Cut(data, &fields[0])
		picked, err := picks(rest)
		if picked && live {
			removed++
			s.uncountRefusal(reason)
		}
		return picked, err
	})
	return removed, err
}

// withReason puts the reason of a row of quarantine before some of its columns.
func withReason(fields []row.Field) []row.Field {
	return slices.Insert(slices.Clone(fields), 0, tables.QuarantineFields[row.Index(tables.QuarantineFields, "reason")])
}

// uncountRefusal notes that quarantine has lost a row.
func (s *Shard) uncountRefusal(reason []byte) {
	reasons, name := s.state.Progress.Reasons, string(row.BytesOf(reason))
	if reasons[name]--; reasons[name] <= 0 {
		delete(reasons, name)
	}
}

// Recount tells a shard that is being built how many records the serving generation has counted for some loads, since
// raw no longer has them all. A load that is open would otherwise end short, and one that has ended would be too small
// a measure for the next. The shard must have had all that raw has of those loads.
func (s *Shard) Recount(ctx context.Context, loads []control.Load) error {
	for _, serving := range loads {
		l, err := s.loads.peek(ctx, serving.ID)
		if err != nil {
			return err
		}
		lacking := serving.Received - l.Received
		if lacking <= 0 {
			continue
		}
		l.Received, l.Keyless = serving.Received, max(l.Keyless, min(serving.Keyless, l.Keyless+lacking))
		s.loads.changed[l.ID], s.dirty = l, true
		if serving.Census != "" {
			l.census = census{}
			if err := json.Unmarshal([]byte(serving.Census), &l.census); err != nil {
				return err
			}
		}
	}
	return nil
}
