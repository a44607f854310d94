package checker

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/stages/check/checker/tape"
)

// readMessageKey reads the key of a tombstone that has no value. It makes a record that holds
// only the key, so that the key is judged and spelled as any other.
func (c *Checker) readMessageKey(key []byte) *record.Refusal {
	if len(key) == 0 {
		return refusal(record.MissingKey, "the tombstone has neither a value nor a message key")
	}
	// A binary number can begin as a frame does, but no schema has the ID 0.
	framed := isFramed(key) && !bytes.HasPrefix(key, make([]byte, frameBytes))
	body := key
	if framed {
		body = key[frameBytes:]
	}
	if isObject(body) && c.keyFrom(body, true) {
		return nil
	}
	// Quotes may belong to a text key, unless a frame shows that a serializer wrote JSON.
	isText := c.key.kind == row.String
	var quoted string
	if (framed || !isText) && bytes.HasPrefix(body, []byte{'"'}) && json.Unmarshal(body, &quoted) == nil {
		body = []byte(quoted)
	} else if isText {
		body = key
	}
	if utf8.Valid(body) && (!isText && json.Valid(body) && c.keyFrom(c.around(body), true) ||
		c.keyFrom(c.around(tape.AppendQuoted(nil, body)), true)) {
		return nil
	}
	return refusal(record.MissingKey, "the tombstone's message key is no valid value of the key %s (%s)", tape.Pointer(c.key.path...), c.key.kind)
}

// around is a record whose key is the given JSON.
func (c *Checker) around(value []byte) []byte {
	b := make([]byte, 0, len(value)+64)
	for _, name := range c.key.path {
		b = append(tape.AppendQuoted(append(b, '{'), name), ':')
	}
	b = append(b, value...)
	for range c.key.path {
		b = append(b, '}')
	}
	return b
}

// keyFrom reports whether the verdict got its key from a stand-in for the record.
func (c *Checker) keyFrom(standIn []byte, deleting bool) bool {
	return len(standIn) <= limits.RecordBytes && c.tape.Parse(standIn) == nil && c.identify(deleting) == nil
}
