// Package scope says which taps of a workspace derive follows, and under which annotations.
package scope

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// Follower is the name under which derive follows commit logs.
const Follower = "derive"

// format is part of every stamp. Raising it has everything derived again.
const format = 2

// LongAgo is the Standing.ValidUntil of a tap whose rows are closed for another reason than time.
const LongAgo = 1

// Tap is a tap with its serving plan, and what the other taps of its connection say of it.
type Tap struct {
	control.Tap
	// Plan lacks the followed columns, so nothing that is derived or published tells a reader of them.
	Plan *tableplan.Tap
	// Parent says that some x-accessParent names the tap, and Granted that some x-accessResource does.
	Parent, Granted bool
	// Awaited says that its grants would keep rows from opening by their parents, and that it has yet to be read.
	Awaited bool
	// Polled says that its grants would do so, and that syncs read them.
	Polled bool
	// Fields has its access annotations, in the row and in arrays.
	Fields tableplan.AccessFields
	// Needs has the taps of its connection whose rows decide who may open its own.
	Needs []*Tap
	// Stamp is a hash of the annotations and generations that its access rests on. Its rows open only while
	// its Standing has the same, so none opens by the access of the generation before a swap.
	Stamp    string
	Standing control.Standing
	// WithheldAt is the metadata of its withheld table, if it has one.
	WithheldAt string
}

// Resource reports whether the tap's rows are listed in access.resources.
func (t *Tap) Resource() bool {
	return (t.Plan.Access.Anchored || t.Parent) && t.Plan.Access.Model != tableplan.NotModeled
}

// FeedsResources reports whether the tap's rows are resources, or can make grants on any.
func (t *Tap) FeedsResources() bool { return t.Resource() || t.has(tableplan.AccessResource) }

// FeedsDirectory reports whether the tap's rows can have accounts, principals or memberships.
func (t *Tap) FeedsDirectory() bool {
	return t.Plan.Identity != nil || t.has(tableplan.AccessPrincipal) || t.has(tableplan.AccessMemberOf)
}

func (t *Tap) has(a tableplan.AccessAnnotation) bool { return t.Fields.One(a) != nil }

// Synced is false for a tap that reads an attached topic, whatever else it declares.
func (t *Tap) Synced() bool { return t.Plan.Synced && !t.Attached }

// Followed reports whether derive reads the tap's rows.
func (t *Tap) Followed() bool { return Annotated(t.Plan) || t.Resource() }

// Annotated reports whether a tap says anything of identity or access, or is the target of grants.
func Annotated(plan *tableplan.Tap) bool {
	return plan.Identity != nil || plan.Access.Anchored || len(plan.Access.Fields)+len(plan.Access.Arrays) > 0
}

// Connection is the taps of one connection.
type Connection struct {
	Name string
	Taps []*Tap
	// Stamp is a hash of the annotations of the followed taps, and empty if there are none. Derived
	// access counts only under the stamp that it was derived with, so a change closes the connection's
	// rows until they are derived again.
	Stamp string
	// Absent has the dropped taps that bore on the access of the others.
	Absent []control.Absent
}

// NewConnection works out how taps, of which only what is stored is set, bear on each other.
func NewConnection(name string, taps []*Tap, absent []control.Absent) *Connection {
	c := &Connection{Name: name, Taps: taps, Absent: bearingOn(name, absent)}
	for _, t := range taps {
		t.Fields = slices.Clone(t.Plan.Access.Fields)
		for _, array := range t.Plan.Access.Arrays {
			t.Fields = append(t.Fields, array.Fields...)
		}
		for _, f := range t.Fields {
			if target := c.Tap(f.Tap); target != nil {
				target.Parent = target.Parent || f.Annotation == tableplan.AccessParent
				target.Granted = target.Granted || f.Annotation == tableplan.AccessResource
			}
		}
	}
	hash := sha256.New()
	for _, a := range c.Absent {
		_ = json.NewEncoder(hash).Encode(a) // it has only text and flags
	}
	for _, t := range taps {
		if p := t.Plan; t.Followed() {
			_ = json.NewEncoder(hash).Encode([]any{format, t.Name, p.Provider, p.DataKind, p.Identity, p.Access}) // a plan is stored as JSON
			c.Stamp = hex.EncodeToString(hash.Sum(nil)[:8])
		}
	}
	c.stampTaps()
	return c
}

func (c *Connection) stampTaps() {
	for _, t := range c.Taps {
		if t.Tracked() {
			t.Needs = c.needsOf(t)
			t.Stamp = c.stampOf(t)
		}
	}
}

// Tap finds a tap by its name, or returns nil.
func (c *Connection) Tap(name string) *Tap {
	if i := slices.IndexFunc(c.Taps, func(t *Tap) bool { return t.Name == name }); i >= 0 {
		return c.Taps[i]
	}
	return nil
}

