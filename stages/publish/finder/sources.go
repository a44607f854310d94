package finder

import (
	"context"
	"time"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/sinks/search"
	"github.com/taplake/taplake/stages/derive/scope"
	"github.com/taplake/taplake/stages/publish/embeds"
)

// lookEvery is how often a search that waits for an index looks with no notice.
const lookEvery = 500 * time.Millisecond

// source is a tap's index, as one search holds it.
type source struct {
	tap     *scope.Tap
	spec    *embeds.Spec
	index   *search.Reader // nil while it is being built
	ranking *search.Ranking
}

func (s *source) table() string { return s.tap.Connection + "." + s.tap.Plan.Main().Name }

type sources []*source

func (all sources) close() {
	for _, s := range all {
		if s.index != nil {
			s.index.Close()
		}
	}
}

// find gives nil if the tap has no index now.
func (all sources) find(connection, tap string) *source {
	for _, s := range all {
		if s.tap.Connection == connection && s.tap.Name == tap && s.index != nil {
			return s
		}
	}
	return nil
}

func (all sources) pending() (tables []string) {
	for _, s := range all {
		if s.index == nil {
			tables = append(tables, s.table())
		}
	}
	return tables
}

// await holds the indexes of a request, and gives those that are being built a little time.
func (f *Finder) await(ctx context.Context, r Request) (sources, error) {
	notices, cancel := f.Env.Notices.Subscribe("", worker.Published)
	defer cancel()
	var now *scope.Workspace
	if r.Reader != nil {
		now = r.Reader.Workspace() // it was read for this request
	}
	for giveUp := time.Now().Add(limits.SearchWait); ; now = nil {
		all, err := f.sources(ctx, r, now)
		if err == nil && (len(all.pending()) == 0 || time.Now().After(giveUp)) {
			return all, nil
		}
		if all.close(); err != nil {
			return nil, err
		}
		select {
		case <-notices:
		case <-time.After(lookEvery):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// sources leaves closed any index that was not built for its tap's present plan and generation. So an
// excluded field is out of reach as soon as its plan serves. It reads the workspace if now is nil.
func (f *Finder) sources(ctx context.Context, r Request, now *scope.Workspace) (all sources, err error) {
	if now == nil {
		if now, err = scope.Read(ctx, f.Env, r.Workspace); err != nil {
			return nil, err
		}
	}
	stored, err := f.Env.DB.SearchIndexes(ctx, r.Workspace)
	if err != nil {
		return nil, err
	}
	f.forget(r.Workspace, stored)
	for _, c := range now.Connections {
		if r.Connection != "" && c.Name != r.Connection {
			continue
		}
		for _, t := range c.Taps {
			s := &source{tap: t, spec: embeds.For(c, t)}
			if s.spec == nil {
				continue
			}
			if all = append(all, s); stored[t.ID].Stamp != s.spec.Stamp {
				continue
			}
			if s.index, err = f.hold(ctx, r.Workspace, stored[t.ID]); err != nil {
				return all, err
			}
		}
	}
	return all, nil
}
