//go:build bench

package bench

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/test/harness"
)

var (
	ownSchema  = flag.String("schema", "", "for Shapes/own: absolute path of a JSON Schema whose records have an integer id")
	ownSamples = flag.String("samples", "", "for Shapes/own: absolute path of a JSON Lines file of such records")
)

// BenchmarkShapes drains records of other shapes than the usual one. Each has about as many bytes in all.
func BenchmarkShapes(b *testing.B) {
	s, records := services(b), size(1_000_000)
	for _, shape := range []struct {
		name     string
		share    float64
		workload func(*testing.B) workload
	}{
		{"usual", 1, func(*testing.B) workload { return newIssues(usualMix) }},
		{"events", 5, func(*testing.B) workload { return &events{counted: newCounted()} }},
		{"wide", 0.2, func(*testing.B) workload { return &columns{counted: newCounted(), count: 300} }},
		{"hot", 1, func(*testing.B) workload { return newIssues(mix{fresh: 100, hot: 0.01}) }},
		{"valid", 1, func(*testing.B) workload { return &columns{counted: newCounted(), count: 40} }},
		{"invalid", 1, func(*testing.B) workload { return &columns{counted: newCounted(), count: 40, halfInvalid: true} }},
		{"own", 0.25, readSamples},
	} {
		b.Run(shape.name, func(b *testing.B) {
			source, c := fill(b, s, shape.workload(b), int(shape.share*float64(records))), s.Cluster(b)
			server := up(c)
			took := source.drain(c, 1)
			report(b, "%8d records of %5d bytes: %7.0f records/s %6.1f MB/s %5d MiB peak", source.records,
				source.bytes/int64(source.records), source.rate(took), float64(source.bytes)/1e6/took.Seconds(), peakMiB(b, server.PID()))
			source.checkRows(c)
		})
	}
}

// counted numbers the records of a workload in which each is a new row.
type counted struct {
	*tracker
	sent int64
}

func newCounted() counted { return counted{tracker: newTracker(*seed)} }

func (c *counted) rows() int64 { return c.sent }

func (c *counted) nextKey() []byte {
	c.sent++
	return fmt.Append(nil, c.sent)
}

// events is about 100 bytes a record, appended, over a few days.
type events struct{ counted }

func (*events) declarations() string {
	return `"dataKind": "event", "schema": {"type": "object", "required": ["id"], "properties": {
		"id": {"type": "string", "x-transformDedupKey": true},
		"at": {"type": "string", "format": "date-time", "x-semantic-role": "event_time"},
		"user": {"type": "integer"}, "kind": {"enum": ["view", "click", "close"]}, "page": {"type": "string"}}}`
}

func (e *events) next() (key, value []byte) {
	key = e.nextKey()
	at := start.Add(time.Duration(e.sent*50+e.rng.Int64N(5000)) * time.Millisecond).Format(time.RFC3339Nano)
	return key, fmt.Appendf(nil, `{"id":"event-%s","at":%q,"user":%d,"kind":%q,"page":"/p/%d"}`,
		key, at, e.rng.IntN(1_000_000), pick(e.rng, []string{"view", "click", "close"}), e.rng.IntN(100_000))
}

// columns is a flat record whose fields take the four plain types in turn.
type columns struct {
	counted
	count int
	// halfInvalid gives each value an even chance of having the next type in place of its own.
	halfInvalid bool
}

var columnTypes = []string{"integer", "string", "number", "boolean"}

func (c *columns) declarations() string {
	fields := []string{`"id": {"type": "integer", "x-transformDedupKey": true}`}
	for i := 1; i < c.count; i++ {
		fields = append(fields, fmt.Sprintf(`"field_%d": {"type": %q}`, i, columnTypes[i%len(columnTypes)]))
	}
	return `"schema": {"type": "object", "required": ["id"], "properties": {` + strings.Join(fields, ",") + "}}"
}

func (c *columns) next() (key, value []byte) {
	key = c.nextKey()
	value = fmt.Appendf(make([]byte, 0, 32*c.count), `{"id":%s`, key)
	for i := 1; i < c.count; i++ {
		kind := i
		if c.halfInvalid {
			kind += c.rng.IntN(2)
		}
		value = fmt.Appendf(value, `,"field_%d":`, i)
		switch columnTypes[kind%len(columnTypes)] {
		case "integer":
			value = fmt.Append(value, c.rng.IntN(1_000_000))
		case "string":
			value = append(value, encode(c.text(4))...)
		case "number":
			value = fmt.Appendf(value, "%d.%02d", c.rng.IntN(1000), c.rng.IntN(100))
		case "boolean":
			value = fmt.Append(value, c.rng.IntN(2) == 0)
		}
	}
	return key, append(value, '}')
}

// samples repeats a user's records, each time under a new id.
type samples struct {
	counted
	// rests has each record from just after its opening brace, without its id.
	rests [][]byte
}

func readSamples(b *testing.B) workload {
	if *ownSchema == "" || *ownSamples == "" {
		b.Skip("give -schema and -samples")
	}
	s := &samples{counted: newCounted()}
	for line := range bytes.Lines(harness.Must(os.ReadFile(*ownSamples)).Get(b)) {
		var fields map[string]json.RawMessage
		harness.Check(b, json.Unmarshal(line, &fields))
		delete(fields, "id")
		s.rests = append(s.rests, encode(fields)[1:])
	}
	return s
}

func (*samples) declarations() string {
	return fmt.Sprintf(`"schema": %s`, encode(filepath.Clean(*ownSchema)))
}

func (s *samples) next() (key, value []byte) {
	key = s.nextKey()
	return key, fmt.Appendf(nil, `{"id":%s,%s`, key, pick(s.rng, s.rests))
}
