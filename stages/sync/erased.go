package sync

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	gosync "sync"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/sinks/erasure"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/stages/sync/internal/source"
)

// Above lists the taps whose records are the parents of a tap's, the topmost first.
func Above(p *plugin.Plugin, name string) (names []string) {
	for tap := p.Tap(name); tap != nil && tap.Parent != ""; tap = p.Tap(tap.Parent) {
		names = append(names, tap.Parent)
	}
	slices.Reverse(names)
	return names
}

// erasedParents gives the source.Job.Erased of a tap. That is nil if no key has been erased above it.
func erasedParents(ctx context.Context, lake *iceberg.Lake, tap control.Tap, p *plugin.Plugin) (func(int, string) bool, error) {
	above := Above(p, tap.Name)
	if lake == nil || above == nil {
		return nil, nil
	}
	taps, err := lake.DB.Taps.List(ctx, tap.Workspace)
	lists := map[int]*erasure.List{}
	for _, t := range taps {
		if depth := slices.Index(above, t.Name); err == nil && depth >= 0 && t.Connection == tap.Connection && t.ErasuresAt > 0 {
			lists[depth], err = erasure.ReadList(ctx, lake, t)
		}
	}
	if err != nil || len(lists) == 0 {
		return nil, err
	}
	var mu gosync.Mutex
	return func(depth int, key string) bool {
		mu.Lock()
		defer mu.Unlock()
		return lists[depth].HasTyped(key)
	}, nil
}

// VeilErased takes the keys of erased parents out of the stored mark of a tap. Each sync of it does so too.
func VeilErased(ctx context.Context, lake *iceberg.Lake, tap control.Tap, p *plugin.Plugin) error {
	erased, err := erasedParents(ctx, lake, tap, p)
	if erased == nil {
		return err
	}
	for {
		stored, err := lake.DB.Syncs.Mark(ctx, tap.ID)
		if stored == nil {
			return err
		}
		var mark source.Mark
		if err := json.Unmarshal(stored, &mark); err != nil || mark.Format > source.MarkFormat || !mark.Veil(erased) {
			return err
		}
		veiled, err := json.Marshal(mark)
		if err == nil {
			err = lake.DB.Update(ctx, func(tx control.Store) error { return tx.Syncs.ReplaceMark(ctx, tap.ID, stored, veiled) })
		}
		if !errors.Is(err, control.ErrConflict) {
			return err
		}
	}
}
