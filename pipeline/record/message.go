// Package record is the vocabulary of single records: the message that a producer sends, and the
// verdict that check reaches on it.
package record

// The headers that a producer may set, and the values of HeaderOp.
const (
	HeaderLoad = "load"
	HeaderSeq  = "seq"
	HeaderOp   = "op"

	OpDelete  = "delete"
	OpLoadEnd = "load_end"
)

// Message is one Kafka message. A nil Key or Value is Kafka's null, which differs from empty.
type Message struct {
	Offset    int64
	Timestamp int64 // Unix milliseconds
	Key       []byte
	Value     []byte
	Headers   []Header
}

// Header is one Kafka header.
type Header struct {
	Key   string
	Value []byte
}

// LoadEnd is the value of a load_end message.
type LoadEnd struct {
	// Full says that the load held every record of the source.
	Full bool `json:"full"`
	// Count is how many messages the load had, if its producer knows.
	Count *int64 `json:"count,omitempty"`
}
