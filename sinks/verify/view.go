package verify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/search"
	"github.com/taplake/taplake/sinks/search/vectors"
	"github.com/taplake/taplake/sinks/tables"
)

// view is what the database says of one tap, or of a workspace's own tables, at one moment.
type view struct {
	tables  []storedTable
	writers []storedWriter
	// tap is nil for a workspace, which has none of the fields after it.
	tap  *control.Tap
	plan *tableplan.Tap
	// about has the tap's name, and what mends any of its tables and logs.
	about  about
	index  []search.File
	secret string // the file that its list of erased keys is keyed with
}

// about says what a file is part of, and what to do if it is not whole.
type about struct{ subject, remedy string }

type storedTable struct {
	about
	// metadata is empty for a table that the catalog lacks.
	metadata string
	// slot is set for a main or child table of the serving generation.
	slot     string
	withheld bool
}

type storedWriter struct {
	about
	control.Writer
	// serving says that it is a shard of the serving generation.
	serving bool
}

const (
	putBack     = "put the file back from a copy of the warehouse"
	rawRemedy   = putBack + ". Raw is the only record of its messages; without the file, drop the tap and send them again"
	pastRemedy  = "only reads of the past fail, until the snapshot expires. To mend those, " + putBack
	storeRemedy = "see that the warehouse can be reached and the file may be read, and verify again"
)

func viewOfTap(ctx context.Context, tx control.Store, id string) (*view, error) {
	tap, retired, err := findTap(ctx, tx, id)
	if tap == nil {
		return nil, err
	}
	v := &view{tap: tap, about: about{tap.Connection + "." + tap.Name, rebuildRemedy(*tap, retired)}}
	if v.plan, err = tx.Plans.Get(ctx, id, tap.PlanVersion); err != nil {
		return nil, err
	}
	if err := v.readTables(ctx, tx, retired); err != nil {
		return nil, err
	}
	if err := v.readWriters(ctx, tx); err != nil {
		return nil, err
	}
	if v.secret, err = tx.Erasures.Secret(ctx, id); err != nil && !errors.Is(err, control.ErrNotFound) {
		return nil, err
	}
	indexes, err := tx.SearchIndexes.List(ctx, tap.Workspace)
	if index := indexes[id]; index.Stamp != "" { // one without is being built again
		err = json.Unmarshal([]byte(index.Files), &v.index)
	}
	if err != nil {
		return nil, err
	}
	return v, v.readVectors(ctx, tx)
}

// readVectors adds the files of the tap's vectors to those of its index.
func (v *view) readVectors(ctx context.Context, tx control.Store) error {
	stored, err := tx.VectorIndexes.Get(ctx, v.tap.ID)
	if errors.Is(err, control.ErrNotFound) {
		return nil
	} else if err != nil || stored.Stamp == "" { // they are being written again
		return err
	}
	index, err := vectors.Decode(stored.Sets)
	if err == nil {
		v.index = append(v.index, index.Files()...)
	}
	return err
}

func findTap(ctx context.Context, tx control.Store, id string) (tap *control.Tap, retired bool, err error) {
	live, err := tx.Taps.Get(ctx, id)
	if err == nil {
		return &live, false, nil
	} else if !errors.Is(err, control.ErrNotFound) {
		return nil, false, err
	}
	all, err := tx.Taps.Retired(ctx)
	if i := slices.IndexFunc(all, func(t control.Tap) bool { return t.ID == id }); i >= 0 {
		return &all[i], true, nil
	}
	return nil, false, err
}

func rebuildRemedy(tap control.Tap, retired bool) string {
	name := tap.Connection + "." + tap.Name
	if tap.Workspace != "default" {
		name += " --workspace " + tap.Workspace
	}
	remedy := fmt.Sprintf("run `taplake rebuild request %s` and approve it, which makes the tables and indexes again from raw", name)
	if retired {
		return fmt.Sprintf("the tap has left its plugin, so `taplake tap drop %s`, or bring it back and %s", name, remedy)
	}
	return remedy
}

// buildingRemedy is for a generation that does not serve.
const buildingRemedy = "no query reads this; abort the tap's rebuild with `taplake rebuild abort`, and request it again"

