package erasure

import (
	"context"
	"errors"
	"slices"

	"github.com/taplake/taplake/pipeline/data/decode"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/tables"
)

// A search must read each message that had no readable key. A page of raw's values holds thousands of messages, so with
// one keyless message in a thousand that would be all of raw. But such a message was refused, and quarantine has its
// value side by side with the others.

// refusedBytes bounds the values that a search takes from quarantine. The rest are read from raw.
const refusedBytes = 64 << 20

var refusedFields = slices.Concat(QuarantineHead, (&tables.Table{Fields: tables.QuarantineFields}).Pick("record", "record_bytes"))

// sentWithoutValue is SentFields with a null for the value, since no file has a column with the ID 0.
var sentWithoutValue = func() []row.Field {
	fields := slices.Clone(SentFields)
	fields[row.Index(fields, "value")].ID = 0
	return fields
}()

// altersRefused reports whether, under a plan, quarantine may show something else than the value that was sent.
func altersRefused(plan tableplan.Tap) bool {
	return len(plan.Excluded)+len(plan.Narrowed) > 0 || plan.Decoding.Envelope != "" || decode.FormatsOf(&plan).NeedSchemas()
}

// readRefused fills in search.refused, as far as quarantine can.
func (s *search) readRefused(ctx context.Context) error {
	if s.refusedAltered {
		return nil
	}
	const entryBytes = 96
	errFull, room := errors.New("no more values fit"), refusedBytes
	s.refused = map[Place][]byte{}
	err := scan.Each(ctx, s.lake.Objects, s.metadata[s.Tap.Quarantine()], refusedFields, func(data []byte) error {
		place, key, rest := ReadHead(data)
		value, exact := row.Cut(rest, &refusedFields[len(QuarantineHead)])
		if !row.IsNull(exact) {
			value = exact
		}
		if key != nil || row.IsNull(value) { // a refused element has its record's key
			return nil
		}
		if room -= entryBytes + len(value); room < 0 {
			return errFull
		}
		s.refused[place] = slices.Clone(row.BytesOf(value))
		return nil
	})
	if errors.Is(err, errFull) || errors.Is(err, objects.ErrNotFound) {
		return nil
	}
	return err
}
