package shard

import (
	"bytes"
	"context"
	"iter"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/keystate"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/parquet"
	"github.com/taplake/taplake/sinks/tables"
)

// writer adds rows to a shard's tables, and deletes them.
type writer struct {
	Config
	// plan is the one that the shard was opened under, and latest the one that rows now come in.
	plan, latest *tableplan.Tap
	// names and slots have the main and child tables. A slot is nil if its table is no longer planned.
	names []string
	slots []*iceberg.Table
	// layout has the slot, or -1, of each table of the plan version that rows now come in.
	layout  []int
	version int64
	rows    *int64 // of the main table
	// firstDay is the shard's Dropped.Before, and dater that of the latest plan.
	firstDay int64
	dater    Dater

	history    *history // nil unless the plan has one
	keys       *keys
	quarantine *iceberg.Table
	raw        *iceberg.Table // nil in a generation that is being built
	// carried says that raw has the values of the batch in hand already.
	carried bool

	doomed map[keyindex.Digest]*doomed
	// Rows since the last commit were loaded after committedAt, and have serials from firstNew on, by slot.
	committedAt int64
	firstNew    []iceberg.Serial
	scratch     [3][]byte
}

func openWriter(ctx context.Context, c Config, session *iceberg.Session, plan *tableplan.Tap, st *state) (*writer, error) {
	defs := tables.Aside(c.Tap, plan)
	if c.Building == nil {
		defs = tables.OfGeneration(c.Tap, plan)
	}
	planned := len(plan.AllTables())
	for i := 0; c.Retired && i < planned; i++ {
		defs[i].Name = c.Tap.HiddenTable(defs[i].Name.Name)
	}
	opened := make([]*iceberg.Table, planned+2)
	for i, def := range defs {
		var err error
		if opened[i], err = session.Table(ctx, def); err != nil {
			return nil, err
		}
	}
	if c.Building == nil {
		var err error
		if opened[planned+1], err = openRaw(ctx, c, session, st.RawNext); err != nil {
			return nil, err
		}
	}
	for _, t := range plan.Tables {
		if !slices.Contains(st.Tables, t.Slot()) {
			st.Tables = append(st.Tables, t.Slot())
		}
	}
	w := &writer{
		Config: c, plan: plan, latest: plan, names: st.Tables, slots: make([]*iceberg.Table, len(st.Tables)), rows: &st.Progress.Rows,
		quarantine: opened[planned], raw: opened[planned+1],
		doomed: map[keyindex.Digest]*doomed{}, firstDay: st.Progress.Dropped.Before,
	}
	for i, t := range plan.Tables {
		w.slots[slices.Index(w.names, t.Slot())] = opened[i]
	}
	if plan.History != "" {
		w.history = &history{table: opened[planned-1], plan: plan}
	}
	w.noteCommit(st.LoadedAt)
	return w, nil
}

// carriedBytes is the least size of a batch's values that is worth a page of its own. Fewer are
// better compressed together with those of other batches.
const carriedBytes = 32 << 10

var rawValueColumn = row.Index(tables.RawFields, "value")

// begin readies the tables for the messages of a batch from an offset on. If every one of them is to be
// kept, their values go into raw as check compressed them.
func (w *writer) begin(ctx context.Context, b *batch.Batch, from int64, allNew bool) error {
	if err := w.usePlan(ctx, b.PlanVersion); err != nil {
		return err
	}
	if w.carried = w.raw != nil && allNew && b.PlainBytes >= carriedBytes && b.Records[0].Offset >= from && !w.hasExpired(b); !w.carried {
		return nil
	}
	page := parquet.Page{Count: len(b.Records), PlainBytes: b.PlainBytes, Zstd: b.Values}
	for i := range b.Records {
		if b.Records[i].Copy() || b.Records[i].Kind == record.Erased {
			w.carried = false
			return nil
		}
		if b.Records[i].NullValue {
			if page.Nulls == nil {
				page.Nulls = make([]bool, page.Count)
			}
			page.Nulls[i] = true
		}
	}
	w.raw.AppendPage(rawValueColumn, page)
	return nil
}

// usePlan readies the tables for rows of a version of the plan. Around a change of plan, batches of
// both versions arrive. Each file has the columns of one, and readers take a missing one as null.
func (w *writer) usePlan(ctx context.Context, version int64) error {
	if version == w.version {
		return nil
	}
	plan, err := w.Lake.DB.Plans.Get(ctx, w.Tap.ID, version)
	if err != nil {
		return err
	}
	if err := w.settleEvents(ctx); err != nil { // the rows that wait there are of the plan before
		return err
	}
	w.version, w.latest, w.layout = version, plan, slices.Repeat([]int{-1}, len(plan.Tables))
	w.dater = NewDater(plan)
	for i := range plan.Tables {
		if slot := slices.Index(w.names, plan.Tables[i].Slot()); slot >= 0 && w.slots[slot] != nil {
			w.layout[i] = slot
			if err := w.slots[slot].SetFields(plan.Tables[i].Fields()); err != nil {
				return err
			}
		}
	}
	return w.followPlan(plan)
}

// eachRow yields the rows of a record that have a table, each with its slot.
func (w *writer) eachRow(rows []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for rest := rows; len(rest) > 0; {
			var index int
			var data []byte
			if index, data, rest = record.NextRow(rest); w.layout[index] >= 0 && !yield(w.layout[index], data) {
				return
			}
		}
	}
}

