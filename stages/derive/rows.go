package derive

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/commitlog"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
	"github.com/taplake/taplake/stages/derive/internal/directory"
	"github.com/taplake/taplake/stages/derive/internal/resources"
)

// errStartOver says that what a deriver holds no longer fits the taps.
var errStartOver = errors.New("the workspace must be derived again")

// rowDeriver derives the tables that follow from rows, for one workspace under one set of premises.
//
// It keeps no state but those tables. Its first round reads every followed tap whole and writes only what
// differs from them; later rounds read commits. So a restart, a new annotation, a rebuild and a tap that has
// gone stale are all one case, and whatever went wrong before is mended by it.
type rowDeriver struct {
	lake      *iceberg.Lake
	workspace *scope.Workspace
	premises  map[string]premise // by tap ID
	closed    map[string]*keySet // by tap ID
	writer    *tables.DiffWriter
	directory *tableDeriver
	resources *tableDeriver
	started   bool // the first round is done
}

// premise is what holds for all the rows of a followed tap.
type premise struct {
	stamp   string
	closure control.Closure
}

func (s *standings) premises() map[string]premise {
	all := map[string]premise{}
	for _, t := range s.Followed() {
		all[t.ID] = premise{t.Stamp, s.next[t].Closed}
	}
	return all
}

// readable parts the followed taps.
func (s *standings) readable() (can, cannot []*scope.Tap) {
	for _, t := range s.Followed() {
		if s.next[t].Closed == control.Unreadable {
			cannot = append(cannot, t)
		} else {
			can = append(can, t)
		}
	}
	return can, cannot
}

func openRowDeriver(ctx context.Context, lake *iceberg.Lake, session *iceberg.Session, s *standings) (*rowDeriver, error) {
	out := &tables.Writer{}
	_, unreadable := s.readable()
	people := directory.New(s.Workspace, unreadable, out, func() int64 { return time.Now().UnixMicro() })
	own := slices.DeleteFunc(slices.Clone(tables.All), func(t *tables.Table) bool { return slices.Contains(tapTables, t) })
	writer, err := tables.OpenDiffWriter(ctx, session, s.Name, own, people.Remember)
	if err != nil {
		return nil, err
	}
	return &rowDeriver{
		lake: lake, workspace: s.Workspace, premises: s.premises(), closed: map[string]*keySet{}, writer: writer,
		directory: directoryDeriver(people, out), resources: resourcesDeriver(s.Workspace),
	}, nil
}

// round derives some taps up to the moment of the standings, and returns how many rows it read of each.
// Since that is one moment for them all, access never rests on a mixture of states that the tables never had.
func (d *rowDeriver) round(ctx context.Context, s *standings, behind []*scope.Tap, withheld withheldReader) (map[*scope.Tap]int, error) {
	if !maps.Equal(s.premises(), d.premises) {
		return nil, errStartOver
	}
	if !d.started {
		behind, _ = s.readable()
	}
	updates := make([]*update, len(behind))
	for i, t := range behind {
		var err error
		if updates[i], err = d.update(ctx, s, t, withheld); err != nil {
			return nil, err
		}
	}
	byDirectory, byResources := make([]int, len(updates)), make([]int, len(updates))
	if err := fanIn(ctx, d.write, d.directory.job(updates, byDirectory), d.resources.job(updates, byResources)); err != nil {
		return nil, err
	}
	if !d.started {
		d.writer.DropUnclaimed()
	}
	read := map[*scope.Tap]int{}
	for i, t := range behind {
		read[t] = max(byDirectory[i], byResources[i])
	}
	return read, nil
}

func (d *rowDeriver) write(t *tables.Table, owner []byte, rows [][]byte) error {
	d.writer.Replace(t, owner, rows)
	return d.writer.Roll()
}

