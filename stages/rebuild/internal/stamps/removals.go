package stamps

import (
	"cmp"
	"context"
	"time"

	"github.com/taplake/taplake/pipeline/data/checker"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/rebuild/internal/ledger"
)

// removals finds the deletions that the built history needs beyond those that raw leads to.
type removals struct {
	*Comparison
	history *tableplan.Table
	fields  []row.Field
	// key is the place of the key column, and oldKey that of the column which held the serving tables' keys.
	key, oldKey int
	// counts has the numbers below for each key, and an entry for each built deletion by its key and time.
	counts *store
	add    func(key, data []byte, loadedAt int64) error
}

const (
	builtRows = iota
	servingRows
	// told says that history has a deletion of the key after the watermark.
	told
)

// Removals calls add with a row of history for each key that has lost a row, and for each deletion of the serving
// history that still holds and that the built one lacks, such as those of earlier rebuilds. Call it once the moves are
// committed, with Built as it is then. A deletion that a rebuild makes has no load.
func (c *Comparison) Removals(ctx context.Context, add func(key, data []byte, loadedAt int64) error) error {
	history := c.Built.Plan.HistoryTable()
	if history == nil || c.differs == nil && !c.Rekeyed {
		return nil
	}
	r := &removals{Comparison: c, history: history, fields: history.Fields(), counts: c.open("removals"), add: add}
	r.key = row.Index(r.fields, history.MergeKey[0])
	if r.oldKey = r.key; r.Rekeyed {
		r.oldKey = tables.ColumnOfFormerKey(history, r.Serving.Plan)
	}
	if r.oldKey == r.key {
		if err := r.count(ctx, c.Built, builtRows); err != nil {
			return err
		}
	}
	if err := c.passOver(r.count(ctx, c.Serving, servingRows)); err != nil {
		return err
	}
	if err := r.readBuilt(ctx); err != nil {
		return err
	}
	if err := c.passOver(r.carryOver(ctx)); err != nil {
		return err
	}
	return cmp.Or(c.passOver(r.deleteLost(ctx)), r.counts.err)
}

func (r *removals) concerns(key []byte) bool { return r.Rekeyed || r.differs[ledger.PartOf(key)] }

// eachKey visits the key of each row of a main table that may differ, with its numbers.
func (r *removals) eachKey(ctx context.Context, side Side, visit func(key []byte, counts numbers) error) error {
	return r.read(ctx, side, []projection{keysOf(side.Plan)}, func(s *stored) error {
		if !r.concerns(s.key) {
			return nil
		}
		return visit(s.key, r.counts.get(digestOf(s.key)))
	})
}

func (r *removals) count(ctx context.Context, side Side, rows int) error {
	return r.eachKey(ctx, side, func(key []byte, counts numbers) error {
		counts[rows]++
		return r.counts.put(digestOf(key), counts)
	})
}

// eachDeletion visits the values of each deletion in a history, which is read in the built one's columns.
func (r *removals) eachDeletion(ctx context.Context, metadata string, fields []row.Field, visit func(values []any) error) error {
	// A deletion has values only in the columns that are, or once were, a key or an ordering value.
	read := []row.Field{fields[r.at(tableplan.DeletedColumn)]}
	for _, f := range fields {
		if !f.Kind.Scalar() || f.Name == tableplan.DeletedColumn {
			f = absent
		}
		read = append(read, f)
	}
	return scan.Each(ctx, r.Store, metadata, read, func(data []byte) error {
		deleted, data := row.Cut(data, &read[0])
		if row.DecodeValue(deleted, &read[0]) != true {
			return nil
		}
		return visit(row.Decode(data, read[1:]))
	})
}

func (r *removals) at(column string) int { return row.Index(r.fields, column) }

func (r *removals) loadedAt(values []any) int64 {
	return values[r.at(tableplan.LoadedAtColumn)].(time.Time).UnixMicro()
}

func textOf(field row.Field, value any) []byte {
	return appendText(nil, field.Kind, row.Append(nil, []row.Field{field}, value))
}

// asOldKey is a key of the serving tables as the value of its column in the built history, or nil if it is none.
func (r *removals) asOldKey(text []byte) any {
	if len(text) == 0 {
		return nil
	}
	field := &r.fields[r.oldKey]
	return row.DecodeValue(checker.AppendKeyValue(nil, field.Kind, text), field)
}

func (r *removals) readBuilt(ctx context.Context) error {
	return r.eachDeletion(ctx, r.Built.Metadata(r.history.Name), r.fields, func(values []any) error {
		key, at := textOf(r.fields[r.key], values[r.key]), r.loadedAt(values)
		if !r.concerns(key) {
			return nil
		}
		if err := r.counts.put(digestOf(key, at), numbers{1}); err != nil || at <= r.CompleteUntil || values[r.oldKey] == nil {
			return err
		}
		id := digestOf(textOf(r.fields[r.oldKey], values[r.oldKey]))
		counts := r.counts.get(id)
		counts[told] = 1
		return r.counts.put(id, counts)
	})
}

// carryOver keeps the deletions that a job downstream may have yet to read.
func (r *removals) carryOver(ctx context.Context) error {
	serving := r.Serving.Plan.HistoryTable()
	if serving == nil {
		return nil
	}
	fields := make([]row.Field, len(r.fields))
	for i, f := range r.fields {
		if f.Name != serving.MergeKey[0] {
			fields[i], _ = shapedAs(f, fieldOf(serving, f.Name))
		}
	}
	fields[r.oldKey] = fieldOf(serving, serving.MergeKey[0])
	return r.eachDeletion(ctx, r.Serving.Metadata(serving.Name), fields, func(values []any) error {
		if values[r.oldKey] != nil {
			if values[r.oldKey] = r.asOldKey(textOf(fields[r.oldKey], values[r.oldKey])); values[r.oldKey] == nil {
				return nil
			}
		}
		key := textOf(r.fields[r.key], values[r.key])
		if !r.concerns(key) || r.counts.get(digestOf(key, r.loadedAt(values)))[0] == 1 {
			return nil
		}
		// A key that lives keeps only the deletions of earlier rebuilds, and not those if it is this one that brings it back.
		counts, ofRebuild := r.counts.get(digestOf(key)), values[r.at(tableplan.LoadIDColumn)] == nil
		if counts[builtRows] > 0 && (!ofRebuild || counts[servingRows] == 0) || counts[told] == 1 && !ofRebuild {
			return nil
		}
		return r.write(key, values)
	})
}

// deleteLost adds a deletion for each key that has fewer rows than it had, unless history says so already.
func (r *removals) deleteLost(ctx context.Context) error {
	values := make([]any, len(r.fields))
	return r.eachKey(ctx, r.Serving, func(key []byte, counts numbers) error {
		if counts[servingRows] <= counts[builtRows] || counts[told] == 1 {
			return nil
		}
		counts[told], values[r.oldKey] = 1, r.asOldKey(key)
		if err := r.counts.put(digestOf(key), counts); err != nil || values[r.oldKey] == nil {
			return err
		}
		now := time.UnixMicro(r.newTime(ledger.PartOf(key)))
		values[r.at(tableplan.LoadedAtColumn)], values[r.at(tableplan.ArrivedAtColumn)], values[r.at(tableplan.LateColumn)] = now, now, false
		return r.write(textOf(r.fields[r.key], values[r.key]), values)
	})
}

func (r *removals) write(key []byte, values []any) error {
	values[r.at(tableplan.DeletedColumn)] = true
	return r.add(key, row.Append(nil, r.fields, values...), r.loadedAt(values))
}
