package checker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"

	"github.com/taplake/taplake/pipeline/record"
)

type operation uint8

const (
	opUpsert operation = iota
	opDelete
	opLoadEnd
)

// readHeaders puts the load and seq that it can read in the verdict. Of two headers with one name,
// the last counts, as it does for Kafka's own clients.
func (c *Checker) readHeaders(headers []record.Header) (op operation, bad *record.Refusal) {
	if c.options.IgnoreHeaders {
		return opUpsert, nil
	}
	var badLoad, badSeq, badOp *record.Refusal
	for i := range headers {
		switch h := &headers[i]; h.Key {
		case record.HeaderLoad:
			c.verdict.Load, badLoad = loadOf(h.Value)
		case record.HeaderSeq:
			c.verdict.Seq, badSeq = seqOf(h.Value)
		case record.HeaderOp:
			op, badOp = operationOf(h.Value)
		}
	}
	return op, cmp.Or(badLoad, badSeq, badOp)
}

func loadOf(text []byte) (int64, *record.Refusal) {
	if load := natural(text); load > 0 {
		return load, nil
	}
	return 0, refusal(record.BadHeader, "the header load is not a positive 64-bit integer in decimal digits")
}

func seqOf(text []byte) (int64, *record.Refusal) {
	if seq := natural(text); seq >= 0 {
		return seq, nil
	}
	return record.NoSeq, refusal(record.BadHeader, "the header seq is not a 64-bit integer of 0 or more in decimal digits")
}

func operationOf(text []byte) (operation, *record.Refusal) {
	switch string(text) {
	case record.OpDelete:
		return opDelete, nil
	case record.OpLoadEnd:
		return opLoadEnd, nil
	}
	return opUpsert, refusal(record.BadHeader, "the header op is neither %s nor %s", record.OpDelete, record.OpLoadEnd)
}

// natural reads decimal digits, or returns -1.
func natural(text []byte) int64 {
	var n uint64
	for _, c := range text {
		if c-'0' > 9 {
			return -1
		}
		n = n*10 + uint64(c-'0')
	}
	if len(text) == 0 || len(text) > 19 || n > math.MaxInt64 {
		return -1
	}
	return int64(n)
}

func (c *Checker) endLoad(value []byte) *record.Refusal {
	if c.verdict.Load == 0 {
		return refusal(record.BadHeader, "a %s message needs the header load", record.OpLoadEnd)
	}
	var end record.LoadEnd
	if len(value) > 0 && (!isObject(value) || json.Unmarshal(value, &end) != nil || end.Count != nil && *end.Count < 0) {
		return refusal(record.Malformed, "the value of a %s message must be a JSON object with a boolean full and an integer count of 0 or more", record.OpLoadEnd)
	}
	c.verdict.Kind, c.verdict.End = record.End, end
	return nil
}

// frameBytes is the length of a Schema Registry frame: a zero, and a schema's ID.
const frameBytes = 5

func isFramed(value []byte) bool { return len(value) >= frameBytes && value[0] == 0 }

// unframed is value without a Schema Registry frame or a byte-order mark.
func unframed(value []byte) []byte {
	if isFramed(value) {
		value = value[frameBytes:]
	}
	return bytes.TrimPrefix(value, []byte("\uFEFF"))
}
