package publish

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/publish/catalog"
	"github.com/taplake/taplake/stages/publish/embeds"
	"github.com/taplake/taplake/stages/publish/internal/quality"
)

// cataloger keeps the catalog of one workspace. All its taps share each commit, so the catalog tables
// cost the same to commit for 200 taps as for one.
type cataloger struct {
	unit
	pool *keyindex.Pool

	session   *iceberg.Session
	writer    *catalog.Writer
	state     catalogState
	published map[string]control.Publication // by tap ID
	followed  map[string]*followed           // by tap ID
	rounds    int                            // that have committed
}

// catalogState commits with the catalog. A quality.State of another format has another stamp.
type catalogState struct {
	Quality map[string]*quality.State `json:"quality"` // by tap ID
}

// followed is what was worked out for a tap from the plans of its connection.
type followed struct {
	plans      [sha256.Size]byte
	checks     *quality.Checks
	indexStamp string
	tracker    *quality.Tracker
	// failed says that its rows could not be counted at the last try, and retryAt when that is tried again.
	failed  bool
	retryAt time.Time
}

// keeper has every tap published anew once a table has been emptied.
func (c *cataloger) keeper() tables.Keeper {
	return tables.Keeper{
		Lake: c.lake, Stage: Name, Workspace: c.workspace, Tables: catalog.All,
		Forget: func(ctx context.Context, tx control.Store) error { return tx.Publications.Forget(ctx, c.workspace) },
	}
}

func (c *cataloger) run(ctx context.Context) error { return c.keeper().Run(ctx, c.work) }

func (c *cataloger) work(ctx context.Context) error {
	notices, cancel := c.env.Notices.Subscribe("", worker.Committed, worker.Changed, worker.Derived, worker.Awaited)
	defer cancel()
	urgent, cancelUrgent := c.env.Notices.Subscribe("", worker.Changed, worker.Awaited)
	defer cancelUrgent()
	defer c.close()
	if err := c.open(ctx); err != nil {
		return err
	}
	pace := newPace(c.env.Poll)
	for poll := time.Tick(c.env.Poll); pace.all.Wait(ctx) == nil; {
		before := c.rounds
		again, err := c.step(ctx, time.Now())
		if err != nil {
			return err
		}
		if c.rounds > before {
			pace.committed(time.Now())
		}
		if !again {
			c.await(ctx, pace, notices, urgent, poll)
		}
	}
	return nil
}

func (c *cataloger) open(ctx context.Context) (err error) {
	if c.session, err = c.lake.Open(ctx, c.workspace, tables.WriterID(Name, c.workspace)); err != nil {
		return err
	}
	c.state, c.followed = catalogState{map[string]*quality.State{}}, map[string]*followed{}
	if err := c.session.State(&c.state); err != nil {
		return err
	}
	if c.published, err = c.env.DB.Publications.List(ctx, c.workspace); err != nil {
		return err
	}
	c.writer, err = catalog.Open(ctx, c.session, c.lake, c.workspace)
	return err
}

func (c *cataloger) close() {
	for _, f := range c.followed {
		f.tracker.Close()
	}
	if c.session != nil {
		c.session.Close()
	}
}

// step does one round, and reports whether it left work for the next.
func (c *cataloger) step(ctx context.Context, now time.Time) (again bool, err error) {
	r := &round{cataloger: c, now: now, began: time.Now(), changes: c.writer.Changes(), commits: map[string]int64{}, read: map[*scope.Tap]int{}}
	if err := r.forgetCounts(ctx); err != nil {
		return false, err
	}
	// These come first, so that the derived tables are no older than they say.
	if r.derived, err = c.env.DB.CommitLog.WorkspaceCursors(ctx, scope.Follower, c.workspace); err != nil {
		return false, err
	}
	if r.workspace, err = scope.Read(ctx, c.env.DB, c.env.Taps, c.workspace); err != nil {
		return false, err
	}
	if r.watermarks, err = c.env.DB.Clocks.Watermarks(ctx, c.workspace); err != nil {
		return false, err
	}
	for _, connection := range r.workspace.Connections {
		c.follow(connection)
	}
	return r.run(ctx)
}

