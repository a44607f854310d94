package quality

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/commitlog"
	"github.com/taplake/taplake/sinks/keyindex"
)

// ErrStale says that a tap was rebuilt or has gone since the checks were compiled. Nothing was counted.
var ErrStale = errors.New("the checks are out of date")

// State is what a tap's counts have come to. It commits with the cursors in it.
type State struct {
	Stamp  string  `json:"stamp"`
	Counts []Count `json:"counts,omitempty"`
	// Cursors has the place in the commit log of each source.
	Cursors []control.Cursor `json:"cursors"`
	Log     keyindex.Log     `json:"log"`
	// Now is the Unix second that the counts are for, and DueAt the next at which one may fall, or 0.
	Now   int64 `json:"now"`
	DueAt int64 `json:"dueAt,omitempty"`
}

// Tracker keeps the counts of one tap. After an error other than ErrStale, or a failed commit, close it.
type Tracker struct {
	State *State
	Lake  *iceberg.Lake
	Pool  *keyindex.Pool
	Files keyindex.Files
	index *keyindex.Index // nil until it is needed
}

// Close frees the tracker's index.
func (t *Tracker) Close() {
	if t.index != nil {
		_ = t.index.Close() // the pool clears what is left on disk when the index is next opened
		t.index = nil
	}
}

// Due reports whether Advance has anything to do, given the last commit of each tap by its ID.
func (t *Tracker) Due(checks *Checks, commits map[string]int64, now time.Time) bool {
	s := t.State
	return s.Stamp != checks.Stamp || s.DueAt != 0 && s.DueAt <= now.Unix() ||
		slices.ContainsFunc(s.Cursors, func(c control.Cursor) bool { return c.Seq < commits[c.TapID] })
}

// Advance counts the commits after the stored cursors, and says how many rows it read. The caller must
// commit State, and set its cursors, before the next call.
func (t *Tracker) Advance(ctx context.Context, checks *Checks, now time.Time) (rows int, err error) {
	whole := t.State.Stamp != checks.Stamp
	updates, err := t.updates(ctx, checks, whole)
	if err == nil && !whole && slices.ContainsFunc(updates, func(u *commitlog.Update) bool { return u.Whole }) {
		whole = true
		updates, err = t.updates(ctx, checks, whole)
	}
	if err != nil {
		return 0, err
	}
	if whole {
		t.Close()
		*t.State = State{Stamp: checks.Stamp, Counts: slices.Clone(checks.Counts), Cursors: make([]control.Cursor, len(updates))}
	}
	if t.index == nil {
		t.index, _ = t.Pool.Open(checks.Sources[0].TapID, "")
		if err := t.index.Restore(ctx, t.Files, t.State.Log); err != nil {
			return 0, err
		}
	}
	c := rowCounter{tally: tally{State: t.State, index: t.index}, evaluator: newEvaluator(t.State, now), files: t.Files}
	c.advanceTime(now.Unix())
	for i, u := range updates {
		for _, commit := range u.Commits {
			if err := c.take(ctx, i, checks.Sources[i], commit); err != nil {
				return 0, err
			}
		}
		t.State.Cursors[i] = u.Cursor
	}
	return c.rows, c.save(ctx)
}

func (t *Tracker) updates(ctx context.Context, checks *Checks, whole bool) (updates []*commitlog.Update, err error) {
	for i, s := range checks.Sources {
		follower := commitlog.Follower{Lake: t.Lake, Name: "quality"}
		if i > 0 {
			follower.Name += "." + checks.Sources[0].TapID
		}
		u, err := follower.Next(ctx, s.TapID, whole)
		if errors.Is(err, control.ErrNotFound) || err == nil && u.Tap.Generation != s.Generation {
			return nil, ErrStale
		}
		if err != nil {
			return nil, err
		}
		updates = append(updates, u)
	}
	return updates, nil
}

// Shrink moves the index to disk if the process holds too much. Call it between two calls of Advance.
func (t *Tracker) Shrink() error {
	if t.index == nil {
		return nil
	}
	return t.index.Shrink()
}

// memoryRows is how often a rowCounter looks whether its index has grown too large.
const memoryRows = 1 << 12

// rowCounter takes the rows of some commits.
type rowCounter struct {
	tally
	evaluator     *evaluator
	files         keyindex.Files
	rows          int
	contributions []byte
}

func (c *rowCounter) take(ctx context.Context, number int, s *source, commit commitlog.Commit) error {
	main := s.Tables[0]
	err := commit.Removed(ctx, main.Name, main.Fields[:1], func(key []byte) error {
		c.replace(digestOf(contributionsOfKey, number, key), nil)
		return c.counted(ctx)
	})
	for _, t := range s.Tables {
		if err == nil {
			err = c.takeAdded(ctx, number, t, t == main && !s.Appends, commit)
		}
	}
	return err
}

// takeAdded takes the rows of one table. Those of a key that follow each other cost one write.
func (c *rowCounter) takeAdded(ctx context.Context, number int, t *table, replaces bool, commit commitlog.Commit) error {
	if len(t.Rules) == 0 && (!replaces || c.Log.Keys == 0) {
		if found, err := anyReasons(ctx, t, commit); !found {
			return err
		}
	}
	var last keyindex.Digest
	c.contributions = c.contributions[:0]
	err := commit.Added(ctx, t.Name, t.Fields, func(data []byte) error {
		key, _ := row.Cut(data, &t.Fields[0])
		digest := digestOf(contributionsOfKey, number, key)
		if digest != last {
			c.extend(last, c.contributions)
			last, c.contributions = digest, c.contributions[:0]
		}
		if c.contributions = c.evaluator.appendContributions(c.contributions, t, data); replaces {
			c.replace(digest, c.contributions)
			c.contributions = c.contributions[:0]
		}
		return c.counted(ctx)
	})
	c.extend(last, c.contributions)
	return err
}

var errFound = errors.New("found")

// anyReasons reads the reasons alone, which costs little while they are null.
func anyReasons(ctx context.Context, t *table, commit commitlog.Commit) (bool, error) {
	if commit.Valid(t.Name) {
		return false, nil
	}
	err := commit.Added(ctx, t.Name, t.Fields[t.Reasons.Field:][:1], func(list []byte) error {
		if row.IsNull(list) {
			return nil
		}
		return errFound
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

// counted notes a row. If memory is short, it stores the index's changes so that they can go to disk.
func (c *rowCounter) counted(ctx context.Context) error {
	if c.rows++; c.rows%memoryRows != 0 || !c.index.Crowded() {
		return c.err
	}
	if err := c.save(ctx); err != nil {
		return err
	}
	return c.index.Shrink()
}

func (c *rowCounter) save(ctx context.Context) error {
	if c.err == nil {
		c.Log, c.err = c.index.Save(ctx, c.files, c.Log, wanted)
	}
	return c.err
}
