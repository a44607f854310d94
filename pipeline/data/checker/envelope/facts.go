package envelope

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/data/checker/internal/tape"
	"github.com/taplake/taplake/pipeline/data/numtext"
)

// ExtractNewRecordState names what it adds to a row, or to its headers, with these.
const (
	addedPrefix  = "__"
	sourcePrefix = "source_"
)

// OpField is the field in which a row has the letter of its operation.
const OpField = addedPrefix + "op"

// IsAdded reports whether a field is about the change event, and is no column of the source.
func IsAdded(name string) bool { return isAdded([]byte(name)) }

func isAdded(name []byte) bool {
	name, found := bytes.CutPrefix(name, []byte(addedPrefix))
	if !found {
		return false
	}
	switch string(name) {
	case "op", "deleted", "ts_ms", "ts_us", "ts_ns", "version", "connector", "name", "snapshot", "db", "sequence", "schema", "table",
		"txId", "lsn", "xmin", "server_id", "gtid", "file", "pos", "row", "thread", "query", "change_lsn", "commit_lsn", "event_serial_no",
		"scn", "commit_scn":
		return true
	}
	return bytes.HasPrefix(name, []byte(sourcePrefix)) || bytes.HasPrefix(name, []byte("transaction_"))
}

// facts has the text of what an event says about itself.
type facts struct {
	op, deleted, snapshot []byte
	millis, micros        []byte
	lsn                   []byte // PostgreSQL
	file, pos             []byte // MySQL and MariaDB
	commitLSN, changeLSN  []byte // SQL Server and Db2
	scn, commitSCN        []byte // Oracle

	prefix, db, schema, table []byte
}

// tableHash hashes the parts of the name that the table's topic has by default, so only routing gives a topic several.
func (f *facts) tableHash() uint64 {
	if len(f.table) == 0 {
		return 0
	}
	above := f.schema
	if len(above) == 0 {
		above = f.db
	}
	return xxh3.HashSeed(f.table, xxh3.HashSeed(above, xxh3.Hash(f.prefix))) | 1
}

// note takes a member of an event's source.
func (f *facts) note(name, text []byte) {
	switch string(name) {
	case "snapshot":
		f.snapshot = text
	case "ts_ms":
		f.millis = text
	case "ts_us":
		f.micros = text
	case "lsn":
		f.lsn = text
	case "file":
		f.file = text
	case "pos":
		f.pos = text
	case "commit_lsn":
		f.commitLSN = text
	case "change_lsn":
		f.changeLSN = text
	case "scn":
		f.scn = text
	case "commit_scn":
		f.commitSCN = text
	case "name":
		f.prefix = text
	case "db":
		f.db = text
	case "schema":
		f.schema = text
	case "table":
		f.table = text
	}
}

// noteAdded takes a field or a header of a bare row, and reports whether it is about the event.
func (f *facts) noteAdded(name, text []byte) bool {
	if !isAdded(name) {
		return false
	}
	switch name = name[len(addedPrefix):]; string(name) {
	case "op":
		f.op = text
	case "deleted":
		f.deleted = text
	case "ts_ms", "ts_us": // when the connector read the change, which is later each time that it repeats it
	default:
		f.note(bytes.TrimPrefix(name, []byte(sourcePrefix)), text)
	}
	return true
}

func integer(text []byte) (int64, bool) {
	if len(text) == 0 {
		return 0, false
	} else if short, ok := numtext.ShortOf(text); ok && short.Scale == 0 {
		return short.Digits, true
	}
	n, ok := numtext.Parse(text)
	if !ok {
		return 0, false
	}
	return n.Int64()
}

func natural(text []byte) int64 {
	n, _ := integer(text)
	return max(n, 0)
}

func micros(millis []byte) int64 { return min(natural(millis), math.MaxInt64/2000) * 1000 }

