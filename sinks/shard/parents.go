package shard

import (
	"bytes"
	"iter"
	"math"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/sinks/erasure"
)

// paths yields a parent's path, and each path above it.
func paths(parent []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(parent) > 0 && yield(parent) {
			parent = parent[:max(0, bytes.LastIndexByte(parent, '/'))]
		}
	}
}

// surveys reports whether a load's end says of every parent whether it was read.
func surveys(end record.LoadEnd) bool { return end.Full || end.EveryParent || len(end.Unread) > 0 }

// unread is the parents that a load did not read whole, each with the time of its last whole read.
type unread struct {
	parents   map[string]int64
	earliest  int64
	anyFrozen bool
	// veiled has those in whose paths a hash stands for a key, with hashes for all keys. A sync names its unread parents so.
	veiled map[string]int64
}

// frozen is the time of a parent that cannot go out of date.
const frozen = math.MaxInt64

func unreadOf(end record.LoadEnd) (u unread) {
	if len(end.Unread) > 0 {
		u = unread{map[string]int64{}, frozen, false, map[string]int64{}}
	}
	for _, entry := range end.Unread {
		if entry.Frozen {
			entry.Since, u.anyFrozen = frozen, true
		}
		if since, twice := u.parents[entry.Parent]; !twice || entry.Since < since {
			u.parents[entry.Parent], u.earliest = entry.Since, min(u.earliest, entry.Since)
			if strings.Contains(entry.Parent, "#") {
				u.veiled[erasure.VeilAll(entry.Parent)] = entry.Since
			}
		}
	}
	return u
}

// since reports whether the keys of a parent are unread, and since when. Those of no known parent may be any one's.
func (u unread) since(parent []byte) (since int64, covered bool) {
	if len(u.parents) == 0 || len(parent) == 0 {
		return u.earliest, len(u.parents) > 0
	}
	since, covered = u.parents[""]
	for path := range paths(parent) {
		at, found := u.parents[string(path)]
		if !found && len(u.veiled) > 0 {
			at, found = u.veiled[erasure.VeilAll(string(path))]
		}
		if found && (!covered || at < since) {
			since, covered = at, true
		}
	}
	return since, covered
}

// includes reports whether every parent that other has is unread in u too.
func (u unread) includes(other unread) bool {
	if _, all := u.parents[""]; all {
		return true
	}
	for parent := range other.parents {
		if _, covered := u.since([]byte(parent)); !covered || parent == "" {
			return false
		}
	}
	return true
}

// census is how large a load was, and how its records were spread over parents. Every shard has the same.
//
// A tap may have a parent for each record, so paths share a fixed number of buckets. A shortfall in a
// bucket that has an unread parent is put down to that parent, which can only err towards not holding.
type census struct {
	// Size is the load's records, and those that it is taken to have left unread. It is set at a full load's end.
	Size int64 `json:"size,omitempty"`
	// Parented is how many of those had a parent.
	Parented int64            `json:"parented,omitempty"`
	Buckets  map[uint16]int64 `json:"buckets,omitempty"`
}

// bucketOf takes a veiled path, which is the same however a load's end and its records spell a parent.
func bucketOf(path []byte) uint16 {
	const buckets = 1024
	return uint16(xxh3.Hash(path) % buckets)
}

func (c *census) add(parent []byte, records int64) {
	if len(parent) == 0 {
		return
	}
	if c.Parented += records; c.Buckets == nil {
		c.Buckets = map[uint16]int64{}
	}
	for path := range paths([]byte(erasure.VeilAll(string(parent)))) {
		c.Buckets[bucketOf(path)] += records
	}
}

// close sets the size of a load that had so many records. Its unread parents count as in the load before.
func (c *census) close(received int64, u unread, before census) {
	if c.Size = received; len(u.parents) == 0 {
		return
	}
	if c.Buckets == nil {
		c.Buckets = map[uint16]int64{}
	}
	var missed int64
	for parent := range u.parents {
		if bucket := bucketOf([]byte(erasure.VeilAll(parent))); parent == "" {
			missed += before.Parented
		} else if short := before.Buckets[bucket] - c.Buckets[bucket]; short > 0 {
			missed, c.Buckets[bucket] = missed+short, before.Buckets[bucket]
		}
	}
	for bucket, records := range before.Buckets { // the paths above and below an unread one are short too
		c.Buckets[bucket] = max(c.Buckets[bucket], records)
	}
	parentless := before.Size - before.Parented
	c.Size = max(received, min(received+missed+parentless, before.Size))
	c.Parented = min(c.Parented+missed, c.Size)
}
