package derive

import (
	"context"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/tables"
)

// tapTables are those whose rows are replaced a tap at a time.
var tapTables = []*tables.Table{tables.Taps, tables.WithheldRows}

// deriver holds a workspace's derived tables, and commits them together. It takes up those that follow from
// rows only when some row has changed, since that reads its whole memory or every followed tap, and renewing a standing must be cheap.
type deriver struct {
	lake    *iceberg.Lake
	session *iceberg.Session
	out     *tables.Writer     // of tapTables
	listed  map[[2]string]bool // the connections and taps that those may have rows for
	rows    *rowDeriver

	pool   *keyindex.Pool
	stored stored  // as of the last commit
	trust  trust   // the most that it deserves
	memory *memory // of rows
}

func openDeriver(ctx context.Context, lake *iceberg.Lake, pool *keyindex.Pool, workspace string, limit trust) (*deriver, error) {
	session, err := lake.Open(ctx, workspace, tables.WriterID(Name, workspace))
	if err != nil {
		return nil, err
	}
	d := &deriver{lake: lake, session: session, out: &tables.Writer{}, listed: map[[2]string]bool{}, pool: pool, trust: limit}
	if session.State(&d.stored) != nil { // it is of another format
		d.stored = stored{}
	}
	d.out.Sink, err = tables.OpenDiffWriter(ctx, session, workspace, tapTables, func(t *tables.Table, data []byte) {
		d.listed[[2]string{string(row.BytesOf(row.At(data, t.Fields, 0))), string(row.BytesOf(row.At(data, t.Fields, 1)))}] = true
	})
	if err != nil {
		session.Close()
		return nil, err
	}
	return d, nil
}

func (d *deriver) close() {
	if d.session.Close(); d.memory != nil {
		d.memory.close()
	}
}

// withheldReader gives the keys of a tap that are withheld.
type withheldReader func(context.Context, *scope.Tap) (*keySet, error)

// round commits the standings and, with rows, what has changed in the taps that are behind. It returns how
// many rows it read of each.
func (d *deriver) round(ctx context.Context, s *standings, behind []*scope.Tap, rows bool, scrubs []control.Scrub) (read map[*scope.Tap]int, err error) {
	sets := map[*scope.Tap]*keySet{}
	withheld := func(ctx context.Context, t *scope.Tap) (_ *keySet, err error) {
		if sets[t] == nil {
			sets[t], err = readWithheld(ctx, d.lake, t, s.now, s.next[t])
		}
		return sets[t], reading(t, err)
	}
	if rows && d.rows == nil {
		d.memory = openMemory(d.pool, d.session, s.Name)
		d.rows, err = openRowDeriver(ctx, d.lake, d.memory, s, &d.stored, d.trust)
	}
	if rows && err == nil {
		read, err = d.rows.round(ctx, s, behind, withheld)
	}
	if err == nil {
		err = d.writeTaps(ctx, s, withheld)
	}
	if err != nil {
		return nil, err
	}
	if len(scrubs) > 0 {
		d.session.PurgeDead()
		d.memory.maps[placesMap].Scrub(ctx)
		d.memory.maps[restrictionsMap].Scrub(ctx) // the other maps are new
	}
	if rows {
		if d.stored, err = d.memory.save(ctx, s); err != nil {
			return nil, err
		}
	}
	err = d.session.Commit(ctx, iceberg.Commit{State: d.stored, StateFiles: d.stored.files(), Also: func(tx control.Store, _ []iceberg.Change) error {
		if err := tx.Purges.Answer(ctx, scrubs); err != nil {
			return err
		}
		if err := s.store(ctx, tx); err != nil || !rows {
			return err
		}
		return d.rows.store(ctx, tx, s.Workspace, read)
	}})
	if err != nil {
		return nil, err
	}
	if rows {
		d.rows.started = true
	}
	d.session.Compact(false)
	return read, nil
}

func (d *deriver) writeTaps(ctx context.Context, s *standings, withheld withheldReader) error {
	departed := d.listed
	d.listed = map[[2]string]bool{}
	for _, t := range s.taps {
		name := [2]string{t.Connection, t.Name}
		d.listed[name] = true
		delete(departed, name)
		if !s.withheldChanged(t) {
			continue
		}
		closed, err := withheld(ctx, t)
		if !t.Plan.Access.OneAudience() {
			closed = &keySet{}
		}
		if err == nil {
			err = reading(t, listWithheld(ctx, snapshot(d.lake, s.Workspace, t), t, closed, d.out))
		}
		if err != nil {
			return err
		}
	}
	for name := range departed {
		for _, t := range tapTables {
			d.out.Begin(t, name[:]...).End()
		}
	}
	s.settle()
	s.write(d.out)
	return nil
}
