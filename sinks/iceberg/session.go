package iceberg

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/parquet"
)

// Session is one worker's hold on a control.Writer: it adds rows to some tables, deletes rows that
// the same writer added, and commits all that at once. Only one goroutine may use it. After any
// error, close it and open another, which starts again from the last commit.
type Session struct {
	lake      *Lake
	writer    control.Writer
	workspace string
	tables    []*Table
	nextFile  int64
	uploads   *uploads
	counted   int64 // this session's part of buffered

	compaction   *compaction
	hurriedUntil atomic.Pointer[time.Time]
	stop         context.CancelFunc
	background   context.Context
}

// buffered is the bytes of unwritten files in all the sessions of the process.
var buffered atomic.Int64

// stateFormat is the version of storedState.
const stateFormat = 1

// storedState is what a session keeps in control.Writer.State.
type storedState struct {
	Format int             `json:"format"`
	Files  []string        `json:"files,omitempty"`
	Owner  json.RawMessage `json:"owner,omitempty"`
	// Doomed has, by the name of a data file, a Roaring bitmap of the rows to purge, or nothing for all that are deleted.
	Doomed map[string][]byte `json:"doomed,omitempty"`
}

func decodeState(w control.Writer) (state storedState, err error) {
	if len(w.State) == 0 {
		return state, nil
	}
	if err := json.Unmarshal(w.State, &state); err != nil {
		return state, fmt.Errorf("state of writer %s: %w", w.ID, err)
	}
	if state.Format > stateFormat {
		return state, fmt.Errorf("writer %s has state of format %d, which is newer than this taplake: upgrade it", w.ID, state.Format)
	}
	return state, nil
}

// StateFiles lists the files under state/ that a writer's last commit needs.
func StateFiles(w control.Writer) ([]string, error) {
	state, err := decodeState(w)
	return state.Files, err
}

// Open takes a writer, which fences off whoever held it.
func (l *Lake) Open(ctx context.Context, workspace, writerID string) (*Session, error) {
	s := &Session{lake: l, workspace: workspace, nextFile: 1}
	err := l.DB.Update(ctx, func(tx control.Store) (err error) {
		s.writer, err = tx.Writers.Take(ctx, writerID)
		return err
	})
	if err != nil {
		return nil, err
	}
	if _, err = decodeState(s.writer); err != nil {
		return nil, err
	}
	s.background, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.uploads = newUploads(s.background, l)
	return s, nil
}

// Close drops whatever is not committed.
func (s *Session) Close() {
	s.stop()
	_ = s.uploads.wait() // they were cancelled, and their files are not wanted
	if s.compaction != nil {
		<-s.compaction.done
	}
	buffered.Add(-s.counted)
	s.counted = 0
}

// Update runs a transaction that commits nothing, unless the session has been fenced off. It may take effect more than once.
func (s *Session) Update(ctx context.Context, change func(control.Store) error) error {
	return s.lake.retry(ctx, func() error {
		return s.lake.DB.Update(ctx, func(tx control.Store) error {
			if err := tx.Writers.Confirm(ctx, s.writer); err != nil {
				return err
			}
			return change(tx)
		})
	})
}

// State decodes into target the Commit.State of the writer's last commit, if there was one.
func (s *Session) State(target any) error { return OwnerState(s.writer, target) }

// OwnerState is Session.State for a writer that someone else holds.
func OwnerState(w control.Writer, target any) error {
	state, err := decodeState(w)
	if err != nil || len(state.Owner) == 0 {
		return err
	}
	return json.Unmarshal(state.Owner, target)
}

// PutState stores a file of the owner's own. It stays for as long as each Commit.StateFiles lists it.
func (s *Session) PutState(ctx context.Context, suffix string, parts ...[]byte) (location string, err error) {
	location = s.lake.locate("state", pathSafe(s.workspace), s.writer.ID, s.newName(suffix))
	return location, s.lake.put(ctx, location, parts...)
}

