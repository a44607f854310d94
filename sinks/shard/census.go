package shard

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
)

// Census is how many rows a shard has, by what it committed beside its tables.
type Census struct {
	// Counted is the shard's own count of its rows in the main table.
	Counted int64
	// Indexed has the rows that the key index knows of, by the slot of their table. It knows of none on an event tap.
	Indexed map[string]int64
	// Withheld is the rows in the withheld table that the key index knows of.
	Withheld int64
}

// TakeCensus reads a shard's key index as of a commit, and leaves the shard to whoever holds it. The pool must be one
// in which no shard runs.
func TakeCensus(ctx context.Context, w control.Writer, files keyindex.Files, pool *keyindex.Pool) (c Census, err error) {
	var st state
	if err := iceberg.OwnerState(w, &st); err != nil {
		return c, err
	}
	if st.Format > stateFormat {
		return c, fmt.Errorf("the shard's state has format %d, which is newer than this taplake: upgrade it", st.Format)
	}
	index, _ := pool.Open(w.ID, "")
	defer func() { err = errors.Join(err, index.Close()) }()
	if err := index.Restore(ctx, files, st.Keys); err != nil {
		return c, err
	}
	bySlot := make([]int64, len(st.Tables))
	err = (&keys{storedKeys: &st.storedKeys, index: index}).each(math.MaxInt64, func(e *entry) {
		c.Withheld += int64(len(e.Marks))
		for _, span := range e.Spans {
			bySlot[span.Slot] += int64(span.Count)
		}
	})
	c.Counted, c.Indexed = st.Progress.Rows, map[string]int64{}
	for slot, name := range st.Tables {
		c.Indexed[name] = bySlot[slot]
	}
	return c, err
}
