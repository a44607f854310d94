package check

import (
	"strconv"

	"github.com/taplake/taplake/pipeline/record"
)

// quarantine counts a verdict's refusals, and makes the one message that the quarantine topic gets for
// them. It has the record as it was sent, even if only some of its elements were refused.
func (p *pass) quarantine(m *record.Message, verdict *record.Verdict) record.Message {
	for _, refusal := range verdict.Refusals {
		p.env.Metrics.Quarantined.WithLabelValues(p.tap.Label(), string(refusal.Reason)).Inc()
	}
	first := verdict.Refusals[0]
	return record.Message{Key: m.Key, Value: m.Value, Headers: []record.Header{
		{Key: "reason", Value: []byte(first.Reason)},
		{Key: "topic", Value: []byte(p.tap.Topic)},
		{Key: "partition", Value: strconv.AppendInt(nil, int64(p.partition), 10)},
		{Key: "offset", Value: strconv.AppendInt(nil, m.Offset, 10)},
		{Key: "message", Value: []byte(first.Message)},
	}}
}
