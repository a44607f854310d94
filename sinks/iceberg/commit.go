package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"runtime"

	"github.com/taplake/taplake/pipeline/control"
)

// Commit is what a session's owner commits together with its rows.
type Commit struct {
	// State is stored as JSON, for Session.State to give to the writer's next holder.
	State any
	// StateFiles lists every file from PutState that is still needed.
	StateFiles []string
	// Summary is copied into each new snapshot's summary, for audit.
	Summary map[string]string
	// Also runs inside the commit's transaction. It may run more than once.
	Also func(tx control.Store, changes []Change) error
}

// Commit publishes the rows added and deleted in all the session's tables, c, and any finished
// compaction: all of it or none.
//
// Everything is first written to files that nothing refers to. Then one database transaction checks
// the writer's epoch, moves each table's pointer from the metadata that the new one was built on, and
// runs c.Also. So no reader sees half a commit, a writer that was fenced off commits nothing, and a
// crash leaves only unreachable files.
//
// The writers of a table share its pointer but no file or manifest. When another moves the pointer
// first, only the manifest list and the metadata are written again. A lock would save that work, but
// would be held across uploads, where a paused worker would stall every other.
//
// A transaction whose reply is lost may have committed. The writer's count of commits tells which,
// and the transaction itself checks that count, so it can never be applied twice.
func (s *Session) Commit(ctx context.Context, c Commit) error {
	defer context.AfterFunc(ctx, s.stop)()
	drafts, changes, err := s.draftAll(ctx)
	if err != nil {
		return err
	}
	next, stored, err := s.advanced(c)
	if err != nil {
		return err
	}
	inDoubt := false
	err = s.lake.persist(ctx, func() error {
		if inDoubt {
			if landed, err := s.landed(ctx, next); landed || err != nil {
				return err
			}
			inDoubt = false
		}
		if err := s.stageAll(ctx, drafts, c.Summary); err != nil {
			return err
		}
		next.FileFloor = s.fileFloor()
		err := s.lake.DB.Update(ctx, func(tx control.Store) error { return publish(ctx, tx, next, drafts, c, changes) })
		inDoubt = err != nil && !errors.Is(err, control.ErrConflict)
		return err
	})
	if err != nil {
		return err
	}
	s.writer, s.stored = next, stored
	for _, d := range drafts {
		d.committed()
	}
	return nil
}

// drafting bounds the commits of a process that are writing files. Each needs megabytes for a moment,
// and hundreds of taps may be due at once.
var drafting = make(chan struct{}, 4*runtime.GOMAXPROCS(0))

func (s *Session) draftAll(ctx context.Context) (drafts []*draft, changes []Change, err error) {
	select {
	case drafting <- struct{}{}:
		defer func() { <-drafting }()
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	for _, t := range s.tables {
		if err := t.flush(); err != nil {
			return nil, nil, err
		}
		if change := t.change(); len(change.Added)+len(change.Removed) > 0 {
			changes = append(changes, change)
		}
	}
	s.count()
	if err := s.adoptCompaction(); err != nil {
		return nil, nil, err
	}
	for _, t := range s.tables {
		d, err := t.draft(ctx)
		if err != nil {
			return nil, nil, err
		}
		if d != nil {
			drafts = append(drafts, d)
		}
	}
	// The large files go first, so that little time passes between reading a pointer and moving it.
	return drafts, changes, s.uploads.wait()
}

// advanced is the writer as it will be after c.
func (s *Session) advanced(c Commit) (next control.Writer, stored storedState, err error) {
	stored = storedState{Format: stateFormat, Files: c.StateFiles}
	if stored.Owner, err = json.Marshal(c.State); err != nil {
		return next, stored, err
	}
	next = s.writer
	next.Commits++
	next.State, err = json.Marshal(stored)
	return next, stored, err
}

func (s *Session) stageAll(ctx context.Context, drafts []*draft, summary map[string]string) error {
	for _, d := range drafts {
		if err := d.stage(ctx, summary); err != nil {
			return err
		}
	}
	if err := s.uploads.wait(); err != nil {
		return giveUp{err} // each upload has had the lake's patience already
	}
	return nil
}

func (s *Session) fileFloor() int64 {
	if s.compaction != nil {
		return s.compaction.firstFile
	}
	return s.nextFile
}

func publish(ctx context.Context, tx control.Store, next control.Writer, drafts []*draft, c Commit, changes []Change) error {
	if err := tx.AdvanceWriter(ctx, next); err != nil {
		return err
	}
	if c.Also != nil {
		if err := c.Also(tx, changes); err != nil {
			return err
		}
	}
	for _, d := range drafts {
		if err := tx.MovePointer(ctx, d.table.name, d.table.head.location, d.next.location); err != nil {
			return err
		}
	}
	return nil
}

// landed finds out whether a transaction that reported an error committed all the same.
func (s *Session) landed(ctx context.Context, next control.Writer) (bool, error) {
	found, err := s.lake.DB.Writer(ctx, next.ID)
	if err != nil {
		return false, err
	}
	if found.Epoch != next.Epoch {
		return false, control.ErrFenced
	}
	return found.Commits == next.Commits, nil
}
