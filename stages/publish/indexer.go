package publish

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/sinks/search"
	"github.com/taplake/taplake/stages/derive/scope"
	"github.com/taplake/taplake/stages/publish/embeds"
)

// keepOpen is how long an index stays open after its last change.
const keepOpen = time.Minute

// indexer keeps the search indexes of the taps in one lane of a workspace.
type indexer struct {
	unit
	dir  string
	lane int
	open map[string]*tapIndex // by tap ID
}

func newIndexer(u unit, dir string, lane int) *indexer {
	return &indexer{u, dir, lane, map[string]*tapIndex{}}
}

// run follows the catalog, which says what index each tap needs, so it wakes no more often than that commits.
func (x *indexer) run(ctx context.Context) error {
	notices, cancel := x.env.Notices.Subscribe("", worker.Published)
	defer cancel()
	defer func() { x.closeOlder(time.Now()) }()
	for poll := time.Tick(x.env.Poll); ctx.Err() == nil; {
		worked, err := x.step(ctx)
		if err != nil {
			return err
		}
		if x.closeOlder(time.Now().Add(-keepOpen)); !worked {
			x.wait(ctx, notices, poll, nil)
		}
	}
	return nil
}

// step makes one commit to each index that is behind. One that fails does not keep the others from theirs.
func (x *indexer) step(ctx context.Context) (worked bool, failures error) {
	ids, err := x.env.DB.TapsToIndex(ctx, x.workspace)
	for _, id := range ids {
		if xxh3.HashString(id)%lanes != uint64(x.lane) {
			continue
		}
		committed, err := x.update(ctx, id)
		if worked = worked || committed; err != nil {
			x.close(id)
			x.blame(ctx, id, err)
			failures = errors.Join(failures, err)
		}
	}
	return worked, errors.Join(err, failures)
}

func (x *indexer) update(ctx context.Context, tapID string) (committed bool, err error) {
	tap, spec, err := x.specOf(ctx, tapID)
	if tap == nil || err != nil {
		return false, err
	}
	index := x.open[tapID]
	if index == nil {
		index = &tapIndex{unit: x.unit, tapID: tapID, shelf: search.Shelf{Dir: filepath.Join(x.dir, tapID), Objects: x.lake.Objects}}
		if index.session, err = x.lake.Open(ctx, x.workspace, "search."+tapID); err != nil {
			return false, err
		}
		x.open[tapID] = index
	}
	if committed, err = index.update(ctx, spec); err != nil {
		return false, fmt.Errorf("index %s: %w", tap.Label(), err)
	}
	if index.usedAt = time.Now(); committed {
		x.announce(ctx)
	}
	return committed, nil
}

// specOf gives no tap for one that has gone, and no spec for one that needs no index.
func (x *indexer) specOf(ctx context.Context, tapID string) (*scope.Tap, *embeds.Spec, error) {
	known, _ := x.env.Taps.Get(tapID)
	var only []string
	if known.Connection != "" {
		only = []string{known.Connection}
	}
	now, err := scope.Read(ctx, x.env, x.workspace, only...)
	if err != nil {
		return nil, nil, err
	}
	for _, c := range now.Connections {
		for _, t := range c.Taps {
			if t.ID == tapID {
				return t, embeds.For(c, t), nil
			}
		}
	}
	return nil, nil, nil
}

func (x *indexer) closeOlder(than time.Time) {
	for id, index := range x.open {
		if !index.usedAt.After(than) {
			x.close(id)
		}
	}
}

func (x *indexer) close(tapID string) {
	if index := x.open[tapID]; index != nil {
		index.closeWriter()
		index.session.Close()
		delete(x.open, tapID)
	}
}
