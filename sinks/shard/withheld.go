package shard

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/keystate"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/tables"
)

// storedWithheld is what a shard's state has of the causes to withhold keys.
type storedWithheld struct {
	// Survey is the latest load that said of every parent whether it was read. ShortSurvey is a later one
	// that lost messages, and so can show that a parent is unread but not that it was read.
	Survey      int64 `json:"survey,omitempty"`
	ShortSurvey int64 `json:"shortSurvey,omitempty"`
	// Excused says that some key of an unread parent has no row, because the survey itself had the key.
	Excused bool `json:"excused,omitempty"`
}

// withheld keeps a shard's part of the withheld table.
//
// The rows that a key should have follow from its state, the held loads and the surveys alone, and not from
// the order in which those came about. So a rebuild arrives at the same rows, wherever its shards end a
// load. A key's state has the serials of its rows, which are put right whenever the key changes, and for
// all keys whenever the loads or surveys do. A tap that withholds nothing has no table and does no work.
type withheld struct {
	*storedWithheld
	loads *loads
	// whole and short are the unread parents of the two surveys.
	whole, short unread
	// outdated says that all keys must be looked at.
	outdated bool

	open  func(context.Context) (*iceberg.Table, error)
	table *iceberg.Table // nil until it is needed
	rows  *int64

	wanted  []keystate.Mark
	scratch []byte
}

func openWithheld(ctx context.Context, session *iceberg.Session, ls *loads, st *state) (*withheld, error) {
	def := tables.Withheld(ls.Tap)
	if ls.Building != nil {
		def.Name = ls.Tap.Aside(def.Name)
	}
	w := &withheld{storedWithheld: &st.storedWithheld, loads: ls, rows: &st.Progress.Withheld}
	w.open = func(ctx context.Context) (*iceberg.Table, error) {
		if err := ls.Lake.Ensure(ctx, def); err != nil {
			return nil, err
		}
		return session.Table(ctx, def)
	}
	for parents, id := range map[*unread]int64{&w.whole: w.Survey, &w.short: w.ShortSurvey} {
		if id > 0 {
			l, err := ls.peek(ctx, id)
			if err != nil {
				return nil, err
			}
			*parents = l.unread
		}
	}
	var err error
	if *w.rows > 0 || session.Resumes() { // a purge goes on in a table with no live row too, if there is one
		if w.table, err = session.Table(ctx, def); *w.rows == 0 && errors.Is(err, control.ErrNotFound) {
			err = nil
		}
	}
	return w, err
}

// survey takes note of what a load's end says of parents.
func (w *withheld) survey(l *load, short bool) {
	whole, wasShort := w.whole, w.short
	switch {
	case !surveys(l.end) || l.ID < w.Survey:
		return
	case !short || l.ID == w.Survey:
		if w.Survey, w.whole = l.ID, l.unread; w.ShortSurvey <= l.ID {
			w.ShortSurvey, w.short = 0, unread{}
		}
	case l.ID >= w.ShortSurvey && len(l.end.Unread) > 0:
		w.ShortSurvey, w.short = l.ID, l.unread
	}
	if w.Excused || !maps.Equal(whole.parents, w.whole.parents) || !maps.Equal(wasShort.parents, w.short.parents) {
		w.outdated = true
	}
}

// want is the rows that a key should have, without serials. They are valid until the next call.
func (w *withheld) want(k *keystate.State) []keystate.Mark {
	if w.wanted = w.wanted[:0]; !k.Live {
		return nil
	}
	for _, l := range w.loads.heldFrom(k.Seen) {
		if l.lacks(k) {
			w.wanted = append(w.wanted, keystate.Mark{Cause: keystate.Held, Load: l.ID})
			break
		}
	}
	if load, newer := k.Refusal(); newer {
		w.wanted = append(w.wanted, keystate.Mark{Cause: keystate.Refused, Load: load})
	}
	if !w.wantUnread(k, w.Survey, w.whole) {
		w.wantUnread(k, w.ShortSurvey, w.short)
	}
	return w.wanted
}

func (w *withheld) wantUnread(k *keystate.State, survey int64, parents unread) bool {
	since, covered := parents.since(k.Parent)
	if parents.anyFrozen && len(k.Parent) == 0 && k.Missed > 0 {
		since = min(since, k.Missed) // it may be gone from a parent that is not frozen; a load's number is its time
	}
	if covered = covered && since != frozen; covered && k.Seen >= survey {
		w.Excused, covered = true, false
	} else if covered {
		w.wanted = append(w.wanted, keystate.Mark{Cause: keystate.Unread, Load: survey, Since: since})
	}
	return covered
}

// serves reports whether a row will do for a wanted one. That of an unread key outlasts the load that it
// names, so that a parent which fails in every sync costs no writes.
func serves(has, wanted keystate.Mark) bool {
	return has.Cause == wanted.Cause && has.Since == wanted.Since && (has.Load == wanted.Load || has.Cause == keystate.Unread)
}

// agrees reports whether a key has the rows that it should.
func (w *withheld) agrees(k *keystate.State) bool {
	if _, refused := k.Refusal(); !refused && len(k.Marks)+len(w.loads.held)+len(w.whole.parents)+len(w.short.parents) == 0 {
		return true
	}
	return slices.EqualFunc(k.Marks, w.want(k), serves)
}

var reasons = [...]string{keystate.Held: tables.WithheldHeld, keystate.Refused: tables.WithheldRefused, keystate.Unread: tables.WithheldUnread}

// correct gives a key the rows that it should have.
func (w *withheld) correct(ctx context.Context, e *entry) (err error) {
	if w.agrees(&e.State) {
		return nil
	}
	if w.table == nil {
		if w.table, err = w.open(ctx); err != nil {
			return err
		}
	}
	for i, mark := range w.wanted {
		if at := slices.IndexFunc(e.Marks, func(has keystate.Mark) bool { return serves(has, mark) }); at >= 0 {
			w.wanted[i] = e.Marks[at]
			e.Marks = slices.Delete(e.Marks, at, at+1)
			continue
		}
		w.scratch = appendLongs(row.AppendBytes(row.AppendBytes(w.scratch[:0], e.digest[:]), reasons[mark.Cause]), mark.Load, mark.Since)
		w.wanted[i].Serial = int64(w.table.Append(w.scratch))
		*w.rows++
	}
	w.remove(e.Marks)
	e.Marks, e.Dirty = append(e.Marks[:0], w.wanted...), true
	return w.table.Roll()
}

func (w *withheld) remove(marks []keystate.Mark) {
	for _, mark := range marks {
		w.table.Remove(iceberg.Serial(mark.Serial))
		*w.rows--
	}
}

// tally adds a key to the counts of the held loads that would delete it, or with -1 takes it out.
func (w *withheld) tally(k *keystate.State, sign int64) {
	for _, l := range w.loads.heldFrom(k.Seen) {
		if l.lacks(k) {
			l.WouldDelete += sign
			w.loads.changed[l.ID] = l
		}
	}
}
