// Package finder answers row searches from the indexes that publish keeps. It only reads, in any process.
package finder

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"sync"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/search"
)

// Finder keeps the indexes that it has searched open. Keep one for the process; it is safe for concurrent use.
type Finder struct {
	Env     *worker.Env
	Objects objects.Store
	// Dir is where the indexes' files are cached. A publish worker of the same process may share it.
	Dir string

	slots sync.Map // *slot by tap ID
}

// slot is the open version of a tap's index.
type slot struct {
	workspace string

	mu     sync.Mutex
	files  string
	reader *search.Reader
}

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
			return nil, f.Env.DB.Update(ctx, func(tx control.Store) error { return tx.LoseSearchIndex(ctx, stored) })
		}
		if err != nil {
			return nil, err
		}
		s.close()
		s.reader, s.files = reader, stored.Files
	}
	s.reader.Hold()
	return s.reader, nil
}

func (f *Finder) open(ctx context.Context, stored control.SearchIndex) (*search.Reader, error) {
	var files []search.File
	if err := json.Unmarshal([]byte(stored.Files), &files); err != nil {
		return nil, err
	}
	// A download goes on when its caller gives up, or a large one might never end.
	return f.shelf(stored.TapID).Read(context.WithoutCancel(ctx), files)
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
		if s.reader != nil {
			s.close()
			f.shelf(tapID.(string)).Empty()
		}
		s.mu.Unlock()
	}
}

func (f *Finder) shelf(tapID string) search.Shelf {
	return search.Shelf{Dir: filepath.Join(f.Dir, tapID), Objects: f.Objects}
}