func (v *view) readTables(ctx context.Context, tx control.Store, retired bool) error {
	all, err := tx.Catalog.OfWorkspace(ctx, v.tap.Workspace)
	if err != nil {
		return err
	}
	own, err := tx.Catalog.OfTap(ctx, *v.tap, all)
	if err != nil {
		return err
	}
	// The tables that must exist, with their slots.
	planned := map[control.TableName]string{v.tap.Raw(): "", v.tap.Quarantine(): ""}
	for i, table := range v.plan.AllTables() {
		name := v.tap.Table(table.Name)
		if retired {
			name = v.tap.HiddenTable(table.Name)
		}
		if planned[name] = ""; i < len(v.plan.Tables) {
			planned[name] = table.Slot()
		}
	}
	for name := range planned {
		if !slices.ContainsFunc(own, func(p control.Pointer) bool { return p.TableName == name }) {
			own = append(own, control.Pointer{TableName: name})
		}
	}
	for _, p := range own {
		slot, serves := planned[p.TableName]
		t := storedTable{about: about{p.Shown(), v.about.remedy}, metadata: p.Metadata, slot: slot, withheld: p.TableName == v.tap.Withheld()}
		if strings.Contains(t.subject, "(") { // its name does not say whose it is
			t.subject += " of " + v.about.subject
		}
		switch {
		case p.TableName == v.tap.Raw():
			t.remedy = rawRemedy
		case serves || t.withheld:
		case p.TableName == v.tap.HiddenTable(p.Name):
			t.remedy = "no plan has this table, so nothing reads it, and it goes with the tap; " + putBack + " if you want it"
		default:
			t.remedy = buildingRemedy
		}
		v.tables = append(v.tables, t)
	}
	return nil
}

func (v *view) readWriters(ctx context.Context, tx control.Store) error {
	all, err := writersOf(ctx, tx, v.tap.ID)
	for _, w := range all {
		stored := storedWriter{about: about{"the state " + w.ID + " of " + v.about.subject, v.about.remedy}, Writer: w}
		for number := range v.tap.Shards {
			if w.ID == control.ShardWriter(v.tap.ID, v.tap.Generation, number) {
				stored.subject, stored.serving = fmt.Sprintf("the key log of shard %d of %s", number, v.about.subject), true
			}
		}
		if strings.HasPrefix(w.ID, v.tap.ID+".g") && !stored.serving {
			stored.remedy = buildingRemedy
		}
		if !strings.HasPrefix(w.ID, "search.") { // whose files the index lists, with their sums
			v.writers = append(v.writers, stored)
		}
	}
	return err
}

func writersOf(ctx context.Context, tx control.Store, owner string) ([]control.Writer, error) {
	ids, err := tx.Writers.IDsOf(ctx, owner)
	all := make([]control.Writer, len(ids))
	for i := 0; i < len(ids) && err == nil; i++ {
		all[i], err = tx.Writers.Get(ctx, ids[i])
	}
	return all, err
}

// viewOfWorkspace has what is of no tap.
func viewOfWorkspace(ctx context.Context, tx control.Store, workspace string) (*view, error) {
	held, err := tx.Drops.Holdings(ctx, control.Extent{Workspace: workspace})
	if err != nil {
		return nil, err
	}
	rest := held.Tables
	for _, tap := range held.Taps {
		own, err := tx.Catalog.OfTap(ctx, tap, rest)
		if err != nil {
			return nil, err
		}
		rest = slices.DeleteFunc(rest, func(p control.Pointer) bool { return slices.Contains(own, p) })
	}
	v := &view{}
	for _, p := range rest {
		const remedy = "delete the file if it is there; derive and publish make a table again that has lost one"
		v.tables = append(v.tables, storedTable{about: about{p.Shown(), remedy}, metadata: p.Metadata})
	}
	writers, err := writersOf(ctx, tx, tables.WriterMark(workspace))
	for _, w := range writers {
		stage, _, _ := strings.Cut(w.ID, ".")
		v.writers = append(v.writers, storedWriter{about: about{"the state of " + stage, "restart " + stage + ", which makes it again from the tables with the next commit of a tap"}, Writer: w})
	}
	return v, err
}
