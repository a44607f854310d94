// Package stamps works out the _parable_loaded_at of a rebuild's rows, so that a job which follows the watermark
// misses nothing and reads little twice.
//
// A replay gives each row the time that raw has. Before the swap the new tables are compared with the serving ones,
// with the watermark frozen. A row that the serving tables have too takes the time that it has there, any other gets a
// time after the watermark, and history gets a deletion for each key that has lost a row (removals.go). The comparison
// reads only the tables, so it holds whatever made them differ, and after a crash it is simply made again.
//
// Doing it during the replay would save a pass, but would keep the watermark still for the whole of a rebuild.
package stamps

import (
	"context"
	"errors"
	"sync"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/shard"
)

// Comparison is two generations of a tap's tables that have had the same messages. Close it.
type Comparison struct {
	Store objects.Store
	// Open gives an empty index.
	Open           func(name string) *keyindex.Index
	Serving, Built Side
	// Rekeyed says that the two have different keys, so that no row of one is a row of the other.
	Rekeyed bool
	// Damaged reports whether a failure to read the serving tables is to be passed over. What was not read counts as changed.
	Damaged func(error) bool
	// CompleteUntil is the frozen watermark, and Now a time after it.
	CompleteUntil, Now int64
	// Suspects only saves time. If it has every key whose rows differ, the tables are read once and not twice.
	Suspects Suspects

	// differs has the parts of the keys in which the two may differ.
	differs *[parts]bool
	// given counts the new times of each part, so that no two rows of a key get the same.
	given  []int32
	opened []*store
}

// Side is one generation.
type Side struct {
	Plan *tableplan.Tap
	// Metadata locates a table of the plan.
	Metadata func(table string) string
}

// parts is how many parts the keys fall into. Most rebuilds change few rows, so sums over the parts are compared first,
// and only the rows of those that differ are put in an index.
const parts = 1 << 18

func partOf(key []byte) uint64 { return xxh3.Hash(key) % parts }

// Suspects is keys whose rows are expected to differ.
type Suspects struct{ parts *[parts]bool }

// Add adds a key.
func (s *Suspects) Add(key []byte) {
	if s.parts == nil {
		s.parts = new([parts]bool)
	}
	s.parts[partOf(key)] = true
}

func (s Suspects) has(part uint64) bool { return s.parts != nil && s.parts[part] }

func (c *Comparison) markDifferent(part uint64) {
	if c.differs == nil {
		c.differs = new([parts]bool)
	}
	c.differs[part] = true
}

// newTime is a time after the watermark that no other row of a part has been given.
func (c *Comparison) newTime(part uint64) int64 {
	if c.given == nil {
		c.given = make([]int32, parts)
	}
	c.given[part]++
	return c.Now + int64(c.given[part]) - 1
}

func (c *Comparison) open(name string) *store {
	c.opened = append(c.opened, &store{index: c.Open(name)})
	return c.opened[len(c.opened)-1]
}

// Close frees the indexes, after which the comparison's moves are of no use. It may be used again.
func (c *Comparison) Close() (err error) {
	for _, s := range c.opened {
		err = errors.Join(err, s.index.Close())
	}
	c.opened, c.differs = nil, nil
	return err
}

// Rows finds the moves of the main and child tables.
func (c *Comparison) Rows(ctx context.Context) (shard.Moves, error) {
	var built, serving []projection
	for i := range c.Built.Plan.Tables {
		table := &c.Built.Plan.Tables[i]
		before := c.Serving.Plan.Table(table.Name)
		if c.Rekeyed {
			before = nil
		}
		is, was := project(table, before)
		if built = append(built, is); before != nil {
			serving = append(serving, was)
		}
	}
	return c.compare(ctx, "rows", built, serving)
}

// History finds the moves of the history table. One that is new has had no watermark, and keeps the times that raw has.
func (c *Comparison) History(ctx context.Context) (shard.Moves, error) {
	if c.Built.Plan.History == "" || c.Serving.Plan.History == "" {
		return nil, nil
	}
	is, was := project(c.Built.Plan.HistoryTable(), c.Serving.Plan.HistoryTable())
	return c.compare(ctx, "history", []projection{is}, []projection{was})
}

