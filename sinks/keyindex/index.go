// Package keyindex maps the keys of one shard to what merge remembers of them.
package keyindex

import (
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/taplake/taplake/pipeline/control"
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
// An index spills only between a Save and the next change, so the log has all that is on disk. It is
// found again only if it was parked under the stamp of the shard's last commit. Anything else is
// thrown away and read again from the log: nothing local is ever needed.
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

// Shrink frees memory if the index is Crowded or mostly holds replaced entries. Nothing may be unsaved.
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

// spill is a table on its way to disk. That takes seconds, so the shard goes on meanwhile, and the
// table, which no longer changes, answers for its keys.
type spill struct {
	table *table
	done  chan struct{}
	err   error
}

// startSpill gives the index an empty table, once any earlier spill has ended.
func (x *Index) startSpill() (err error) {
	if err := x.awaitSpill(); err != nil {
		return err
	}
	if x.disk == nil {
		if x.disk, err = x.pool.openDisk(x.pool.live(x.name), newFilter(x.memory.bytes()/8)); err != nil {
			return err
		}
	}
	x.disk.filter.addAll(x.memory)
	s, to := &spill{table: x.memory, done: make(chan struct{})}, x.disk
	go func() {
		defer close(s.done)
		s.err = to.ingest(s.table)
	}()
	x.memory, x.spill = newTable(), s
	x.Crowded()
	return nil
}

// awaitSpill returns when the disk has all that memory lacks. After a failure the table stays.
func (x *Index) awaitSpill() error {
	if x.spill == nil {
		return nil
	}
	if <-x.spill.done; x.spill.err != nil {
		return x.spill.err
	}
	x.spill = nil
	return nil
}

// pollSpill is awaitSpill if that need not wait.
func (x *Index) pollSpill() error {
	if x.spill != nil {
		select {
		case <-x.spill.done:
			return x.awaitSpill()
		default:
		}
	}
	return nil
}

// parkedFor is how long a parked index waits for its shard to come back to this worker.
const parkedFor = 24 * time.Hour

// Pool is the memory and the folder that the indexes of one process share.
type Pool struct {
	// TailBytes is how large the Tail of a log may grow. Set it before the first Open.
	TailBytes int

	dir   string
	limit int64
	cache *pebble.Cache
	used  atomic.Int64
	open  atomic.Int64
}

// NewPool lets indexes hold limit bytes, and about a third as much again for finding what is in dir.
func NewPool(dir string, limit int64) *Pool {
	return &Pool{dir: dir, limit: limit, cache: pebble.NewCache(limit / 5)}
}

// Close frees the pool, once all its indexes are closed.
func (p *Pool) Close() { p.cache.Unref() }

// Open gives the index that was parked under name and stamp, and reports true, or else an empty one.
func (p *Pool) Open(name, stamp string) (index *Index, found bool) {
	index = &Index{pool: p, name: name, memory: newTable()}
	p.open.Add(1)
	if live := p.live(name); os.Rename(p.parked(name, stamp), live) == nil {
		index.disk, _ = p.reopenDisk(live) // one that does not open is read from the log again
	}
	p.tidy(index)
	return index, index.disk != nil
}

func (p *Pool) live(name string) string {
	return filepath.Join(p.dir, name+"+"+process+control.NewID())
}

func (p *Pool) parked(name, stamp string) string { return filepath.Join(p.dir, name+"@"+stamp) }

// tidy removes what earlier holders of the index left behind, and indexes that were parked long ago.
// A folder that stays costs only space, so errors are ignored.
func (p *Pool) tidy(index *Index) {
	folders, _ := os.ReadDir(p.dir)
	for _, folder := range folders {
		path := filepath.Join(p.dir, folder.Name())
		if index.disk != nil && path == index.disk.dir {
			continue
		}
		info, err := folder.Info()
		expired := err == nil && strings.Contains(folder.Name(), "@") && time.Since(info.ModTime()) > parkedFor
		if expired || strings.HasPrefix(folder.Name(), index.name+"+") || strings.HasPrefix(folder.Name(), index.name+"@") {
			_ = os.RemoveAll(path)
		}
	}
}
