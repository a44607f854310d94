package access

import (
	"context"
	"fmt"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/tables"
)

// Opener is someone who can open a row.
type Opener struct {
	Email string `json:"email" doc:"The reader, or * for every reader, whether any source knows them or not"`
	Level string `json:"level" doc:"The highest that they have: read, comment, write, admin or owner"`
}

// Listing names a row, and a stretch of those who can open it.
type Listing struct {
	Workspace, Connection string
	// Tap and Key are as Reader.Check takes them.
	Tap, Key string
	// After is the last email that is known already, and Limit the most to list.
	After string
	Limit int
}

// Who lists those who can open a row, by email. A row that does not exist is control.ErrNotFound.
//
// It does not work down from the row's grants. It puts the question of Check to every email that the connection
// knows, and to a stranger, so the two cannot disagree.
func (c *Checker) Who(ctx context.Context, l Listing) ([]Opener, error) {
	stranger, err := c.open(ctx, l.Workspace, tables.EveryReader)
	if err != nil {
		return nil, err
	}
	l.Connection, l.Tap = stranger.unqualified(l.Connection, l.Tap)
	q, err := stranger.ask(ctx, l.Connection, l.Tap, l.Key)
	switch {
	case err != nil || q.history:
		return nil, err
	case q.missing:
		return nil, fmt.Errorf("%s.%s has no row with that key: %w", l.Connection, q.tap.Name, control.ErrNotFound)
	}
	emails, err := stranger.emailsIn(ctx, l.Connection)
	if err != nil {
		return nil, err
	}
	var found []Opener
	levels := newLevels(q)
	for _, email := range emails {
		if email <= l.After {
			continue
		}
		if len(found) == l.Limit || ctx.Err() != nil {
			break
		}
		var principals *readerPrincipals
		if q.principals != nil {
			if principals, err = stranger.as(email).principalsIn(ctx, stranger.workspace.Connection(l.Connection)); err != nil {
				return nil, err
			}
		}
		if level := levels.of(principals); level != "" {
			found = append(found, Opener{email, level})
		}
	}
	return found, ctx.Err()
}

// as is another reader's view as of the same moment.
func (r *Reader) as(email string) *Reader {
	other := *r
	other.email, other.principals, other.deciders = email, map[string]*readerPrincipals{}, nil
	return &other
}

var readersOfConnection = by("connection", "email")

// emailsIn lists the readers who are users of a connection, and tables.EveryReader, in order.
func (r *Reader) emailsIn(ctx context.Context, connection string) ([]string, error) {
	emails := []string{tables.EveryReader}
	if !hasDerived(r.workspace) {
		return emails, nil
	}
	readers, err := r.openDerived(ctx, tables.Readers, readersOfConnection)
	if err != nil {
		return nil, err
	}
	for _, values := range readers.find(connection) {
		emails = append(emails, textOf(values[0]))
	}
	slices.Sort(emails)
	return slices.Compact(emails), nil
}

// openDerived finds the rows of a derived table in another way than decisions do.
func (r *Reader) openDerived(ctx context.Context, t *tables.Table, l *lookup) (*index, error) {
	name := t.In(r.workspace.Name)
	x, err := r.indexer.open(ctx, r.workspace.Metadata[name], l)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return x, nil
}

// levels decides one row for many readers. A decision depends on a reader only through the subjects that it asks
// about, so readers who hold the same of those share one.
type levels struct {
	question
	asked  map[string]bool   // by any decision so far
	byHeld map[string]string // by the subjects of asked that a reader holds
}

func newLevels(q question) *levels {
	own := *q.decider
	q.decider = &own
	own.resources, own.grants = own.resources.remembering(), own.grants.remembering()
	return &levels{question: q, asked: map[string]bool{}, byHeld: map[string]string{}}
}

// of is empty for a reader who cannot open the row. The principals are nil if the tap's rows do not depend on them.
func (l *levels) of(p *readerPrincipals) string {
	level, known := l.byHeld[l.heldBy(p)]
	if known {
		return level
	}
	before := len(l.asked)
	if l.principals = p; p != nil {
		p.asked = l.asked
	}
	if v := l.decide(Version{Key: l.key}); v.best != nil {
		level = v.best.level
	}
	if len(l.asked) > before { // the readers that were alike may differ in these
		clear(l.byHeld)
	}
	l.byHeld[l.heldBy(p)] = level
	return level
}

func (l *levels) heldBy(p *readerPrincipals) string {
	if p == nil {
		return ""
	}
	var held []string
	for subject := range p.holders {
		if l.asked[subject] {
			held = append(held, subject)
		}
	}
	slices.Sort(held)
	return fmt.Sprintf("%q", held)
}
