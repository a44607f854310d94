package access

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
)

// decider decides the rows of one tap for one reader.
type decider struct {
	tap                     *scope.Tap
	visibility              visibility
	now                     time.Time
	principals              *readerPrincipals
	rows, resources, grants *index
	withheld                *index // nil if no row of the tap is listed there
	gates, ways             *index // nil if no row that the tap rests on narrows
	// audiences has the subjects who open every row of the tap, and of each tap of its parents.
	audiences map[string][]string
	invalid   bool
	sweep     *sweep // nil until a list is decided
}

// finding is what was found for one row.
type finding struct {
	best *match // nil if the row does not open
	// obstacles says what was found that might have opened it, and did not.
	obstacles []string
	// passed has the rows that the climb looked at and that keep the reader out.
	passed []*step
}

// match is a grant that the reader holds.
type match struct {
	subject, level string
	on             *step // nil for the audience of a tap
	// openTo says that the subject opens every row of that row's tap.
	openTo bool
	// also has the other grants that a narrowed row needs. None has a lower level.
	also []*match
}

// rank is the place of the level in facts.Levels. That of no match is the place of none.
func (m *match) rank() int {
	if m == nil {
		return 0
	}
	return slices.Index(facts.Levels, m.level)
}

// step is a row on the way up from the one asked about.
type step struct {
	facts.Resource
	below *step
}

func (s *step) String() string { return fmt.Sprintf("%s %q", s.Tap, s.Key) }

func (v *finding) note(format string, args ...any) {
	v.obstacles = append(v.obstacles, fmt.Sprintf(format, args...))
}

func (q *decider) decide(asked Version) (v finding) {
	versions := q.rows.find(asked.Key)
	if asked.LoadedAt != 0 {
		versions = slices.DeleteFunc(versions, func(values []any) bool { return values[0].(time.Time).UnixMicro() != asked.LoadedAt })
	}
	var withheld [][]any
	if q.withheld != nil {
		withheld = q.withheld.find(q.tap.Connection, q.tap.Name, asked.Key)
	}
	switch {
	case len(versions) == 0: // Check has found that out already
	case q.invalid && q.tap.Standing.Stamp != q.tap.Stamp:
		v.note("the annotations or tables of %s have changed, and its access is not derived again yet", q.tap.Connection)
	case q.invalid && q.tap.Standing.ValidUntil == scope.LongAgo:
		v.note("%s is closed, as it cannot be told what a tap that it rests on would forbid", q.tap.Name)
	case q.invalid:
		v.note("the access that was derived for %s is stale, and derive has not renewed it", q.tap.Name)
	case len(withheld) > 0:
		v.note("%s %q is closed, as %s", q.tap.Name, asked.Key, whyWithheld[textOf(withheld[0][0])])
	case q.visibility == toEveryReader:
		v.best = &match{subject: facts.Anyone, level: facts.Read}
	case q.visibility == toNobody:
		v.note("%s opens to nobody", q.tap.Name)
	case q.visibility == rowByRow:
		for _, values := range versions {
			q.climb(&v, asked.Key, values[0].(time.Time))
		}
	default:
		v.best = q.everywhere(&v, q.tap.Name, nil)
	}
	return v
}

// audiencesOf gives decider.audiences. Where a tap of parents opens to source_users, that is a grant on each row.
func audiencesOf(t *scope.Tap) map[string][]string {
	audiences := map[string][]string{t.Name: audienceOf(t)}
	for _, need := range t.Needs {
		if need != t && need.Parent {
			audiences[need.Name] = facts.OpenTo(&need.Plan.Access)
		}
	}
	return audiences
}

// everywhere finds a subject of the reader's that opens every row of a tap. The row may be nil.
func (q *decider) everywhere(v *finding, tap string, on *step) *match {
	subjects := q.audiences[tap]
	if i := slices.IndexFunc(subjects, q.holds); i >= 0 {
		return &match{subject: subjects[i], level: facts.Read, on: on, openTo: true}
	}
	if tap == q.tap.Name && (on == nil || on.below == nil) {
		for _, subject := range subjects {
			v.note("every row of %s is open to %s, which does not take in the reader", tap, describe(subject))
		}
	}
	return nil
}

func (q *decider) holds(subject string) bool {
	if q.principals.asked != nil {
		q.principals.asked[subject] = true
	}
	_, held := q.principals.holders[subject]
	return held
}

// readerPrincipals is who a reader is in a connection.
type readerPrincipals struct {
	users   []user
	holders map[string]user      // by subject
	expired map[string]time.Time // by subject
	// asked, if it is not nil, gathers the subjects that decisions ask about.
	asked map[string]bool
}

// user is a user principal that the reader is. Its zero value is the reader as anyone.
type user struct{ id, linkedFrom string }

func (r *Reader) principalsIn(ctx context.Context, c *scope.Connection) (*readerPrincipals, error) {
	if s := r.principals[c.Name]; s != nil {
		return s, nil
	}
	readers, err := r.derived(ctx, tables.Readers)
	if err != nil {
		return nil, err
	}
	s := &readerPrincipals{holders: map[string]user{}, expired: map[string]time.Time{}}
	for _, values := range append(readers.find(c.Name, r.email), readers.find(c.Name, tables.EveryReader)...) {
		if values[0] != c.Stamp {
			continue
		}
		u := user{textOf(values[1]), textOf(values[2])}
		if u.id != "" && !slices.Contains(s.users, u) {
			s.users = append(s.users, u)
		}
		expiry, expires := values[4].(time.Time)
		for _, subject := range values[3].([]any) {
			if expires && !expiry.After(r.now) {
				s.expired[subject.(string)] = expiry
			} else {
				s.holders[subject.(string)] = u
			}
		}
	}
	r.principals[c.Name] = s
	return s, nil
}