// The numbers that are kept of a version: the rows that share a key and a time. A content is the sum of their hashes.
const (
	loadedAt = iota
	arrivedAt
	builtContent
	servingContent
	part
)

func (c *Comparison) compare(ctx context.Context, name string, built, serving []projection) (shard.Moves, error) {
	versions := c.open(name)
	var gathering sync.Mutex
	gather := func(r *stored, in uint64, content int) error {
		gathering.Lock()
		defer gathering.Unlock()
		id := digestOf(r.key, r.loadedAt)
		v := versions.get(id)
		v[loadedAt], v[arrivedAt], v[part] = uint64(r.loadedAt), uint64(r.arrivedAt), in
		v[content] += xxh3.HashSeed(r.content, r.table)
		return versions.put(id, v)
	}
	readBoth := func(visit func(r *stored, in uint64, content int) error) error {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error {
			return c.read(ctx, c.Built, built, func(r *stored) error { return visit(r, partOf(r.key), builtContent) })
		})
		group.Go(func() error {
			return c.passOver(c.read(ctx, c.Serving, serving, func(r *stored) error { return visit(r, partOf(r.key), servingContent) }))
		})
		return group.Wait()
	}
	sums := [...][]uint64{builtContent: make([]uint64, parts), servingContent: make([]uint64, parts)}
	err := readBoth(func(r *stored, in uint64, content int) error {
		if sums[content][in] += xxh3.HashSeed(r.content, r.table^uint64(r.loadedAt)); c.Suspects.has(in) {
			return gather(r, in, content)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	differs := func(part uint64) bool { return sums[builtContent][part] != sums[servingContent][part] }
	differ, unexpected := false, false
	for i := range uint64(parts) {
		if differs(i) {
			differ, unexpected = true, unexpected || !c.Suspects.has(i)
			c.markDifferent(i)
		}
	}
	if unexpected {
		err = readBoth(func(r *stored, in uint64, content int) error {
			if differs(in) && !c.Suspects.has(in) {
				return gather(r, in, content)
			}
			return nil
		})
	}
	if err != nil || !differ {
		return nil, err
	}
	return c.match(versions, name)
}

func (c *Comparison) passOver(err error) error {
	if err != nil && c.Damaged(err) {
		return nil
	}
	return err
}

// match gives each built version that the serving tables lack at its time the times of one that they have with the
// same content, or else a new one. Events may be alike in everything, so each serving version is taken only once.
func (c *Comparison) match(versions *store, name string) (shard.Moves, error) {
	spare, moves := c.open(name+".spare"), c.open(name+".moves")
	nth := func(content, n uint64) keyindex.Digest { return digestOf(nil, int64(content), int64(n)) }
	err := versions.each(func(_ keyindex.Digest, v numbers) error {
		content := v[servingContent]
		if content == 0 || content == v[builtContent] {
			return nil
		}
		count := spare.get(nth(content, 0))[0] + 1
		return errors.Join(spare.put(nth(content, 0), numbers{count}), spare.put(nth(content, count), numbers{v[loadedAt], v[arrivedAt]}))
	})
	if err != nil {
		return nil, err
	}
	err = versions.each(func(id keyindex.Digest, v numbers) error {
		content := v[builtContent]
		if content == 0 || content == v[servingContent] {
			return nil
		}
		if count := spare.get(nth(content, 0))[0]; count > 0 {
			return errors.Join(moves.put(id, spare.get(nth(content, count))), spare.put(nth(content, 0), numbers{count - 1}))
		}
		if int64(v[loadedAt]) > c.CompleteUntil {
			return spare.err
		}
		return moves.put(id, numbers{uint64(c.newTime(v[part]))})
	})
	return moves.asMoves(), errors.Join(err, spare.err)
}
