package access

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
)

// ErrNoEmail is returned, wrapped, for a reader that is not an email.
var ErrNoEmail = errors.New("a reader is an email")

// ReaderEmail is the form of a reader's email that the tables hold.
func ReaderEmail(text string) (string, error) {
	email := facts.Email(text)
	if email == "" {
		return "", fmt.Errorf("%w, and %q is not one", ErrNoEmail, text)
	}
	return email, nil
}

// Checker answers for single rows. It indexes the files that it reads, in memory, so only the first
// check after a large commit is slow. Keep one for the process; it is safe for concurrent use.
type Checker struct {
	// ReadyBy is when a process that has just started stops waiting for derive. See Workspace.
	ReadyBy time.Time
	// Now is the clock by which access expires.
	Now func() time.Time

	env     *worker.Env
	indexer indexer
}

// NewChecker makes a Checker.
func NewChecker(env *worker.Env, store objects.Store) *Checker {
	const startUp = 5 * time.Second
	return &Checker{ReadyBy: time.Now().Add(startUp), Now: time.Now, env: env, indexer: indexer{store: store}}
}

// Reader is one reader's view of a workspace as of one moment. Make one for each request.
type Reader struct {
	email      string
	workspace  *scope.Workspace
	now        time.Time
	indexer    *indexer
	indexes    map[control.TableName]*index
	principals map[string]*readerPrincipals // by connection
	deciders   map[*scope.Tap]*decider
	numbering  *numbering // nil until a list is decided
}

// Reader starts to answer for an email.
func (c *Checker) Reader(ctx context.Context, workspace, email string) (*Reader, error) {
	email, err := ReaderEmail(email)
	if err != nil {
		return nil, err
	}
	return c.open(ctx, workspace, email)
}

func (c *Checker) open(ctx context.Context, workspace, email string) (r *Reader, err error) {
	r = &Reader{
		email: email, indexer: &c.indexer,
		indexes: map[control.TableName]*index{}, principals: map[string]*readerPrincipals{}, deciders: map[*scope.Tap]*decider{},
	}
	r.workspace, err = c.Workspace(ctx, workspace)
	r.now = c.Now()
	return r, err
}

// Workspace is the taps and tables as of the reader's moment. The caller must not change them.
func (r *Reader) Workspace() *scope.Workspace { return r.workspace }

// Version is a row's key as text, and its _parable_loaded_at in Unix microseconds.
type Version struct {
	Key string
	// LoadedAt, if it is not zero, must be that of the row as it is now. Give it for a copy of the row,
	// such as a search index holds, so that an old text never shows by the access of a newer one.
	LoadedAt int64
}

// CanOpen reports for each of some rows of a tap whether the reader can open it. A tap or a row that
// does not exist does not open.
func (r *Reader) CanOpen(ctx context.Context, connection, tap string, rows []Version) ([]bool, error) {
	open := make([]bool, len(rows))
	q, err := r.deciderFor(ctx, connection, tap)
	if errors.Is(err, control.ErrNotFound) {
		return open, nil
	}
	if err != nil {
		return nil, err
	}
	for i, version := range rows {
		open[i] = q.decide(version).best != nil
	}
	return open, nil
}

// How each derived table is searched.
var lookups = map[*tables.Table]*lookup{
	tables.Readers:              by("connection email", "stamp principal_id linked_from subjects expires_at"),
	tables.Resources:            by("connection tap resource_id", "version active inherits_from falls_back_on withheld"),
	tables.WithheldRows:         by("connection tap resource_id", "reason"),
	tables.Grants:               by("connection tap resource_id", "opens_to level expires_at resource_version subject_kind discoverable"),
	tables.Gates:                by("connection tap resource_id", "version restricted gates gate opens_to"),
	tables.Ways:                 by("connection parent tap", "way"),
	tables.EffectiveMemberships: by("connection member_kind member_id", "group_kind group_id via_kind via_id"),
	tables.Principals:           by("connection kind principal_id", "names"),
}

func (r *Reader) derived(ctx context.Context, t *tables.Table) (*index, error) {
	return r.index(ctx, t.In(r.workspace.Name), lookups[t])
}

func (r *Reader) index(ctx context.Context, name control.TableName, l *lookup) (x *index, err error) {
	if x = r.indexes[name]; x == nil {
		if x, err = r.indexer.open(ctx, r.workspace.Metadata[name], l); err != nil {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
		r.indexes[name] = x
	}
	return x, nil
}

// deciderFor opens what it takes to answer for the rows of a tap.
func (r *Reader) deciderFor(ctx context.Context, connection, tap string) (q *decider, err error) {
	c := r.workspace.Connection(connection)
	if c == nil || c.Tap(tap) == nil {
		return nil, fmt.Errorf("tap %s.%s: %w", connection, tap, control.ErrNotFound)
	}
	t := c.Tap(tap)
	if q = r.deciders[t]; q == nil {
		if q, err = r.newDecider(ctx, c, t); err != nil {
			return nil, err
		}
		r.deciders[t] = q
	}
	return q, nil
}

func (r *Reader) newDecider(ctx context.Context, c *scope.Connection, t *scope.Tap) (q *decider, err error) {
	q, main := &decider{tap: t, visibility: visibilityOf(r.workspace, c, t), now: r.now, audiences: audiencesOf(t)}, t.Plan.Main()
	q.rows, err = r.index(ctx, t.Table(main.Name), &lookup{by: main.MergeKey[:1], values: []string{tableplan.LoadedAtColumn}})
	if q.invalid = q.visibility != toNobody && gated(t) && !valid(t, r.now); q.invalid {
		return q, err
	}
	if err == nil && q.visibility != toNobody && q.visibility != rowByRow && t.Standing.Withheld > 0 {
		q.withheld, err = r.derived(ctx, tables.WithheldRows)
	}
	if err == nil && (q.visibility == toSubjects || q.visibility == rowByRow) {
		q.principals, err = r.principalsIn(ctx, c)
	}
	if err == nil && q.visibility == rowByRow {
		if q.resources, err = r.derived(ctx, tables.Resources); err == nil {
			q.grants, err = r.derived(ctx, tables.Grants)
		}
	}
	if err == nil && q.visibility == rowByRow && (t.Narrows() || t.UnderNarrowing()) {
		if q.gates, err = r.derived(ctx, tables.Gates); err == nil {
			q.ways, err = r.derived(ctx, tables.Ways)
		}
	}
	return q, err
}

// textOf is a decoded text value, and empty for a null.
func textOf(value any) string {
	text, _ := value.(string)
	return text
}
