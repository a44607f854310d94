// Package keyindex maps the keys of one shard to what merge remembers of them.
package keyindex

import (
	"crypto/sha256"
	"errors"
)

// Digest stands for a key: the first half of its SHA-256. Keys come from outside, so a hash that
// could be made to collide would let one record replace another.
type Digest [16]byte

// DigestOf hashes a key.
func DigestOf(key []byte) Digest {
	sum := sha256.Sum256(key)
	return Digest(sum[:])
}

// Index is a map in two layers, and a cache of the Log that commits with the tables.
//
// Recent entries are in a hash table in memory. Its entries lie in an append-only arena in the format
// of a log segment, so what a commit must store is simply the arena's tail. When the indexes of a
// process outgrow their Pool, the larger ones move their tables into Pebble, each as one sorted file.
// A shard that fits in memory, as most do, never opens Pebble at all; writing every entry through it
// would cost more than the rest of merge together.
//
// An index spills only between a commit and the next change, so what is on disk is always committed
// state. It is found again only if it was parked under the stamp of the shard's last commit. Anything
// else is thrown away and read again from the log: nothing local is ever needed.
type Index struct {
	pool    *Pool
	name    string
	memory  *table
	disk    *disk // nil until the first spill
	spill   *spill
	counted int64
}

// Get is the value of a key, or nil. It is valid until the next call of any method.
func (x *Index) Get(key Digest) ([]byte, error) {
	if value := x.memory.get(key); value != nil || x.disk == nil {
		return value, nil
	}
	if err := x.pollSpill(); err != nil {
		return nil, err
	}
	if x.spill != nil {
		if value := x.spill.table.get(key); value != nil {
			return value, nil
		}
	}
	return x.disk.get(key)
}

// Warm reads ahead for a few keys that are about to be asked for. Each would miss the processor's
// cache, and this way they wait for memory together.
func (x *Index) Warm(keys []Digest) { x.memory.warm(keys) }

// Put sets a key's value, which must not be empty.
func (x *Index) Put(key Digest, value []byte) { x.memory.put(key, value) }

// Each visits every key once, in no set order. visit must not change the index.
func (x *Index) Each(visit func(key Digest, value []byte) error) error {
	if err := x.awaitSpill(); err != nil {
		return err
	}
	if err := x.memory.each(visit); err != nil || x.disk == nil {
		return err
	}
	return x.disk.each(func(key Digest, value []byte) error {
		if x.memory.get(key) != nil {
			return nil
		}
		return visit(key, value)
	})
}

// Bytes is the memory that the index holds.
func (x *Index) Bytes() int64 { return x.memory.bytes() }

// Crowded reports that the pool is over its limit and that this index holds its share or more. The
// owner should commit, and then call Shrink.
func (x *Index) Crowded() bool {
	held := x.memory.bytes()
	used := x.pool.used.Add(held - x.counted)
	x.counted = held
	return used > x.pool.limit && x.memory.count > 0 && held >= used/x.pool.open.Load()
}

// Shrink frees memory if the index is Crowded or mostly holds replaced entries. Nothing may be uncommitted.
func (x *Index) Shrink() error {
	if x.memory.wasteful() {
		x.memory = x.memory.packed()
	}
	if !x.Crowded() {
		return x.pollSpill()
	}
	return x.startSpill()
}

// Park closes the index and, if it has spilled, keeps it on disk for Pool.Open. Nothing may be
// uncommitted. One that has not spilled is as quick to read from the log.
func (x *Index) Park(stamp string) error {
	if x.disk == nil {
		return x.Close()
	}
	err := x.startSpill()
	if err == nil {
		err = x.awaitSpill()
	}
	if err == nil {
		err = x.disk.park(x.pool.parked(x.name, stamp))
		x.disk = nil
	}
	return errors.Join(err, x.Close())
}

// Close throws the index away.
func (x *Index) Close() error {
	x.pool.used.Add(-x.counted)
	x.pool.open.Add(-1)
	if x.disk == nil {
		return nil
	}
	_ = x.awaitSpill() // what it wrote is not wanted
	return x.disk.remove()
}
