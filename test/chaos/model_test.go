//go:build chaos

package chaos

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"time"
)

// table is what a query must return, in any order, as harness.Trino.Rows writes it.
type table struct {
	name, columns string
	rows          []string
}

// model is one tap as the manual describes it, fed one message at a time.
type model struct {
	keys     map[string]*version
	received map[int64]int64 // messages by load

	raw, quarantine []string
}

type version struct {
	item
	deleted bool
	seenIn  int64 // the last load that had the key
}

func expectedTables(s *stream) (tables []table) {
	for _, tap := range append([]string{changelog}, s.snapshots...) {
		m := &model{keys: map[string]*version{}, received: map[int64]int64{}}
		for _, message := range s.messages {
			if message.tap == tap {
				m.take(message)
			}
		}
		tables = append(tables, m.tables(tap)...)
	}
	return tables
}

func (m *model) take(in message) {
	m.raw = append(m.raw, fmt.Sprintf("%d|%d|%s|%s", in.partition, in.offset, nullable(in.key), nullable(in.value)))
	if in.op == "load_end" {
		m.endLoad(in)
		return
	}
	m.received[in.load]++
	if in.value == nil {
		m.entry(string(in.key)).deleted = true
		return
	}
	var v item
	if json.Unmarshal(in.value, &v) != nil {
		m.refuse(in, "malformed")
		return
	}
	if v.ID == "" {
		m.refuse(in, "missing_key")
		return
	}
	current := m.entry(v.ID)
	current.seenIn = in.load
	if _, err := time.Parse(time.DateOnly, v.Day); err != nil && in.op != "delete" {
		m.refuse(in, "missing_partition_date")
	} else if v.Version >= current.Version {
		current.item, current.deleted = v, in.op == "delete"
	}
}

func (m *model) entry(key string) *version {
	if m.keys[key] == nil {
		m.keys[key] = &version{item: item{Version: math.MinInt64}, deleted: true}
	}
	return m.keys[key]
}

func (m *model) refuse(in message, reason string) {
	m.quarantine = append(m.quarantine, fmt.Sprintf("%d|%d|%s|%s", in.partition, in.offset, reason, in.value))
}

func (m *model) endLoad(in message) {
	var end struct{ Count int64 }
	if json.Unmarshal(in.value, &end) == nil && m.received[in.load] >= end.Count {
		maps.DeleteFunc(m.keys, func(_ string, v *version) bool { return v.seenIn < in.load })
	}
}

func (m *model) tables(tap string) []table {
	var main, child []string
	for _, v := range m.keys {
		if v.deleted {
			continue
		}
		score, reasons := v.Score, "NULL"
		if _, invalid := score.(string); invalid {
			score, reasons = "NULL", "1"
		}
		main = append(main, fmt.Sprintf("%s|%d|%s|%s|%v|%s", v.ID, v.Version, v.Day, v.Text, score, reasons))
		for ordinal, tag := range v.Tags {
			child = append(child, fmt.Sprintf("%s|%d|%d|%s", v.ID, ordinal, v.Version, tag.Name))
		}
	}
	name := connection + "." + tap
	return []table{
		{"providers." + name, "id, version, cast(day AS varchar), text, score, cardinality(_parable_validation)", main},
		{"providers." + name + "__tags", "parent_pk, ordinal, version, name", child},
		{"providers.quarantine." + connection + "__" + tap, "source_partition, source_offset, reason, record", m.quarantine},
		{"raw." + name, `"partition", "offset", from_utf8("key"), from_utf8("value")`, m.raw},
	}
}

func nullable(text []byte) string {
	if text == nil {
		return "NULL"
	}
	return string(text)
}
