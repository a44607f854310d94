package access

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
)

// denial finds out why a row does not open. The decision is made by then, so nothing here can open one. It names
// what nearly let the reader in, and leaves out what would only have concerned others.
type denial struct {
	*Reader
	q          *decider
	connection *scope.Connection
	// find gives rows of a derived table. It keeps its first error for the end.
	find    func(t *tables.Table, l *lookup, key ...string) [][]any
	because []string
	broken  map[string][]string // see brokenChains
}

func (d *denial) say(format string, args ...any) {
	d.because = append(d.because, fmt.Sprintf(format, args...))
}

func (r *Reader) whyNot(ctx context.Context, q *decider, v finding) (because []string, err error) {
	d := &denial{Reader: r, q: q, connection: r.workspace.Connection(q.tap.Connection)}
	opened := map[*lookup]*index{}
	d.find = func(t *tables.Table, l *lookup, key ...string) [][]any {
		if opened[l] == nil && err == nil {
			opened[l], err = r.openDerived(ctx, t, l)
		}
		if err != nil {
			return nil
		}
		return opened[l].find(key...)
	}
	if q.principals != nil {
		d.whoTheyAre()
	}
	d.closures()
	d.because = append(d.because, v.obstacles...)
	for _, at := range v.passed {
		d.row(at)
	}
	if q.principals != nil {
		for _, tap := range d.connection.Taps {
			for _, subject := range q.audiences[tap.Name] {
				d.lacks(subject)
			}
		}
	}
	return append(fewEnough(d.because), "nothing opens the row to "+r.email), err
}

// fewEnough drops repeats, and what is past the limit.
func fewEnough(reasons []string) []string {
	reasons = eachOnce(reasons)
	if more := len(reasons) - limits.AccessReasons; more > 1 {
		return append(reasons[:limits.AccessReasons], fmt.Sprintf("and %d more reasons", more))
	}
	return reasons
}

// closures names the taps that the row's access rests on and that count for nothing, whole or in part.
func (d *denial) closures() {
	if notice := NoAudience(d.connection, d.q.tap); notice != "" {
		d.say("%s", notice)
		return
	}
	if len(d.q.tap.Needs) > 0 && d.connection.PrincipalsInDoubt() {
		d.say("a dropped tap of %s said who is active, so its rows are closed until that tap is back or has left the plugin", d.connection.Name)
	}
	closed := func(name string, s control.Standing) {
		if s.ClosedAt(d.now) != "" || s.UnreadSince != 0 && (s.Staleness(d.now) >= 1 || s.Withheld > 0) {
			d.say("%s: %s", name, Problem(s, d.now))
		}
	}
	if d.q.tap.Standing.Closed == control.Unreadable {
		closed(d.q.tap.Name, d.q.tap.Standing)
	}
	for _, need := range d.q.tap.Needs {
		if closed(need.Name, need.Standing); d.connection.GrantsAbsent(need) {
			d.say("a tap of grants on %s was dropped, so any of its rows may have own grants", need.Name)
		}
		if need.Awaited {
			d.say("%s has yet to be read, so any row that it can name may have own grants; see that it is enabled, and let a sync of it end", need.Name)
		}
	}
	for _, other := range d.workspace.Connections {
		for _, t := range other.Taps {
			if len(d.q.tap.Needs) > 0 && t.FeedsDirectory() && scope.Linked(d.connection, other) {
				closed(other.Name+"."+t.Name, t.Standing)
			}
		}
	}
}

// void is a row of access.voided.
type void struct{ what, subject, target, reason, source string }

const voidColumns = "what target reason withheld source_tap source_key"

var (
	voidsOfRow     = by("connection tap resource_id", voidColumns+" subject")
	voidsOfSubject = by("connection subject", voidColumns)
)

func (d *denial) voids(l *lookup, key ...string) (found []void) {
	for _, values := range d.find(tables.Voided, l, append([]string{d.connection.Name}, key...)...) {
		v := void{what: textOf(values[0]), target: textOf(values[1]), reason: textOf(values[2]), source: fmt.Sprintf("%s %q", values[4], values[5])}
		if v.reason == "" {
			v.reason = "it is withheld, as " + whyWithheld[textOf(values[3])]
		}
		if l == voidsOfRow {
			v.subject = textOf(values[6])
		}
		found = append(found, v)
	}
	return found
}

// row explains one row on the way up: the grants that are not the reader's, and what it says that gives nothing.
func (d *denial) row(at *step) {
	var lacked []string
	holdsOne, given := false, false
	for _, values := range d.q.grants.find(d.connection.Name, at.Tap, at.Key) {
		given = given || values[3] == nil
		if subject := textOf(values[0]); d.q.holds(subject) {
			holdsOne = true
		} else if subject != "" {
			lacked = append(lacked, subject)
		}
	}
	for _, v := range d.voids(voidsOfRow, at.Tap, at.Key) {
		d.voidOn(at, v)
	}
	for _, values := range d.q.resources.find(d.connection.Name, at.Tap, at.Key) {
		if values[1] != true {
			return // the climb has said that it is closed, whatever its grants
		}
		for _, parent := range values[3].([]any) {
			if given {
				d.replaced(at, textOf(parent))
			}
		}
		if len(lacked)+len(values[2].([]any))+len(values[3].([]any)) == 0 && !holdsOne && !d.narrows(at) {
			d.say("%s has no grant, owner, audience or parent that opens it", at)
		}
	}
	if lacked = slices.Compact(slices.Sorted(slices.Values(lacked))); len(lacked) > 0 && !holdsOne {
		d.say("%s is granted to %s, and the reader is not among those", at, listed(lacked))
		for _, subject := range lacked {
			d.lacks(subject)
		}
	}
}

func (d *denial) narrows(at *step) bool {
	return d.q.gates != nil && len(d.q.gates.find(d.connection.Name, at.Tap, at.Key)) > 0
}

func (d *denial) voidOn(at *step, v void) {
	place := at.String()
	if v.source != place {
		place += ", in " + v.source + ","
	}
	switch {
	case v.what == facts.VoidParent:
		d.replaced(at, v.target)
	case v.what == facts.VoidField:
		d.say("in %s, %s", at, v.reason)
	case v.subject == "":
		d.say("a grant on %s gives nothing: %s", place, v.reason)
	case d.q.holds(v.subject):
		d.say("the grant to %s on %s gives nothing: %s", describe(v.subject), place, v.reason)
	}
}

func (d *denial) replaced(at *step, parent string) {
	d.say("%s has its own grants, so it inherits nothing from %s (unless_own_grants)", at, &step{Resource: facts.ParseResource(parent)})
}

// listed names the first few of some subjects.
func listed(subjects []string) string {
	const few = 5
	var names []string
	for _, subject := range subjects[:min(few, len(subjects))] {
		names = append(names, describe(subject))
	}
	if more := len(subjects) - few; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}