// place says where the change in hand stands.
//
// MySQL's row and SQL Server's event_serial_no are left out. Changes that share a place come in order, and the rows of
// a compressed transaction are counted from 0 again and again under one pos.
func (o *Opener) place() {
	c, f := &o.change, &o.facts
	if c.At.Time = natural(f.micros); c.At.Time == 0 {
		c.At.Time = micros(f.millis)
	}
	c.At.Time = min(c.At.Time, math.MaxInt64/2)
	read := len(f.snapshot) > 0 && string(f.snapshot) != "false" && string(f.snapshot) != "null"
	c.Snapshot = c.Op == Read || read && (c.Op == Create || c.Op == Write)
	b := o.where[:0]
	switch {
	case c.Snapshot && string(f.snapshot) == "incremental": // what it has there is not about the row
	case natural(f.lsn) > 0:
		b = binary.BigEndian.AppendUint64(b, uint64(natural(f.lsn)))
	case len(f.file) > 0 && natural(f.pos) > 0:
		b = binary.BigEndian.AppendUint32(b, uint32(natural(f.file[bytes.LastIndexByte(f.file, '.')+1:])))
		b = binary.BigEndian.AppendUint64(b, uint64(natural(f.pos)))
	case len(f.commitLSN) > 0:
		b = appendLSN(b, f.commitLSN)
		size := len(b)
		if b = appendLSN(b, f.changeLSN); len(b) != 2*size { // a snapshot has none
			b = append(b[:size], make([]byte, size)...)
		}
	case natural(f.scn) > 0: // a transaction that a snapshot did not see may have begun long before it
		b = binary.BigEndian.AppendUint64(b, uint64(max(natural(f.commitSCN), natural(f.scn))))
		b = binary.BigEndian.AppendUint64(b, uint64(natural(f.scn)))
	}
	c.At.Place = b
}

// longestWait is how long a truncate is taken to have waited at most, in microseconds.
const longestWait = 2 * 60 * 1e6

// retime corrects the time of the change in hand by that at which the connector read it.
func (o *Opener) retime(emitted int64) {
	switch at := &o.change.At; {
	case emitted == 0:
	case o.change.Snapshot && (at.Time == 0 || at.Time > emitted+1000): // some versions give it no time, or one in the wrong zone
		at.Time = emitted
	case o.change.Op == Truncate && len(o.facts.file) > 0 && at.Time > 0:
		// MySQL gives the time at which the statement began. It then waits for the transactions that use its table,
		// and removes what those write meanwhile.
		at.Time = max(at.Time, min(emitted, at.Time+longestWait))
	}
}

// longestLSN is the size of Db2's.
const longestLSN = 16

// appendLSN appends the bytes of one such as 00000027:00000758:0003, or nothing.
func appendLSN(b, text []byte) []byte {
	start := len(b)
	for part := range bytes.SplitSeq(text, []byte{':'}) {
		var err error
		if len(b)-start+len(part)/2 > longestLSN {
			return b[:start]
		} else if b, err = hex.AppendDecode(b, part); err != nil {
			return b[:start]
		}
	}
	return b
}

// appendFact appends a member of a whole event under the name that ExtractNewRecordState would give it.
func (o *Opener) appendFact(b []byte, field string, e event, l *layout) []byte {
	d, name := &o.value, field[len(addedPrefix):]
	c := l.byName[field]
	if name == "deleted" {
		b = append(tape.AppendQuoted(b, field), ':')
		if o.change.Op == Delete {
			return append(c.appendLiteral(b, []byte("true")), ',')
		}
		return append(c.appendLiteral(b, []byte("false")), ',')
	}
	var v tape.Value
	if inner, found := strings.CutPrefix(name, sourcePrefix); found {
		v = d.Member(e.source, inner)
	} else if inner, found := strings.CutPrefix(name, "transaction_"); found {
		v = d.Member(d.Member(d.root, "transaction"), inner)
	} else if v = d.Member(d.root, name); v == tape.None {
		v = d.Member(e.source, name)
	}
	if v == tape.None {
		return b
	}
	return append(o.appendValue(append(tape.AppendQuoted(b, field), ':'), d, v, c), ',')
}