// Declares reports whether some tap lists the principals of a kind, or did until it was dropped.
func (c *Connection) Declares(kind string) bool { return c.lists(kind) || c.absentLists(kind) }

func (c *Connection) lists(kind string) bool {
	return slices.ContainsFunc(c.Taps, func(t *Tap) bool {
		return slices.ContainsFunc(t.Fields.All(tableplan.AccessPrincipal), func(f tableplan.AccessField) bool { return f.PrincipalKind == kind })
	})
}

// Workspace is the taps and tables of a workspace.
type Workspace struct {
	Name        string
	Connections []*Connection
	// Metadata has the location of each table's metadata, as of the same moment as the taps.
	Metadata map[control.TableName]string
	// Standings is by tap ID, and may have taps that have left.
	Standings map[string]control.Standing
	Identity  control.Identity
}

// Connection finds a connection by its name, or returns nil.
func (w *Workspace) Connection(name string) *Connection {
	if i := slices.IndexFunc(w.Connections, func(c *Connection) bool { return c.Name == name }); i >= 0 {
		return w.Connections[i]
	}
	return nil
}

// Taps lists the taps of all its connections.
func (w *Workspace) Taps() (taps []*Tap) {
	for _, c := range w.Connections {
		taps = append(taps, c.Taps...)
	}
	return taps
}

// Followed lists the taps whose rows derive reads.
func (w *Workspace) Followed() []*Tap {
	return slices.DeleteFunc(w.Taps(), func(t *Tap) bool { return !t.Followed() })
}

// Stamps has the stamp of each connection that has one, and with those that of the ignored emails.
func (w *Workspace) Stamps() map[string]string {
	stamps := map[string]string{}
	for _, c := range w.Connections {
		if c.Stamp != "" {
			stamps[c.Name] = c.Stamp
		}
	}
	if ignored := w.IgnoredStamp(); ignored != "" && len(stamps) > 0 {
		stamps[ofIgnored] = ignored
	}
	return stamps
}

// Plans gives the versions of taps' plans. A worker's cache of them is one; asking for no more than this
// keeps the worker, and Kafka with it, out of the rules that import this package.
type Plans interface {
	Plan(ctx context.Context, tapID string, version int64) (*tableplan.Tap, error)
}

// Read reads a workspace's taps and catalog as of one moment: all its connections, or only those named.
func Read(ctx context.Context, db *control.DB, plans Plans, workspace string, only ...string) (w *Workspace, err error) {
	const attempts = 5
	for range attempts { // a tap may be dropped before its plan is read, and that must not fail a reader of another
		if w, err = read(ctx, db, plans, workspace, only); !errors.Is(err, control.ErrNotFound) {
			break
		}
	}
	return w, err
}

func read(ctx context.Context, db *control.DB, plans Plans, workspace string, only []string) (*Workspace, error) {
	var pointers, hidden []control.Pointer
	var absent []control.Absent
	var taps []control.Tap
	w := &Workspace{Name: workspace, Metadata: map[control.TableName]string{}}
	err := db.View(ctx, func(tx control.Store) (err error) {
		if pointers, err = tx.Catalog.List(ctx, workspace); err != nil {
			return err
		}
		if hidden, err = tx.Catalog.List(ctx, control.Tap{Workspace: workspace}.Withheld().Catalog); err != nil {
			return err
		}
		if w.Standings, err = tx.Derived.Standings(ctx, workspace); err != nil {
			return err
		}
		if w.Identity, err = tx.Workspaces.Identity(ctx, workspace); err != nil {
			return err
		}
		if absent, err = tx.Drops.Absent(ctx, workspace); err != nil {
			return err
		}
		taps, err = tx.Taps.List(ctx, workspace)
		return err
	})
	if err != nil {
		return nil, err
	}
	withheld := map[control.TableName]string{}
	for _, p := range hidden {
		withheld[p.TableName] = p.Metadata
	}
	for _, p := range pointers {
		w.Metadata[p.TableName] = p.Metadata
	}
	byConnection := map[string][]*Tap{}
	for _, t := range taps {
		if len(only) > 0 && !slices.Contains(only, t.Connection) {
			continue
		}
		plan, err := plans.Plan(ctx, t.ID, t.PlanVersion)
		if err != nil {
			return nil, err
		}
		byConnection[t.Connection] = append(byConnection[t.Connection], &Tap{Tap: t, Plan: plan.Declared(), Standing: w.Standings[t.ID], WithheldAt: withheld[t.Withheld()]})
	}
	for _, name := range slices.Sorted(maps.Keys(byConnection)) {
		c := NewConnection(name, byConnection[name], absent)
		if err := c.findAwaited(ctx, db); err != nil {
			return nil, err
		}
		w.Connections = append(w.Connections, c)
	}
	return w, nil
}