func (d *rowDeriver) update(ctx context.Context, s *standings, t *scope.Tap, withheld withheldReader) (u *update, err error) {
	u = &update{
		tap: t, known: d.workspace.Connection(t.Connection).Tap(t.Name), whole: snapshot(d.lake, s.Workspace, t),
		closed: d.closed[t.ID], changed: &keySet{}, closure: s.next[t].Closed,
		doubtedGrants: s.Connection(t.Connection).GrantsAbsent(t) || slices.ContainsFunc(s.Connection(t.Connection).Taps, func(other *scope.Tap) bool {
			return other.Names(tableplan.AccessResource, t) && s.next[other].Closed != ""
		}),
	}
	if !d.started || s.withheldChanged(t) {
		if u.closed, err = withheld(ctx, t); err != nil {
			return nil, err
		}
		if d.started {
			u.changed = differences(d.closed[t.ID], u.closed)
		}
		d.closed[t.ID] = u.closed
	}
	if !d.started {
		u.commits = []commitlog.Commit{u.whole}
		return u, nil
	}
	if u.commits, err = (commitlog.Follower{Lake: d.lake, Name: Name}).UpTo(ctx, t.Tap); errors.Is(err, commitlog.ErrGap) {
		return nil, errStartOver
	}
	return u, err
}

// store is the part that a round which read some taps has in its transaction.
func (d *rowDeriver) store(ctx context.Context, tx control.Store, w *scope.Workspace, read map[*scope.Tap]int) error {
	for t := range read {
		cursor := control.Cursor{Follower: Name, TapID: t.ID, Generation: t.Generation, Seq: t.CommitSeq, SeenWhole: true}
		if err := tx.CommitLog.SetCursor(ctx, cursor); err != nil {
			return err
		}
	}
	if d.started {
		return nil
	}
	return recordStamps(ctx, tx, w)
}

// recordStamps records which annotations the workspace is derived under, and lets go of the other taps' logs.
func recordStamps(ctx context.Context, tx control.Store, w *scope.Workspace) error {
	cursors, err := tx.CommitLog.WorkspaceCursors(ctx, Name, w.Name)
	if err != nil {
		return err
	}
	for _, t := range w.Followed() {
		delete(cursors, t.ID)
	}
	for tapID := range cursors {
		if err := tx.CommitLog.DropCursor(ctx, Name, tapID); err != nil {
			return err
		}
	}
	return tx.Derived.SetStamps(ctx, w.Name, w.Stamps())
}

// tableDeriver derives either the directory's tables or those of the resources. The two share no state and
// no table, so they run at once. A tap that has facts for both is read by both.
type tableDeriver struct {
	out   *tables.Writer
	reads func(*scope.Tap) bool
	put   func(t *scope.Tap, r *facts.Row, gone bool)
	flush func()
}

func directoryDeriver(d *directory.Directory, out *tables.Writer) *tableDeriver {
	return &tableDeriver{out, (*scope.Tap).FeedsDirectory, func(t *scope.Tap, r *facts.Row, _ bool) { d.Put(t, r) }, d.Flush}
}

func resourcesDeriver(w *scope.Workspace) *tableDeriver {
	out, sets := &tables.Writer{}, map[string]*resources.Set{}
	for _, c := range w.Connections {
		sets[c.Name] = resources.New(c, out)
	}
	put := func(t *scope.Tap, r *facts.Row, gone bool) { sets[t.Connection].Put(t, r, gone) }
	return &tableDeriver{out, (*scope.Tap).FeedsResources, put, func() {
		for _, set := range sets {
			set.Flush()
		}
	}}
}

// job derives some updates, and notes in read how many rows it took of each.
func (d *tableDeriver) job(updates []*update, read []int) job {
	return func(ctx context.Context, sink tables.Sink) error {
		d.out.Sink = sink
		for i, u := range updates {
			if !d.reads(u.known) {
				continue
			}
			err := u.take(ctx, func(r *facts.Row, gone bool) {
				read[i]++
				d.put(u.known, r, gone)
			})
			if err != nil {
				return reading(u.tap, err)
			}
		}
		d.flush()
		return nil
	}
}
