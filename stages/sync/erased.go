package sync

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	gosync "sync"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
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

// erasedKeys is the erased keys that a tap's mark could hold. Its zero value has none.
type erasedKeys struct {
	parents func(depth int, key string) bool
	own     *erasure.List
	plan    *tableplan.Tap
}

func readErased(ctx context.Context, lake *iceberg.Lake, tap control.Tap, p *plugin.Plugin) (e erasedKeys, err error) {
	if e.parents, err = erasedParents(ctx, lake, tap, p); err != nil || lake == nil {
		return e, err
	}
	own, err := erasure.ReadList(ctx, lake, tap)
	if err != nil || own.Empty() {
		return e, err
	}
	if e.plan, err = lake.DB.Plans.Get(ctx, tap.ID, tap.PlanVersion); err == nil {
		e.own = own
	}
	return e, err
}

// veil takes them out of a mark, and reports whether it had any.
func (e erasedKeys) veil(mark *source.Mark) bool {
	changed := mark.Veil(e.parents)
	return e.own != nil && mark.Forget(e.plan, e.own.HasTyped) || changed
}

// VeilErased takes the erased keys of a tap, and of its parents, out of its stored mark. Each sync of it does so too.
func VeilErased(ctx context.Context, lake *iceberg.Lake, tap control.Tap, p *plugin.Plugin) error {
	for lake != nil {
		stored, err := lake.DB.Syncs.Mark(ctx, tap.ID)
		if stored == nil {
			return err
		}
		erased, err := readErased(ctx, lake, tap, p)
		if err != nil || erased.parents == nil && erased.own == nil {
			return err
		}
		var mark source.Mark
		if err := json.Unmarshal(stored, &mark); err != nil || mark.Format > source.MarkFormat || !erased.veil(&mark) {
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
	return nil
}