// follow compiles what a connection's plans ask for, if they have changed.
func (c *cataloger) follow(connection *scope.Connection) {
	var versions []byte
	for _, t := range connection.Taps {
		versions = fmt.Appendln(versions, t.ID, t.Generation, t.PlanVersion)
	}
	plans := sha256.Sum256(versions)
	for _, t := range connection.Taps {
		if c.state.Quality[t.ID] == nil {
			c.state.Quality[t.ID] = new(quality.State)
		}
		if c.followed[t.ID] == nil {
			c.followed[t.ID] = &followed{tracker: &quality.Tracker{State: c.state.Quality[t.ID], Lake: c.lake, Pool: c.pool, Files: c.session}}
		}
		if f := c.followed[t.ID]; f.plans != plans {
			f.plans, f.checks, f.indexStamp, f.retryAt = plans, quality.Compile(connection, t), "", time.Time{}
			if spec := embeds.For(connection, t); spec != nil {
				f.indexStamp = spec.Stamp
			}
		}
	}
}

// round brings a catalog up to one state of its workspace, in one commit or none.
type round struct {
	*cataloger
	workspace  *scope.Workspace
	derived    map[string]control.Cursor
	watermarks map[string]int64 // by tap ID
	now, began time.Time
	changes    int              // of the writer, when the round began
	commits    map[string]int64 // by tap ID: the last commit, and then the last that every check has taken

	read             map[*scope.Tap]int
	cursors, dropped []control.Cursor
	publications     []control.Publication
	departed         []string
	scrubs           []control.Scrub
}

func (r *round) run(ctx context.Context) (again bool, err error) {
	taps := r.workspace.Taps()
	for _, t := range taps {
		r.commits[t.ID] = t.CommitSeq
	}
	r.release()
	for _, t := range taps {
		if err := r.check(ctx, t); errors.Is(err, quality.ErrStale) {
			again = true
		} else if ctx.Err() != nil {
			return false, ctx.Err()
		} else if err != nil {
			again = r.setAside(ctx, t, err) || again
		}
	}
	if !again {
		if again, err = r.publish(ctx, taps); err != nil {
			return false, err
		}
	}
	return again, r.commit(ctx)
}

// release lets go of the taps that have left the workspace.
func (r *round) release() {
	for id, state := range r.state.Quality {
		if _, present := r.commits[id]; present {
			continue
		}
		if f := r.followed[id]; f != nil {
			f.tracker.Close()
		}
		r.dropped, r.departed = append(r.dropped, state.Cursors...), append(r.departed, id)
		delete(r.state.Quality, id)
		delete(r.followed, id)
		delete(r.published, id)
	}
}

// setAside drops the counts of a tap that could not be read, so that it holds up no other. They are made again
// from its tables: at once after one failure, which it reports, and from time to time after more.
func (r *round) setAside(ctx context.Context, t *scope.Tap, err error) (again bool) {
	r.env.Report(ctx, Name, t.Tap, fmt.Errorf("check the quality of %s: %w", t.Label(), err))
	f := r.followed[t.ID]
	f.tracker.Close()
	r.dropped, *f.tracker.State = append(r.dropped, f.tracker.State.Cursors...), quality.State{}
	if again, f.failed = !f.failed, true; !again {
		f.retryAt = r.now.Add(limits.LostFileCheck)
	}
	return again
}

func (r *round) check(ctx context.Context, t *scope.Tap) error {
	f := r.followed[t.ID]
	if r.now.Before(f.retryAt) || !f.tracker.Due(f.checks, r.commits, r.now) {
		return nil
	}
	state := f.tracker.State
	before := slices.Clone(state.Cursors)
	rows, err := f.tracker.Advance(ctx, f.checks, r.now)
	if err != nil {
		return err
	}
	f.failed = false
	r.read[t], r.cursors = rows, append(r.cursors, state.Cursors...)
	r.dropped = append(r.dropped, slices.DeleteFunc(before, func(old control.Cursor) bool {
		return slices.ContainsFunc(state.Cursors, func(c control.Cursor) bool { return c.Follower == old.Follower && c.TapID == old.TapID })
	})...)
	r.writer.SetQuality(t, state.Counts)
	return nil
}

