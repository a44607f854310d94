// Package stamps works out the _parable_loaded_at of a rebuild's rows, so that a job which follows the watermark
// misses nothing and reads little twice.
//
// A replay gives each row the time that raw has. Before the swap the new tables are compared with the serving ones,
// with the watermark frozen (versions.go). A row that the serving tables have too takes the time that it has there, any other gets a
// time after the watermark, and history gets a deletion for each key that has lost a row (removals.go). The comparison
// reads only the tables, so it holds whatever made them differ, and after a crash it is simply made again.
//
// Doing it during the replay would save a pass, but would keep the watermark still for the whole of a rebuild.
package stamps

import (
	"context"
	"errors"

	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/shard"
	"github.com/taplake/taplake/stages/rebuild/internal/ledger"
)

// Comparison is two generations of a tap's tables that have had the same messages. Close it.
type Comparison struct {
	Store objects.Store
	// Dir is a folder for what does not fit in memory, and Open gives an empty index.
	Dir            string
	Open           func(name string) *keyindex.Index
	Serving, Built Side
	// Rekeyed says that the two have different keys, so that no row of one is a row of the other.
	Rekeyed bool
	// Damaged reports whether a failure to read the serving tables is to be passed over. What was not read counts as changed.
	Damaged func(error) bool
	// Excused, if set, reports whether the rebuild is meant to change or take away the serving rows of a key and a time.
	Excused func(key []byte, loadedAt int64) bool
	// CompleteUntil is the frozen watermark, and Now a time after it.
	CompleteUntil, Now int64

	// differs has the parts of the keys in which the two may differ.
	differs *[ledger.Parts]bool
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

func (c *Comparison) markDifferent(part ledger.Part) {
	if c.differs == nil {
		c.differs = new([ledger.Parts]bool)
	}
	c.differs[part] = true
}

// newTime is a time after the watermark that no other row of a part has been given.
func (c *Comparison) newTime(part ledger.Part) int64 {
	if c.given == nil {
		c.given = make([]int32, ledger.Parts)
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

// Rows finds the moves of the main and child tables. kept says that the built tables have a row for each serving one that is
// not excused, with the same values in all the tables and columns whose names both have.
func (c *Comparison) Rows(ctx context.Context) (_ shard.Moves, kept bool, _ error) {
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
	moves, kept, err := c.compare(ctx, "rows", built, serving)
	return moves, kept && !c.Rekeyed, err
}

// History finds the moves of the history table. One that is new has had no watermark, and keeps the times that raw has.
func (c *Comparison) History(ctx context.Context) (shard.Moves, error) {
	if c.Built.Plan.History == "" || c.Serving.Plan.History == "" {
		return nil, nil
	}
	is, was := project(c.Built.Plan.HistoryTable(), c.Serving.Plan.HistoryTable())
	moves, _, err := c.compare(ctx, "history", []projection{is}, []projection{was})
	return moves, err
}

func (c *Comparison) passOver(err error) error {
	if err != nil && c.Damaged(err) {
		return nil
	}
	return err
}
