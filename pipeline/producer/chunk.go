package producer

import (
	"strconv"

	"github.com/taplake/taplake/pipeline/record"
)

// messageOverhead is about what Kafka adds to a value, with our headers.
const messageOverhead = 64

// chunk is messages that go to one partition together. They point into its own memory, which is reused.
type chunk struct {
	messages     []record.Message
	headers      []record.Header
	text         []byte
	size         int
	acknowledged chan error
}

func (c *chunk) add(value, load []byte, seq int64, op string) {
	first := len(c.headers)
	var digits [20]byte
	c.headers = append(c.headers,
		record.Header{Key: record.HeaderLoad, Value: load},
		record.Header{Key: record.HeaderSeq, Value: c.keep(strconv.AppendInt(digits[:0], seq, 10))})
	if op != "" {
		c.headers = append(c.headers, record.Header{Key: record.HeaderOp, Value: c.keep([]byte(op))})
	}
	c.messages = append(c.messages, record.Message{Value: c.keep(value), Headers: c.headers[first:]})
	c.size += len(value) + messageOverhead
}

// keep copies text. The copy of an empty value is not nil, which would be a tombstone: a seq is kept first.
func (c *chunk) keep(text []byte) []byte {
	c.text = append(c.text, text...)
	return c.text[len(c.text)-len(text):]
}

func (c *chunk) reset() {
	if cap(c.text) > 2*chunkBytes {
		*c = chunk{}
	}
	c.messages, c.headers, c.text, c.size = c.messages[:0], c.headers[:0], c.text[:0], 0
}