// publish shows the taps' loads and tables, and reports whether some commit log had more than one round takes.
func (r *round) publish(ctx context.Context, taps []*scope.Tap) (again bool, err error) {
	for _, state := range r.state.Quality {
		for _, c := range state.Cursors {
			if c.Seq < r.commits[c.TapID] {
				r.commits[c.TapID], again = c.Seq, true
			}
		}
	}
	for _, t := range taps {
		if err := r.publishTap(ctx, t); err != nil {
			return false, err
		}
	}
	if len(r.publications)+len(r.departed) > 0 || r.writer.Changes() > r.changes || !r.writer.Current(r.workspace) {
		err = r.writer.Describe(ctx, r.workspace, r.watermarks)
	}
	return again, err
}

func (r *round) publishTap(ctx context.Context, t *scope.Tap) error {
	f, old := r.followed[t.ID], r.published[t.ID]
	p := control.Publication{
		TapID: t.ID, Workspace: t.Workspace, Generation: t.Generation, PlanVersion: t.PlanVersion, Seq: r.commits[t.ID],
		DueAt: f.tracker.State.DueAt, IndexStamp: f.indexStamp, CompleteUntil: r.watermarks[t.ID],
	}
	if derived := r.derived[t.ID]; derived.SeenWhole {
		p.DerivedSeq = derived.Seq
	}
	if p == old {
		return nil
	}
	r.publications, r.published[t.ID] = append(r.publications, p), p
	if p.Generation != old.Generation {
		old.Seq = 0
		r.writer.SetQuality(t, f.tracker.State.Counts)
	} else if p.Seq == old.Seq {
		return nil
	}
	loads, err := r.env.DB.Loads.List(ctx, t.Tap, control.LoadFilter{ChangedAfter: old.Seq})
	if err == nil {
		r.writer.SetLoads(t, loads, old.Seq == 0)
	}
	return err
}

func (r *round) commit(ctx context.Context) error {
	select {
	case <-r.session.Compacted():
	default:
		if len(r.cursors)+len(r.publications)+len(r.departed)+len(r.scrubs) == 0 && r.writer.Changes() == r.changes {
			return nil
		}
	}
	var files []string
	for _, state := range r.state.Quality {
		files = append(files, state.Log.Locations()...)
	}
	err := r.session.Commit(ctx, iceberg.Commit{
		State: &r.state, StateFiles: files,
		Also: func(tx control.Store, _ []iceberg.Change) error { return r.record(ctx, tx) },
	})
	if err != nil {
		return err
	}
	r.rounds++
	r.announce(ctx)
	for t, rows := range r.read {
		r.env.CountCommit(Name, t.Tap, rows, r.began)
	}
	r.session.Compact(false)
	for _, f := range r.followed {
		err = errors.Join(err, f.tracker.Shrink())
	}
	return err
}

// record is the round's part of its commit's transaction.
func (r *round) record(ctx context.Context, tx control.Store) error {
	return errors.Join(
		each(r.cursors, func(c control.Cursor) error { return tx.CommitLog.SetCursor(ctx, c) }),
		each(r.dropped, func(c control.Cursor) error { return tx.CommitLog.DropCursor(ctx, c.Follower, c.TapID) }),
		each(r.publications, func(p control.Publication) error { return tx.Publications.Set(ctx, p) }),
		each(r.departed, func(tapID string) error { return tx.Publications.Drop(ctx, tapID) }),
		tx.Purges.Answer(ctx, r.scrubs),
	)
}

func each[T any](items []T, do func(T) error) error {
	for _, item := range items {
		if err := do(item); err != nil {
			return err
		}
	}
	return nil
}
