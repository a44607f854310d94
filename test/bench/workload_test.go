//go:build bench

package bench

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"time"
)

//go:embed issue.schema.json
var issueSchema string

// workload invents records for one tap, which is always bench.issues.
type workload interface {
	// declarations is the tap's schema and its other keys, as members of a JSON object.
	declarations() string
	next() (key, value []byte)
	// rows is how many the main table must have after the records so far.
	rows() int64
}

// sums is what tables must add up to. Queries return the fields of each array in this order.
type sums struct {
	main    [4]int64 // rows, checksum of text, milliseconds, estimates
	child   [2]int64 // rows, checksum
	invalid int64
}

func (s *sums) add(o sums) {
	for i := range s.main {
		s.main[i] += o.main[i]
	}
	for i := range s.child {
		s.child[i] += o.child[i]
	}
	s.invalid += o.invalid
}

func checksum(text string) int64 { return int64(crc32.ChecksumIEEE([]byte(text))) }

func sumsOf(v issue) sums {
	s := sums{main: [4]int64{1, checksum(v.ID + v.Title + v.Body + v.Creator.Email), v.UpdatedAt.Sub(start).Milliseconds()}}
	switch v.Estimate.(type) {
	case float64:
		s.main[3] = 1
	case string:
		s.invalid = 1
	}
	for i, l := range v.Labels {
		s.child[0]++
		s.child[1] += checksum(fmt.Sprint(v.ID, i, l.Name))
	}
	return s
}

// mix is a stream's parts, in thousandths. The rest are updates.
type mix struct {
	keyless, fresh, late int
	// hot is the share of the keys, the earliest, that updates and late versions go to.
	hot float64
}

var (
	usualMix    = mix{keyless: 1, fresh: 699, late: 50, hot: 1}
	onlyFresh   = mix{fresh: 1000}
	onlyUpdates = mix{hot: 1}
)

// issues is the main workload. It keeps the sums of each key's winner.
type issues struct {
	*tracker
	mix     mix
	ids     []string
	winners []sums

	sent, keyless, rawChecksum int64
}

func newIssues(m mix) *issues { return &issues{tracker: newTracker(*seed), mix: m} }

func (s *issues) declarations() string { return `"dataKind": "changelog", "schema": ` + issueSchema }

func (s *issues) rows() int64 { return int64(len(s.ids)) }

func (s *issues) next() (key, value []byte) {
	v := s.nextIssue()
	value = encode(v)
	s.rawChecksum += int64(crc32.ChecksumIEEE(value))
	return []byte(v.ID), value
}

func (s *issues) nextIssue() issue {
	s.sent++
	now := start.Add(time.Duration(s.sent) * 7 * time.Millisecond)
	n := s.rng.IntN(1000)
	switch {
	case n < s.mix.keyless:
		s.keyless++
		return s.version("", 1, now)
	case n < s.mix.keyless+s.mix.fresh || len(s.ids) == 0:
		v := s.version(s.uuid(), len(s.ids)+1, now)
		s.ids, s.winners = append(s.ids, v.ID), append(s.winners, sumsOf(v))
		return v
	}
	i := s.rng.IntN(max(1, int(float64(len(s.ids))*s.mix.hot)))
	if n >= 1000-s.mix.late {
		return s.version(s.ids[i], i+1, start.Add(time.Duration(s.winners[i].main[2]-3)*time.Millisecond))
	}
	v := s.version(s.ids[i], i+1, now)
	s.winners[i] = sumsOf(v)
	return v
}

func (s *issues) total() (total sums) {
	for _, winner := range s.winners {
		total.add(winner)
	}
	return total
}

func encode(v any) []byte {
	value, err := json.Marshal(v)
	if err != nil {
		panic(err) // workloads hold nothing that JSON refuses
	}
	return value
}