// GetState reads a file that PutState stored.
func (s *Session) GetState(ctx context.Context, location string) ([]byte, error) {
	return s.lake.Objects.Get(ctx, location)
}

func (s *Session) newName(suffix string) string {
	s.nextFile++
	return FileName{Writer: s.writer.ID, Epoch: s.writer.Epoch, Number: s.nextFile - 1, Suffix: suffix}.String()
}

func (s *Session) owns(location string) bool {
	name, ok := ParseFileName(location)
	return ok && name.Writer == s.writer.ID
}

// Roll starts to upload the files that are full, and the largest one if the session or the process holds too much.
// Call it after every few megabytes of rows.
func (s *Session) Roll() error {
	const worthClosing = 2 << 20
	var largest *Table
	for _, t := range s.tables {
		if err := t.Roll(); err != nil {
			return err
		}
		if largest == nil || t.buffered() > largest.buffered() {
			largest = t
		}
	}
	if err := s.shareRoom(); err != nil {
		return err
	}
	if s.count() > limits.WriteBufferBytes && largest != nil && largest.buffered() > worthClosing {
		if err := largest.flush(); err != nil {
			return err
		}
		s.count()
	}
	return nil
}

// shareRoom closes the largest open file if all together are as large as a full one. Tables that grow side by
// side would otherwise each come to hold a full one at once. Buckets and days already make files small, so they are left out.
func (s *Session) shareRoom() error {
	var held int64
	var largest *Table
	for _, t := range s.tables {
		if t.open == nil {
			continue
		}
		if held += t.open.Size(); largest == nil || t.open.Size() > largest.open.Size() {
			largest = t
		}
	}
	if held < limits.FileBytes {
		return nil
	}
	return largest.flush()
}

// count brings the session's part of buffered up to date, and returns the total.
func (s *Session) count() int64 {
	var held int64
	for _, t := range s.tables {
		held += t.buffered()
	}
	total := buffered.Add(held - s.counted)
	s.counted = held
	return total
}

// Crowded reports that so many files wait for a commit that it should come now.
func (s *Session) Crowded() bool {
	const files = 2000
	n := 0
	for _, t := range s.tables {
		n += len(t.added)
	}
	return n >= files
}

// A session uploads so many files at once, and so many bytes: two full files, with room for their footers.
const (
	uploadsAtOnce = 8
	uploadBytes   = 2*limits.FileBytes + limits.FileBytes/4
)

// uploads stores a session's files while it goes on with its rows.
type uploads struct {
	ctx     context.Context
	lake    *Lake
	room    *semaphore.Weighted
	running sync.WaitGroup

	mu  sync.Mutex
	err error
}

func newUploads(ctx context.Context, lake *Lake) *uploads {
	return &uploads{ctx: ctx, lake: lake, room: semaphore.NewWeighted(uploadBytes)}
}

// start waits for room, and then stores a Parquet file in the background. It reports any earlier failure.
func (u *uploads) start(location string, written *parquet.File) error {
	return u.run(written.Size, func() error {
		defer written.Release()
		return u.lake.put(u.ctx, location, written.Parts...)
	})
}

// startBytes is start for any other file.
func (u *uploads) startBytes(location string, data []byte) error {
	return u.run(int64(len(data)), func() error { return u.lake.put(u.ctx, location, data) })
}

func (u *uploads) run(size int64, put func() error) error {
	weight := min(max(size, uploadBytes/uploadsAtOnce), uploadBytes)
	if err := u.room.Acquire(u.ctx, weight); err != nil {
		return err
	}
	u.running.Go(func() {
		defer u.room.Release(weight)
		if err := put(); err != nil {
			u.mu.Lock()
			defer u.mu.Unlock()
			u.err = err
		}
	})
	return u.failure()
}

func (u *uploads) wait() error {
	u.running.Wait()
	return u.failure()
}

func (u *uploads) failure() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.err
}
