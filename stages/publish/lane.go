package publish

import (
	"context"
	"path/filepath"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/search"
	"github.com/taplake/taplake/stages/publish/embeds"
)

// lanes is how many units share a workspace's search indexes, and how many more their vectors.
const lanes = 4

// lane is a share of a workspace's taps.
type lane struct {
	unit
	dir    string
	number int
}

func (l lane) keeps(tapID string) bool { return xxh3.HashString(tapID)%lanes == uint64(l.number) }

func (l lane) cache(tapID string) search.LocalCache {
	return search.LocalCache{Dir: filepath.Join(l.dir, tapID), Objects: l.lake.Objects}
}

// specOf gives no tap for one that has gone, and no spec for one that needs no index.
func (l lane) specOf(ctx context.Context, tapID string) (*scope.Tap, *embeds.Spec, error) {
	known, _ := l.env.Taps.Get(tapID)
	var only []string
	if known.Connection != "" {
		only = []string{known.Connection}
	}
	now, err := scope.Read(ctx, l.env.DB, l.env.Taps, l.workspace, only...)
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
