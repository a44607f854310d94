package access

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/pipeline/worker"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/stages/derive/facts"
	"github.com/taplake/taplake/stages/derive/scope"
	"github.com/taplake/taplake/stages/derive/tables"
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
	env     *worker.Env
	indexer indexer
}

// NewChecker makes a Checker.
func NewChecker(env *worker.Env, store objects.Store) *Checker {
	return &Checker{env: env, indexer: indexer{store: store}}
}

// Reader is one reader's view of a workspace as of one moment. Make one for each request.
type Reader struct {
	email     string
	workspace *scope.Workspace
	now       time.Time
	indexer   *indexer
	indexes   map[control.TableName]*index
	standings map[string]*standing // by connection
}

// Reader starts to answer for an email.
func (c *Checker) Reader(ctx context.Context, workspace, email string) (r *Reader, err error) {
	r = &Reader{now: time.Now(), indexer: &c.indexer, indexes: map[control.TableName]*index{}, standings: map[string]*standing{}}
	if r.email, err = ReaderEmail(email); err != nil {
		return nil, err
	}
	r.workspace, err = scope.Read(ctx, c.env, workspace)
	return r, err
}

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
	q, err := r.inquire(ctx, connection, tap)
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
	tables.Readers:              by("connection email", "stamp principal_id linked_from subjects"),
	tables.Resources:            by("connection tap resource_id", "version active inherits_from falls_back_on"),
	tables.Grants:               by("connection tap resource_id", "opens_to level expires_at resource_version subject_kind discoverable"),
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

// inquire opens what it takes to answer for the rows of a tap.
func (r *Reader) inquire(ctx context.Context, connection, tap string) (q *inquiry, err error) {
	c := r.workspace.Connection(connection)
	if c == nil || c.Tap(tap) == nil {
		return nil, fmt.Errorf("tap %s.%s: %w", connection, tap, control.ErrNotFound)
	}
	t := c.Tap(tap)
	q, main := &inquiry{tap: t, opening: openingOf(r.workspace, c, t), now: r.now}, t.Plan.Main()
	q.rows, err = r.index(ctx, t.Table(main.Name), &lookup{main.MergeKey[:1], []string{tableplan.LoadedAtColumn}})
	if err == nil && (q.opening == toSourceUsers || q.opening == rowByRow) {
		q.standing, err = r.standingIn(ctx, c)
	}
	if err == nil && q.opening == rowByRow {
		if q.resources, err = r.derived(ctx, tables.Resources); err == nil {
			q.grants, err = r.derived(ctx, tables.Grants)
		}
	}
	return q, err
}

// standing is who a reader is in a connection.
type standing struct {
	// current says that the connection is derived under its present annotations.
	current bool
	users   []user
	holders map[string]user // by subject
}

// user is a user principal that the reader is. Its zero value is the reader as anyone.
type user struct{ id, linkedFrom string }

func (r *Reader) standingIn(ctx context.Context, c *scope.Connection) (*standing, error) {
	if s := r.standings[c.Name]; s != nil {
		return s, nil
	}
	readers, err := r.derived(ctx, tables.Readers)
	if err != nil {
		return nil, err
	}
	s := &standing{holders: map[string]user{}}
	for _, values := range append(readers.find(c.Name, r.email), readers.find(c.Name, tables.EveryReader)...) {
		if values[0] != c.Stamp {
			continue
		}
		u := user{textOf(values[1]), textOf(values[2])}
		if s.current = true; u.id != "" {
			s.users = append(s.users, u)
		}
		for _, subject := range values[3].([]any) {
			s.holders[subject.(string)] = u
		}
	}
	r.standings[c.Name] = s
	return s, nil
}

// textOf is a decoded text value, and empty for a null.
func textOf(value any) string {
	text, _ := value.(string)
	return text
}
