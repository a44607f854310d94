package derive

import (
	"context"
	"fmt"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/iceberg/feed"
	"github.com/taplake/taplake/stages/derive/directory"
	"github.com/taplake/taplake/stages/derive/facts"
	"github.com/taplake/taplake/stages/derive/resources"
	"github.com/taplake/taplake/stages/derive/scope"
	"github.com/taplake/taplake/stages/derive/tables"
)

// half derives either the directory or the resources. The two share no state and no table, so they run
// at once. A tap that has facts for both is read by both.
type half struct {
	out   *tables.Writer
	reads func(*scope.Tap) bool
	put   func(t *scope.Tap, r *facts.Row, gone bool)
	flush func()
}

func directoryHalf(d *directory.Directory, out *tables.Writer) *half {
	return &half{out, (*scope.Tap).FeedsDirectory, func(t *scope.Tap, r *facts.Row, _ bool) { d.Put(t, r) }, d.Flush}
}

func resourcesHalf(w *scope.Workspace) *half {
	out, sets := &tables.Writer{}, map[string]*resources.Set{}
	for _, c := range w.Connections {
		sets[c.Name] = resources.New(c, out)
	}
	put := func(t *scope.Tap, r *facts.Row, gone bool) { sets[t.Connection].Put(t, r, gone) }
	return &half{out, (*scope.Tap).FeedsResources, put, func() {
		for _, set := range sets {
			set.Flush()
		}
	}}
}

// update is what a round takes of one tap.
type update struct {
	*feed.Update
	tap *scope.Tap // with its present plan
	// known is the tap as the deriver first saw it. The directory tells taps apart by this pointer.
	known *scope.Tap
}

// job derives some updates, and notes in read how many rows it took of each.
func (h *half) job(updates []update, read []int) job {
	return func(ctx context.Context, sink tables.Sink) (err error) {
		h.out.Sink = sink
		for i, u := range updates {
			if !h.reads(u.known) {
				continue
			}
			if read[i], err = h.take(ctx, u); err != nil {
				return fmt.Errorf("read %s: %w", u.tap.Label(), err)
			}
		}
		h.flush()
		return nil
	}
}

func (h *half) take(ctx context.Context, u update) (rows int, err error) {
	reader := facts.NewReader(u.tap.Plan)
	put := func(r *facts.Row, gone bool) error {
		rows++
		h.put(u.known, r, gone)
		return nil
	}
	for _, commit := range u.Commits {
		err := commit.Removed(ctx, reader.Main.Table, reader.Main.Fields, func(data []byte) error { return put(reader.Gone(data), true) })
		if err != nil {
			return 0, err
		}
		j := feed.Join{Commit: commit, Main: reader.Main, Children: reader.Children, Budget: limits.DeriveJoinBytes}
		err = j.Run(ctx, func(data []byte, children []feed.Child) error { return put(reader.Read(data, children), false) })
		if err != nil {
			return 0, err
		}
	}
	return rows, nil
}
