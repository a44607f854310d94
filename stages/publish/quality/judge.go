package quality

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"time"

	"github.com/taplake/taplake/pipeline/row"
)

// The range of a metadata_timestamp. Zero, and seconds that were read as milliseconds, both fall in 1970.
var earliestMetadata = time.Date(1971, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()

const (
	metadataLeeway = 24 * time.Hour
	microsInSecond = int64(time.Second / time.Microsecond)
)

// judge finds the marks of rows.
type judge struct {
	state   *State
	now     int64 // Unix microseconds
	places  map[Count]int
	columns [][]byte
	text    []byte
}

func newJudge(state *State, now time.Time) *judge {
	j := &judge{state: state, now: now.UnixMicro(), places: map[Count]int{}}
	for i, c := range state.Counts {
		c.Failing = 0
		j.places[c] = i
	}
	return j
}

// appendMarks appends the marks of a row.
func (j *judge) appendMarks(marks []byte, t *table, data []byte) []byte {
	j.columns = slices.Grow(j.columns[:0], len(t.Fields))[:len(t.Fields)]
	for i := range t.Fields {
		j.columns[i], data = row.Cut(data, &t.Fields[i])
	}
	for i := range t.Rules {
		marks = j.appendRule(marks, &t.Rules[i])
	}
	if t.Reasons == nil || row.IsNull(j.columns[t.Reasons.Field]) {
		return marks
	}
	return j.appendReasons(marks, t)
}

func (j *judge) appendReasons(marks []byte, t *table) []byte {
	var marked []int
	for column, keyword := range t.Reasons.all(j.columns[t.Reasons.Field]) {
		c := Count{Table: t.Name, Column: column, Check: Nulled + keyword}
		place, known := j.places[c]
		if !known {
			place, j.state.Counts = len(j.state.Counts), append(j.state.Counts, c)
			j.places[c] = place
		}
		if !slices.Contains(marked, place) {
			marked = append(marked, place)
		}
	}
	for _, place := range marked {
		marks = appendMark(marks, fails, place)
	}
	return marks
}

func (j *judge) appendRule(marks []byte, r *rule) []byte {
	value, failed := r.Value.of(j.columns), false
	switch {
	case row.IsNull(value):
		failed = r.Check == MissingTime
	case r.Check == FutureTime:
		return j.appendUntil(marks, r, row.LongOf(value))
	case r.Check == TimeOutOfRange:
		if failed = row.LongOf(value) < earliestMetadata; !failed {
			return j.appendUntil(marks, r, row.LongOf(value)-metadataLeeway.Microseconds())
		}
	case r.Check == EndsBeforeStart:
		start := r.Start.of(j.columns)
		failed = !row.IsNull(start) && before(value, r.Value.Kind, start, r.Start.Kind)
	case r.Check == RepeatedBusinessKey:
		return j.appendValue(marks, shares, r, value)
	case r.Check == DanglingForeignKey:
		return j.appendValue(marks, refers, r, value)
	case r.Check == target:
		return j.appendValue(marks, offers, r, value)
	}
	if failed {
		return appendMark(marks, fails, r.Count)
	}
	return marks
}

func (j *judge) appendUntil(marks []byte, r *rule, micros int64) []byte {
	if micros <= j.now {
		return marks
	}
	return binary.LittleEndian.AppendUint64(appendMark(marks, failsUntil, r.Count), uint64((micros-1)/microsInSecond+1))
}

// appendValue goes by a value's text, so the number 7 refers to the key "7".
func (j *judge) appendValue(marks []byte, kind markKind, r *rule, value []byte) []byte {
	j.text = row.AppendKey(j.text[:0], r.Value.Kind, value)
	digest := digestOf(rowsOfValue, r.Count, j.text)
	return append(appendMark(marks, kind, r.Count), digest[:]...)
}

// before compares times as instants, or by their UTC day if one is a date; numbers as numbers; and the rest as text.
func before(a []byte, aKind row.Kind, b []byte, bKind row.Kind) bool {
	if aKind == bKind && (aKind == row.Timestamp || aKind == row.Long) {
		return row.LongOf(a) < row.LongOf(b)
	}
	x, y := row.AppendKey(nil, aKind, a), row.AppendKey(nil, bKind, b)
	if aKind == row.Date || bKind == row.Date {
		x, y = x[:min(len(x), len(time.DateOnly))], y[:min(len(y), len(time.DateOnly))]
	}
	m, xErr := strconv.ParseFloat(string(x), 64)
	n, yErr := strconv.ParseFloat(string(y), 64)
	if xErr == nil && yErr == nil {
		return m < n
	}
	return bytes.Compare(x, y) < 0
}