// replace gives a key the rows of a record in place of those that it had, and returns where they are.
func (w *writer) replace(spans []keystate.Span, it *item) []keystate.Span {
	if len(spans) == 0 {
		*w.rows++
	}
	w.deleteSpans(spans)
	spans, w.scratch[0] = spans[:0], it.stamp().append(w.scratch[0][:0])
	for slot, data := range w.eachRow(it.Rows) {
		serial := w.slots[slot].Append(data, w.scratch[0])
		if last := len(spans) - 1; last >= 0 && spans[last].Slot == slot {
			spans[last].Count++
		} else {
			spans = append(spans, keystate.Span{Slot: slot, First: int64(serial), Count: 1})
		}
	}
	return spans
}

// remove deletes the rows of a key. The first span is its row of the main table.
func (w *writer) remove(spans []keystate.Span) (none []keystate.Span) {
	if w.slots == nil { // in a rehearsal
		return nil
	}
	w.slots[0].Remove(iceberg.Serial(spans[0].First))
	w.deleteSpans(spans[1:])
	*w.rows--
	return spans[:0]
}

func (w *writer) deleteSpans(spans []keystate.Span) {
	for _, rows := range spans {
		if t := w.slots[rows.Slot]; t != nil {
			t.Replace(iceberg.Serial(rows.First), rows.Count)
		}
	}
}

// roll starts to upload the files of rows that are full. Unlike the session's Roll, it may come amid a batch.
func (w *writer) roll() error {
	for _, t := range w.slots {
		if t != nil {
			if err := t.Roll(); err != nil {
				return err
			}
		}
	}
	if w.history == nil {
		return nil
	}
	return w.history.table.Roll()
}

// keep adds a message's refusals to quarantine, and the message to raw.
func (w *writer) keep(b *batch.Batch, it *item) (err error) {
	var value []byte
	if w.raw != nil && !w.carried || slices.ContainsFunc(it.Refusals, func(r record.Refusal) bool { return !r.Replaced }) {
		if value, err = b.Value(it.Record); err != nil {
			return err
		}
	}
	for _, r := range it.Refusals {
		if !r.Replaced {
			r.Payload = value
		}
		w.quarantine.Append(quarantineRow(it, r))
	}
	if w.raw == nil {
		return nil
	}
	w.scratch[0], w.scratch[1] = appendRawHead(w.scratch[0][:0], it), appendRawTail(w.scratch[1][:0], b, it)
	if w.carried {
		w.raw.AppendWithout(rawValueColumn, w.scratch[0], it.MessageKey, it.Headers, w.scratch[1])
	} else {
		w.scratch[2] = row.AppendNullable(w.scratch[2][:0], value)
		w.raw.Append(w.scratch[0], it.MessageKey, it.Headers, w.scratch[2], w.scratch[1])
	}
	return nil
}

// quarantineRow is a row of tables.QuarantineFields.
func quarantineRow(it *item, r record.Refusal) []byte {
	b := row.AppendBytes(row.AppendBytes(nil, r.Reason), r.Message)
	if utf8.Valid(r.Payload) {
		b = row.AppendNull(row.AppendNullable(b, r.Payload))
	} else {
		b = row.AppendBytes(row.AppendBytes(b, bytes.ToValidUTF8(r.Payload, []byte("\uFFFD"))), r.Payload)
	}
	return it.stamp().append(appendSource(appendKey(b, it), it))
}

// appendRawHead appends the columns of tables.RawFields up to the timestamp.
func appendRawHead(b []byte, it *item) []byte {
	if b = appendSource(b, it); it.Timestamp < 0 || it.Timestamp > math.MaxInt64/1000 {
		return row.AppendNull(b)
	}
	return row.AppendLong(b, it.Timestamp*1000)
}

// appendRawTail appends the columns of tables.RawFields after the value.
func appendRawTail(b []byte, from *batch.Batch, it *item) []byte {
	b = appendLongs(appendKey(b, it), it.GivenLoad, it.Arrival)
	if it.target == nil {
		b = row.AppendNull(b)
	} else {
		b = appendLongs(row.AppendStruct(b), it.target.Incarnation, int64(it.target.Partition), it.target.Offset)
	}
	return appendTrace(appendLongs(b, it.LoadedAt, it.Incarnation, from.Generation, from.PlanVersion, it.AbsentBefore), it)
}

func appendSource(b []byte, it *item) []byte {
	return appendLongs(row.AppendBytes(b, it.Topic), int64(it.Partition), it.Source.Offset)
}

func appendKey(b []byte, it *item) []byte {
	if len(it.Key) == 0 || it.Damaged() {
		return row.AppendNull(b)
	}
	return row.AppendBytes(b, it.Key)
}

func appendLongs(b []byte, values ...int64) []byte {
	for _, value := range values {
		b = row.AppendLong(b, value)
	}
	return b
}

// stamp is the columns that merge fills in. With its key, it names one version of a row or one copy of an event.
type stamp struct{ load, loadedAt int64 }

func (it *item) stamp() stamp { return stamp{it.GivenLoad, it.LoadedAt} }

func (s stamp) append(b []byte) []byte { return appendLongs(b, s.load, s.loadedAt) }
