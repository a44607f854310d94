package mirror

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/tables"
)

// Table is a table that a mirror should show, or may still show.
type Table struct {
	Name control.TableName
	// TapID is empty for a table that is to be dropped.
	TapID string
	// Lag is the age of the oldest change that the other catalog lacks. Problem is why the last attempt failed.
	Lag     time.Duration
	Problem string

	metadata string // what the other catalog should point to
	plan     int64  // the version of the tap's
	pins     []control.Pin
}

// Behind reports whether the other catalog is not known to show the table as it is.
func (t Table) Behind() bool { return !settled(t.pins, t.metadata) }

// settled reports whether a version is known to be shown, with no other write in doubt.
func settled(pins []control.Pin, metadata string) bool {
	return len(pins) == 1 && pins[0].Shown && pins[0].Metadata == metadata
}

// Survey is how a mirror stands.
type Survey struct {
	Tables []Table
	// LeftOut names the connections that it would show if they had no access rules.
	LeftOut []string
}

// Lag is that of the table that is furthest behind.
func (s Survey) Lag() (lag time.Duration) {
	for _, t := range s.Tables {
		lag = max(lag, t.Lag)
	}
	return lag
}

// Problem names the tables whose last attempt failed, and says why. Those with the same problem go together, and the
// first two problems are given, so that names which are taken hide no outage.
func (s Survey) Problem() string {
	const problemsShown, namesShown = 2, 5
	var problems, parts []string
	names, others := map[string][]string{}, 0
	for _, t := range slices.SortedFunc(slices.Values(s.Tables), func(a, b Table) int { return cmp.Compare(a.Name.String(), b.Name.String()) }) {
		if t.Problem == "" {
			continue
		}
		if names[t.Problem] == nil {
			problems = append(problems, t.Problem)
		}
		names[t.Problem] = append(names[t.Problem], t.Name.Namespace+"."+t.Name.Name)
	}
	for i, problem := range problems {
		switch all := names[problem]; {
		case i >= problemsShown:
			others += len(all)
		case len(all) > namesShown:
			parts = append(parts, fmt.Sprintf("%s and %d more: %s", strings.Join(all[:namesShown], ", "), len(all)-namesShown, problem))
		default:
			parts = append(parts, strings.Join(all, ", ")+": "+problem)
		}
	}
	if others > 0 {
		parts = append(parts, fmt.Sprintf("and %d more failing", others))
	}
	return strings.Join(parts, "; ")
}

// Clash reports whether two mirrors of a workspace would want the same names in the same catalog.
func Clash(w *scope.Workspace, a, b control.MirrorTarget) bool {
	sameGlue := a.Glue != nil && b.Glue != nil && *a.Glue == *b.Glue
	sameREST := a.REST != nil && b.REST != nil && a.REST.Warehouse == b.REST.Warehouse &&
		strings.TrimRight(a.REST.URL, "/") == strings.TrimRight(b.REST.URL, "/")
	if !sameGlue && !sameREST || a.DatabasePrefix != b.DatabasePrefix {
		return false
	}
	return len(a.Connections)+len(b.Connections) == 0 ||
		slices.ContainsFunc(w.Connections, func(c *scope.Connection) bool { return shows(a, c) && shows(b, c) })
}

func shows(target control.MirrorTarget, c *scope.Connection) bool {
	return (len(target.Connections) == 0 || slices.Contains(target.Connections, c.Name)) && (target.Unfiltered || !HasRules(c))
}

// HasRules reports whether a connection declares anything about who may open its rows. Even an audience of
// everyone is a rule, since its readers get no row that is in doubt, and no followed column.
func HasRules(c *scope.Connection) bool {
	return slices.ContainsFunc(c.Taps, func(t *scope.Tap) bool {
		a := t.Plan.Access
		return a.Model != "" || a.OneAudience() || a.Anchored || a.Waits || len(a.Fields)+len(a.Arrays) > 0
	})
}

// Look surveys a mirror from the database alone, so it knows the lag while no worker has the mirror.
func Look(ctx context.Context, env *worker.Env, m control.Mirror) (s Survey, err error) {
	pins, err := env.DB.Mirrors.Pins(ctx, m.ID)
	if err != nil {
		return s, err
	}
	if !m.Removing {
		w, err := scope.Read(ctx, env.DB, env.Taps, m.Workspace, m.Target.Connections...)
		if err != nil {
			return s, err
		}
		for _, c := range w.Connections {
			if !shows(m.Target, c) {
				s.LeftOut = append(s.LeftOut, c.Name)
			} else {
				s.Tables = append(s.Tables, tablesOf(w, c)...)
			}
		}
	}
	s.addPins(pins)
	s.addProgress(m.Progress, time.Now())
	return s, nil
}

// tablesOf lists the serving tables in a connection's own namespace. Raw, quarantine, hidden and withheld tables
// are in others, as are those of identity, access and the catalog, which mix all connections.
func tablesOf(w *scope.Workspace, c *scope.Connection) (found []Table) {
	for _, tap := range c.Taps {
		for _, def := range tables.OfGeneration(tap.Tap, tap.Plan) {
			if metadata := w.Metadata[def.Name]; metadata != "" && def.Name == tap.Table(def.Name.Name) {
				found = append(found, Table{Name: def.Name, TapID: tap.ID, metadata: metadata, plan: tap.PlanVersion})
			}
		}
	}
	return found
}

func (s *Survey) addPins(pins []control.Pin) {
	places := make(map[control.TableName]int, len(s.Tables))
	for i, t := range s.Tables {
		places[t.Name] = i
	}
	for _, pin := range pins {
		i, known := places[pin.TableName]
		if !known {
			i, s.Tables = len(s.Tables), append(s.Tables, Table{Name: pin.TableName})
			places[pin.TableName] = i
		}
		s.Tables[i].pins = append(s.Tables[i].pins, pin)
	}
}

func (s *Survey) addProgress(progress control.MirrorProgress, now time.Time) {
	late := make(map[control.TableName]control.LateTable, len(progress.Late))
	for _, l := range progress.Late {
		late[l.Table] = l
	}
	for i := range s.Tables {
		t := &s.Tables[i]
		if t.Problem = late[t.Name].Problem; !t.Behind() {
			continue
		}
		since := cmp.Or(late[t.Name].Since, progress.ReadAt)
		for _, pin := range t.pins {
			if pin.Shown { // progress is stored less often than pins are
				since = max(since, pin.PinnedAt)
			}
		}
		t.Lag = max(now.Sub(time.UnixMilli(since)), time.Millisecond)
	}
}
