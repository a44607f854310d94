package derive

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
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

// rowTables are those that follow from the taps' rows.
var rowTables = slices.DeleteFunc(slices.Clone(tables.All), func(t *tables.Table) bool { return slices.Contains(tapTables, t) })

// rowDeriver derives rowTables, for one workspace under one set of premises.
//
// It goes on from the memory that was committed with the tables, if that was made under the same premises. Otherwise its
// first round reads every followed tap whole and writes only what differs; later rounds read commits. So a new
// annotation, a rebuild, a tap that has gone stale and a memory that is lost are all one case.
type rowDeriver struct {
	lake      *iceberg.Lake
	workspace *scope.Workspace
	premises  json.RawMessage
	closed    map[string]*keySet // by tap ID
	memory    *memory
	writer    *tables.DiffWriter
	directory *tableDeriver
	resources *tableDeriver
	// restrictions is that of the round in hand.
	restrictions *restrictions
	started      bool // it has had all the rows up to the taps' cursors
}

// premises is what holds for all the rows of each followed tap.
func (s *standings) premises() json.RawMessage {
	all := map[string][2]string{}
	for _, t := range s.Followed() {
		all[t.ID] = [2]string{t.Stamp, string(s.next[t].Closed)}
	}
	if ignored := s.IgnoredStamp(); ignored != "" {
		all["ignored"] = [2]string{ignored}
	}
	text, _ := json.Marshal(all) // it has only text
	return text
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

// openRowDeriver fills an empty memory with as much of what is stored as can be trusted, and at most with limit.
func openRowDeriver(ctx context.Context, lake *iceberg.Lake, m *memory, s *standings, was *stored, limit trust) (*rowDeriver, error) {
	trusted := max(limit, trustIn(ctx, lake, was, s))
	d := &rowDeriver{lake: lake, workspace: s.Workspace, premises: s.premises(), closed: map[string]*keySet{}, memory: m, started: trusted == trustAll}
	for _, t := range s.Followed() {
		d.closed[t.ID] = &keySet{}
	}
	_, unreadable := s.readable()
	peopleOut, resourcesOut := &tables.Writer{}, &tables.Writer{}
	people := directory.New(s.Workspace, unreadable, peopleOut, m.maps[saidMap], func() int64 { return time.Now().UnixMicro() })
	var err error
	switch trusted {
	case trustAll:
		err = d.restore(ctx, was, people)
	case trustPlaces:
		if err = d.joinTables(ctx, people); err == nil {
			err = m.restore(ctx, was, placesMap, restrictionsMap)
		}
	default:
		if err = d.joinTables(ctx, people); err == nil {
			err = d.learn(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	if !d.started {
		d.writer.Unclaim()
	}
	set := resources.New(s.Workspace, resourcesOut, m.maps[rowsMap], m.maps[parentsMap])
	putPeople := func(t *scope.Tap, r *facts.Row, _ bool) {
		if people.Put(t, r); !t.FeedsResources() {
			d.writeVoids(peopleOut, t, r)
		}
	}
	putResources := func(t *scope.Tap, r *facts.Row, gone bool) {
		d.restrictions.put(t, r, gone)
		set.Put(t, r, gone)
		d.writeVoids(resourcesOut, t, r)
	}
	d.directory = &tableDeriver{peopleOut, []int{saidMap}, (*scope.Tap).FeedsDirectory, putPeople, nil, people.Flush}
	again := func(updates []*update) []*update { return d.restrictions.again(updates) }
	d.resources = &tableDeriver{resourcesOut, []int{rowsMap, parentsMap, restrictionsMap}, (*scope.Tap).FeedsResources, putResources, again, set.Flush}
	return d, nil
}

// joinTables opens the derived tables, and tells the directory whose each account was.
func (d *rowDeriver) joinTables(ctx context.Context, people *directory.Directory) (err error) {
	if d.writer, err = tables.JoinDiffWriter(ctx, d.memory.files.Session, d.workspace.Name, rowTables, d.memory.maps[placesMap]); err != nil {
		return err
	}
	return d.writer.Scan(ctx, tables.Accounts, func(_ iceberg.Serial, data []byte) error {
		people.Remember(data)
		return nil
	})
}

// restore joins the tables and reads the whole memory back, its larger parts at once.
func (d *rowDeriver) restore(ctx context.Context, was *stored, people *directory.Directory) error {
	err := fanIn(ctx, nil,
		func(ctx context.Context, _ tables.Sink) error {
			return d.memory.restore(ctx, was, placesMap, restrictionsMap)
		},
		func(ctx context.Context, _ tables.Sink) error { return d.memory.restore(ctx, was, rowsMap, parentsMap) },
		func(ctx context.Context, _ tables.Sink) error {
			err := d.memory.restore(ctx, was, saidMap, withheldMap)
			if err == nil {
				people.RestoreGraphs()
				d.memory.recallWithheld(d.closed)
			}
			return err
		},
		func(ctx context.Context, _ tables.Sink) error { return d.joinTables(ctx, people) })
	if err == nil {
		people.RestoreAccounts()
	}
	return err
}

// learn finds the places of the derived rows by reading them.
func (d *rowDeriver) learn(ctx context.Context) error {
	tidy := d.memory.tidier(ctx, placesMap)
	for _, t := range rowTables {
		if err := d.writer.Learn(ctx, t, func([]byte) error { return tidy() }); err != nil {
			return err
		}
	}
	return nil
}

// round derives some taps up to the moment of the standings, and returns how many rows it read of each.
// Since that is one moment for them all, access never rests on a mixture of states that the tables never had.
func (d *rowDeriver) round(ctx context.Context, s *standings, behind []*scope.Tap, withheld withheldReader) (map[*scope.Tap]int, error) {
	if !bytes.Equal(s.premises(), d.premises) {
		return nil, errStartOver
	}
	if !d.started {
		behind, _ = s.readable()
	}
	d.restrictions = newRestrictions(s, d.memory.maps[restrictionsMap], !d.started)
	updates := make([]*update, len(behind))
	for i, t := range behind {
		var err error
		if updates[i], err = d.update(ctx, s, t, withheld); err != nil {
			return nil, err
		}
	}
	byDirectory, byResources := make([]int, len(updates)), make([]int, len(updates))
	if err := fanIn(ctx, d.write(ctx), d.directory.job(d.memory, updates, byDirectory), d.resources.job(d.memory, updates, byResources)); err != nil {
		return nil, err
	}
	if !d.started {
		d.writer.DropUnclaimed()
	}
	d.writer.Settle()
	d.restrictions.noteNewest()
	read := map[*scope.Tap]int{}
	for i, t := range behind {
		read[t] = max(byDirectory[i], byResources[i])
	}
	return read, nil
}

// write gives the function that writes what the jobs of a round derive.
func (d *rowDeriver) write(ctx context.Context) func(*tables.Table, []byte, [][]byte) error {
	tidy := d.memory.tidier(ctx, placesMap)
	return func(t *tables.Table, owner []byte, rows [][]byte) error {
		if err := tidy(); err != nil {
			return err
		}
		d.memory.files.Lock()
		defer d.memory.files.Unlock()
		d.writer.Replace(t, owner, rows)
		return d.writer.Roll()
	}
}

func (d *rowDeriver) update(ctx context.Context, s *standings, t *scope.Tap, withheld withheldReader) (u *update, err error) {
	u = &update{
		tap: t, known: d.workspace.Connection(t.Connection).Tap(t.Name), whole: snapshot(d.lake, s.Workspace, t),
		closed: d.closed[t.ID], changed: &keySet{}, closure: s.next[t].Closed, loads: d.restrictions.rows[t.ID] != nil,
		doubtedGrants: s.Connection(t.Connection).GrantsAbsent(t) || slices.ContainsFunc(s.Connection(t.Connection).Taps, func(other *scope.Tap) bool {
			return other.Names(tableplan.AccessResource, t) && (s.next[other].Closed != "" || other.Awaited)
		}),
	}
	if !d.started || s.withheldChanged(t) {
		if u.closed, err = withheld(ctx, t); err != nil {
			return nil, err
		}
		changed := differences(d.closed[t.ID], u.closed)
		if d.memory.noteWithheld(t.ID, changed, u.closed); d.started {
			u.changed = changed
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
// no derived row, so they run at once. A tap that has facts for both is read by both.
type tableDeriver struct {
	out   *tables.Writer
	maps  []int // of the memory
	reads func(*scope.Tap) bool
	put   func(t *scope.Tap, r *facts.Row, gone bool)
	// again, if set, gives what to take of each tap after all the updates, or nil for nothing.
	again func([]*update) []*update
	flush func()
}

// job derives some updates, and notes in read how many rows it took of each.
func (d *tableDeriver) job(m *memory, updates []*update, read []int) job {
	return func(ctx context.Context, sink tables.Sink) error {
		d.out.Sink = sink
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		var failure error // of the memory, which is no fault of the tap's
		tidy := m.tidier(ctx, d.maps...)
		take := func(updates []*update) error {
			for i, u := range updates {
				if u == nil || !d.reads(u.known) {
					continue
				}
				err := u.take(ctx, func(r *facts.Row, gone bool) {
					if failure != nil || u.only != nil && !u.only(r) {
						return
					}
					read[i]++
					d.put(u.known, r, gone)
					if failure = tidy(); failure != nil {
						stop()
					}
				})
				if err != nil || failure != nil {
					return cmp.Or(failure, reading(u.tap, err))
				}
			}
			return nil
		}
		err := take(updates)
		if err == nil && d.again != nil {
			err = take(d.again(updates))
		}
		if err != nil {
			return err
		}
		d.flush()
		return nil
	}
}
