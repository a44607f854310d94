//go:build chaos

package chaos

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strings"
)

const (
	connection  = "chaos"
	changelog   = "issues"
	partitions  = 4
	shards      = 4
	loadsPerTap = 6
)

// message is one Kafka record of the stream, with the place that it will have in its topic.
type message struct {
	tap        string
	partition  int32
	offset     int64
	key, value []byte
	op         string
	load, seq  int64 // 0 when the header is absent
}

// item is the record of every tap.
type item struct {
	ID      string `json:"id,omitempty"`
	Version int64  `json:"version"`
	Day     string `json:"day,omitempty"`
	Text    string `json:"text,omitempty"`
	Score   any    `json:"score,omitempty"` // a number, or text that must land as null
	Tags    []tag  `json:"tags,omitempty"`
}

type tag struct {
	Name string `json:"name"`
}

const itemSchema = `{"type": "object", "required": ["id"], "properties": {
	"id": {"type": "string", "x-transformDedupKey": true},
	"version": {"type": "integer", "x-transformOrdering": true},
	"day": {"type": "string", "format": "date", "x-transformPartitionDate": true},
	"text": {"type": "string"},
	"score": {"type": "integer"},
	"tags": {"type": "array", "items": {"type": "object", "properties": {
		"name": {"type": "string", "x-semantic-role": "business_key", "x-transformEmbed": true}}}}}}`

// stream interleaves one changelog with the full loads of several snapshot taps. Those take turns, so
// that each ends in another part of the run and no later load covers up what went wrong there.
type stream struct {
	messages  []message
	snapshots []string

	rng      *rand.Rand
	offsets  map[string]*[partitions]int64
	versions []int64 // the greatest sent for each key of the changelog
	made     int
}

func newStream(seed uint64, size size) *stream {
	s := &stream{rng: rand.New(rand.NewPCG(seed, 0)), offsets: map[string]*[partitions]int64{changelog: {}}}
	var loads []message
	for i := range size.snapshotTaps {
		name := fmt.Sprint("members", i)
		s.snapshots, s.offsets[name] = append(s.snapshots, name), new([partitions]int64)
		loads = append(loads, s.fullLoads(name, size.messages/4/size.snapshotTaps/loadsPerTap)...)
	}
	for left := size.messages; left > 0; left-- {
		if s.rng.IntN(left) < len(loads) {
			s.add(loads[0])
			loads = loads[1:]
		} else {
			s.add(s.change())
		}
	}
	return s
}

func (s *stream) add(m message) {
	next := &s.offsets[m.tap][m.partition]
	m.offset = *next
	*next++
	s.messages = append(s.messages, m)
}

func (s *stream) plugin() string {
	const tap = `{"name": %q, "dataKind": %q, "deletionSemantics": %q, "partitions": %d, "shards": %d, "schema": %s}`
	taps := []string{fmt.Sprintf(tap, changelog, "changelog", "tombstone", partitions, shards, itemSchema)}
	for _, name := range s.snapshots {
		taps = append(taps, fmt.Sprintf(tap, name, "snapshot", "by_absence", partitions, shards, itemSchema))
	}
	return fmt.Sprintf(`{"slug": %q, "taps": [%s]}`, connection, strings.Join(taps, ","))
}

// item invents a version whose text no other has.
func (s *stream) item(key int, version int64) item {
	s.made++
	v := item{ID: fmt.Sprint("k", key), Version: version, Day: "2026-01-01", Text: fmt.Sprint("text ", s.made), Score: s.rng.IntN(100)}
	if s.rng.IntN(50) == 0 {
		v.Score = "high"
	}
	for range s.rng.IntN(4) {
		v.Tags = append(v.Tags, tag{fmt.Sprint("tag", s.rng.IntN(5000))})
	}
	return v
}

func encode(v item) []byte {
	value, err := json.Marshal(v)
	if err != nil {
		panic(err) // an item has nothing that JSON refuses
	}
	return value
}

// change is the changelog's next message. A key stays on one partition, so that its order of arrival is known.
func (s *stream) change() message {
	draw, key := s.rng.IntN(100), len(s.versions)
	switch {
	case draw < 40 || key == 0:
		s.versions = append(s.versions, 10)
	case s.rng.IntN(2) == 0:
		key = s.rng.IntN(key)
	default: // a recent key, whose earlier version may still be in flight
		key -= 1 + s.rng.IntN(min(key, 2000))
	}
	v := s.item(key, s.versions[key]+s.rng.Int64N(5)-1) // late, tied or newer
	s.versions[key] = max(s.versions[key], v.Version)
	m := message{tap: changelog, key: []byte(v.ID), value: encode(v)}
	m.partition = int32(crc32.ChecksumIEEE(m.key) % partitions)
	switch {
	case draw < 85:
	case draw < 91:
		m.value = nil
	case draw < 97:
		m.op, m.value = "delete", encode(item{ID: v.ID, Version: v.Version})
	case draw < 98:
		m.value = m.value[:len(m.value)/2]
	case draw < 99:
		v.ID = ""
		m.value = encode(v)
	default:
		v.Day = "never"
		m.value = encode(v)
	}
	return m
}

// fullLoads is every load of one snapshot tap, scattered over its partitions. A key that may have been
// deleted never comes back with a lesser version, since the outcome would then depend on timing.
func (s *stream) fullLoads(tap string, keys int) (all []message) {
	versions, present := make([]int64, keys), make([]bool, keys)
	for load := int64(1); load <= loadsPerTap; load++ {
		var count int64
		for _, key := range s.rng.Perm(keys) {
			v := s.item(key, versions[key])
			switch draw := s.rng.IntN(100); {
			case draw < 10:
				present[key] = false
				continue
			case draw < 60 && present[key]: // seen, but too old to win: a wrong deletion would let it in
				v.Version--
			case draw < 63 && present[key]: // seen, but quarantined
				v.Day = ""
			default:
				versions[key] += s.rng.Int64N(2)
				v.Version, present[key] = versions[key], true
			}
			count++
			all = append(all, message{tap: tap, partition: s.rng.Int32N(partitions), value: encode(v), load: load, seq: count})
		}
		if load == loadsPerTap-2 {
			count++ // short of its count, so it must delete nothing
		}
		end := fmt.Appendf(nil, `{"full": true, "count": %d}`, count)
		all = append(all, message{tap: tap, partition: s.rng.Int32N(partitions), value: end, op: "load_end", load: load})
	}
	return all
}
