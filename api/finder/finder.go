// Package finder answers row searches from the indexes that publish keeps. It only reads, in any process.
package finder

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/search"
	"github.com/taplake/taplake/sinks/search/embedding"
	"github.com/taplake/taplake/stages/publish/embeds"
)

// Finder keeps the indexes that it has searched open. Keep one for the process; it is safe for concurrent use.
type Finder struct {
	Env     *worker.Env
	Objects objects.Store
	// Dir is where the indexes' files are cached. A publish worker of the same process may share it.
	Dir string
	// Embeddings is nil unless questions are also ranked by meaning.
	Embeddings *embedding.Client

	slots       sync.Map // *slot by tap ID
	vectorFiles sync.Map // by tap ID, the list of vectors that its cache was last cut down to
}

// slot is the open version of a tap's index.
type slot struct {
	workspace string

	mu     sync.Mutex
	files  string
	reader *search.Reader
	idle   *time.Timer
}

// keepOpen is how long an index stays open after a search. Its files stay on disk until then, even if they were deleted
// for an erasure.
const keepOpen = 10 * time.Minute

// hold opens a version of an index, for its caller to close. It gives nil for one that is lost, and has
// publish build that again.
func (f *Finder) hold(ctx context.Context, workspace string, stored control.SearchIndex) (*search.Reader, error) {
	known, _ := f.slots.LoadOrStore(stored.TapID, &slot{workspace: workspace})
	s := known.(*slot)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reader == nil || s.files != stored.Files {
		reader, err := f.open(ctx, stored)
		if errors.Is(err, search.ErrLost) {
			f.Env.Log.Warn("a search index will be built again", zap.String("tap", stored.TapID), zap.Error(err))
			defer f.Env.Notices.Send(ctx, worker.Notice{Kind: worker.Published, Workspace: workspace})
			return nil, f.Env.DB.Update(ctx, func(tx control.Store) error { return tx.SearchIndexes.Lose(ctx, stored) })
		}
		if err != nil {
			return nil, err
		}
		reader.Succeed(s.reader)
		s.close()
		s.reader, s.files = reader, stored.Files
	}
	if s.idle == nil {
		s.idle = time.AfterFunc(keepOpen, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.close()
		})
	}
	s.idle.Reset(keepOpen)
	s.reader.Hold()
	return s.reader, nil
}

func (f *Finder) open(ctx context.Context, stored control.SearchIndex) (*search.Reader, error) {
	var files []search.File
	if err := json.Unmarshal([]byte(stored.Files), &files); err != nil {
		return nil, err
	}
	// A download goes on when its caller gives up, or a large one might never end.
	return f.local(stored.TapID).Read(context.WithoutCancel(ctx), files)
}

func (s *slot) close() {
	if s.reader != nil {
		s.reader.Close()
		s.reader = nil
	}
}

// forget closes the indexes that a workspace no longer has.
func (f *Finder) forget(workspace string, current map[string]control.SearchIndex) {
	for tapID, known := range f.slots.Range {
		s := known.(*slot)
		if _, kept := current[tapID.(string)]; kept || s.workspace != workspace {
			continue
		}
		s.mu.Lock()
		if s.files != "" {
			s.close()
			s.files = ""
			f.local(tapID.(string)).Empty()
			f.local(tapID.(string)).Vectors().Empty()
			f.vectorFiles.Delete(tapID)
		}
		s.mu.Unlock()
	}
}

func (f *Finder) local(tapID string) search.LocalCache {
	return search.LocalCache{Dir: filepath.Join(f.Dir, tapID), Objects: f.Objects}
}

// lookEvery is how often a search that waits for an index looks with no notice.
const lookEvery = 500 * time.Millisecond

// source is a tap's index, as one search holds it.
type source struct {
	tap   *scope.Tap
	spec  *embeds.Spec
	index *search.Reader // nil while it is being built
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
	for giveUp := time.Now().Add(limits.SearchWait); ctx.Err() == nil; now = nil {
		all, err := f.sources(ctx, r, now)
		if err == nil && (len(all.pending()) == 0 || time.Now().After(giveUp)) {
			return all, nil
		}
		if all.close(); err != nil {
			return nil, err
		}
		worker.Await(ctx, notices, nil, time.After(lookEvery), nil)
	}
	return nil, ctx.Err()
}

// sources leaves closed any index that was not built for its tap's present plan and generation. So an
// excluded field is out of reach as soon as its plan serves. It reads the workspace if now is nil.
func (f *Finder) sources(ctx context.Context, r Request, now *scope.Workspace) (all sources, err error) {
	if now == nil {
		if now, err = scope.Read(ctx, f.Env.DB, f.Env.Taps, r.Workspace); err != nil {
			return nil, err
		}
	}
	stored, err := f.Env.DB.SearchIndexes.List(ctx, r.Workspace)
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
