package access

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/iceberg"
)

// sizeLife is how long a count of rows stands for a table that has changed. Trino asks for its rules every few seconds,
// and a count decides only how fast they are.
const sizeLife = time.Minute

// Sizes remembers about how many rows each tap has. Keep one for the process; it is safe for concurrent use.
type Sizes struct {
	known sync.Map // a size for each tap's ID
}

type size struct {
	rows     int64
	metadata string
	at       time.Time
}

// Small lists the taps that open row by row and are within limits.BroadcastRows. One that cannot be counted is left out.
func (s *Sizes) Small(ctx context.Context, lake *iceberg.Lake, w *scope.Workspace, now time.Time) []*scope.Tap {
	const atOnce = 16
	var group errgroup.Group
	group.SetLimit(atOnce)
	resources := slices.DeleteFunc(slices.Clone(w.Taps()), func(t *scope.Tap) bool { return !t.Resource() })
	counts := make([]int64, len(resources))
	for i, t := range resources {
		group.Go(func() error {
			table := t.Table(t.Plan.Main().Name)
			counts[i] = s.count(ctx, lake, t.ID, control.Pointer{TableName: table, Metadata: w.Metadata[table]}, now)
			return nil
		})
	}
	_ = group.Wait() // none fails
	var small []*scope.Tap
	for _, t := range resources {
		var rows int64
		for _, need := range t.Needs {
			if need == t || need.Parent && need.Resource() {
				rows += counts[slices.Index(resources, need)]
			}
		}
		if t.Plan.Access.Anchored && rows <= limits.BroadcastRows {
			small = append(small, t)
		}
	}
	return small
}

func (s *Sizes) count(ctx context.Context, lake *iceberg.Lake, tapID string, version control.Pointer, now time.Time) int64 {
	if stored, ok := s.known.Load(tapID); ok {
		if known := stored.(size); known.metadata == version.Metadata || now.Sub(known.at) < sizeLife {
			return known.rows
		}
	}
	rows, err := lake.LiveRows(ctx, version)
	if err != nil {
		return limits.BroadcastRows + 1
	}
	s.known.Store(tapID, size{rows, version.Metadata, now})
	return rows
}
