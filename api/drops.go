package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive"
	"github.com/taplake/taplake/stages/plan"
	"github.com/taplake/taplake/stages/publish"
	"github.com/taplake/taplake/stages/sync/files"
)

// DropRequest names a connection or a workspace to drop.
type DropRequest struct {
	ByName
	Confirm bool `json:"confirm,omitempty" doc:"Without it nothing changes, and the reply says what would go"`
}

// TapDropRequest names a tap to drop, which may have left its plugin.
type TapDropRequest struct {
	TapPath
	Confirm bool `json:"confirm,omitempty" doc:"Without it nothing changes, and the reply says what would go"`
}

// DropTap drops one tap. Its plugin may go on declaring it, and the next apply then makes it again.
var DropTap = Route[TapDropRequest, Dropped]{
	Name: "dropTap", Method: http.MethodPost, Path: tapRoute + "/drop", Needs: Admin,
	Summary: "Drop a tap, with its tables, files and own topics",
	Handle: func(c *Call, in TapDropRequest) (Dropped, error) {
		name, err := c.tapToDrop(in.TapPath)
		if err != nil {
			return Dropped{}, err
		}
		act := c.entry("tap drop", in.Connection+"."+name, "")
		return c.drop(control.Extent{Workspace: c.Workspace, Connection: in.Connection, Tap: name}, act, in.Confirm)
	},
}

// DropConnection drops a connection.
var DropConnection = Route[DropRequest, Dropped]{
	Name: "dropConnection", Method: http.MethodPost, Path: "/api/connections/{name}/drop", Needs: Admin,
	Summary: "Drop a connection, with its taps, its config and its OAuth grants",
	Handle: func(c *Call, in DropRequest) (Dropped, error) {
		return c.drop(control.Extent{Workspace: c.Workspace, Connection: in.Name}, c.entry("connection drop", in.Name, ""), in.Confirm)
	},
}

// DropWorkspace drops a workspace. It takes the same right as creating one.
var DropWorkspace = Route[DropRequest, Dropped]{
	Name: "dropWorkspace", Method: http.MethodPost, Path: "/api/workspaces/{name}/drop", Needs: Admin,
	Summary: "Drop a workspace, with its connections, tokens and mirrors, with a token that spans all",
	Handle: func(c *Call, in DropRequest) (Dropped, error) {
		switch {
		case !c.Token.Opens(in.Name):
			return Dropped{}, NotFound("workspace %s: not found", in.Name)
		case !c.Token.spansAll():
			return Dropped{}, Forbidden("only a token that spans all workspaces can drop one")
		case in.Name == DefaultWorkspace:
			return Dropped{}, Conflict("the workspace %s cannot be dropped, as every request that names none goes to it; "+
				"empty it with `taplake connection drop`, `token revoke` and `mirror remove`", DefaultWorkspace)
		}
		return c.drop(control.Extent{Workspace: in.Name}, control.Act{Workspace: in.Name, Action: control.WorkspaceDropped, Subject: in.Name}, in.Confirm)
	},
}

// tapToDrop finds a tap's name as its plugin spells it.
func (c *Call) tapToDrop(path TapPath) (string, error) {
	held, err := c.DB.Drops.Holdings(c, control.Extent{Workspace: c.Workspace, Connection: path.Connection})
	if err != nil {
		return "", err
	}
	names := tapNames(held.Taps)
	if i := files.MatchName(path.Tap, names); i >= 0 {
		return names[i], nil
	}
	return "", NotFound("%s has no tap %q; it has: %s", path.Connection, path.Tap, cmp.Or(strings.Join(names, ", "), "none"))
}

// drop says what an extent holds and, with confirm, drops it and waits until no stage shows it.
func (c *Call) drop(e control.Extent, act control.Act, confirm bool) (Dropped, error) {
	out, err := c.previewDrop(e)
	if err != nil || !confirm {
		return out, err
	}
	act.Detail = out.Summary()
	d, err := c.takeAway(e, act)
	if err != nil {
		return out, err
	}
	c.Announce(c, "")
	c.Notices.Send(c, worker.Notice{Kind: worker.Requested, Workspace: e.Workspace})
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c), time.Minute)
	defer cancel()
	if err := c.Revocations.AddDropped(ctx, d); err != nil {
		return out, Unavailable("%s is dropped, but an older backup would bring back its tokens; restart the API once the warehouse answers: %v", act.Subject, err)
	}
	out.Done = true
	return out, c.awaitDrop(d, act.Subject, &out)
}

// takeAway is the drop's one transaction. It locks much, so it may meet a worker's in the other order.
func (c *Call) takeAway(e control.Extent, act control.Act) (d control.Drop, err error) {
	const attempts = 5
	for range attempts {
		err = c.audited(act, func(tx control.Store) error {
			held, err := tx.Drops.Lock(c, e)
			if err != nil {
				return err
			}
			if e.Tap != "" {
				err = c.leaveConnection(tx, held)
			} else {
				err = c.addUnserved(tx, &held)
			}
			if err == nil {
				d, err = tx.Drops.Take(c, held, tables.WriterMark(e.Workspace))
			}
			if err != nil {
				return err
			}
			// Derive deletes a tap's rows by itself. This has it rid its files and snapshots of them too.
			if derived, _, err := tx.Drops.Shown(c, d); err != nil || !derived {
				return err
			}
			return tx.Purges.Ask(c, tables.WriterID(derive.Name, e.Workspace), d.Taps[0])
		})
		if !control.Deadlocked(err) {
			break
		}
	}
	return d, err
}

// leaveConnection takes a tap out of what its connection wants. The plan stage passes over a tap that has no ID there.
func (c *Call) leaveConnection(tx control.Store, held control.Holdings) error {
	if len(held.Taps) == 0 {
		return NotFound("%s has no tap %q any more", held.Connection, held.Tap)
	}
	if err := tx.Drops.NoteAbsent(c, held.Taps[0]); err != nil {
		return err
	}
	return tx.Connections.Amend(c, held.Connections[0].ID, func(spec *control.Spec) {
		if config := spec.Taps[held.Tap].Config; config != nil && len(syncedThrough(*spec, held.Tap)) > 0 {
			spec.Taps[held.Tap] = control.TapSpec{Config: config}
			return
		}
		delete(spec.Taps, held.Tap)
		parts := syncedParts(spec)
		spec.Unvetted = slices.DeleteFunc(spec.Unvetted, func(name string) bool { return parts[name] == nil })
	})
}

// syncedThrough lists the taps whose syncs read the source of another. Its config says which parents they get.
func syncedThrough(spec control.Spec, parent string) (children []string) {
	p, err := plugin.Parse(spec.Plugin)
	if err != nil {
		return nil // it does not sync either
	}
	for _, tap := range p.Taps {
		for above := &tap; above != nil && spec.Taps[tap.Name].ID != "" && tap.Name != parent; above = p.Tap(above.Parent) {
			if above.Name == parent || above.Sync.StartOverOnNew == parent {
				children = append(children, tap.Name)
				break
			}
		}
	}
	return children
}

func (c *Call) addUnserved(tx control.Store, held *control.Holdings) error {
	for _, connection := range held.Connections {
		taps, err := plan.Unserved(c, c.Env, tx, connection)
		if err != nil {
			return err
		}
		for _, tap := range taps {
			held.Taps = append(held.Taps, tap)
			for _, name := range tap.OwnTopics() {
				held.Topics = append(held.Topics, control.OwnTopic{Name: name})
			}
		}
	}
	return nil
}

// awaitDrop waits for the stages to follow a drop, and puts in its reply what they had to leave.
func (c *Call) awaitDrop(d control.Drop, subject string, out *Dropped) error {
	notices, cancel := c.Notices.Subscribe("", worker.Changed, worker.Derived, worker.Published)
	defer cancel()
	giveUp := time.Now().Add(c.patience())
	for tick := time.Tick(lookEvery / 5); c.Err() == nil; worker.Await(c, notices, nil, tick, c.Draining) {
		now, err := c.DB.Drops.Get(c, d.ID)
		if errors.Is(err, control.ErrNotFound) {
			return nil // even its files have gone
		} else if err != nil {
			return err
		}
		awaited, err := c.stageBehind(now)
		if err != nil {
			return err
		}
		late := time.Now().After(giveUp) || c.draining()
		if awaited != "" && late {
			return Unavailable("%s is dropped, and the rest follows by itself, but it waits for %s; does that stage have a worker?", subject, awaited)
		}
		mirrors, hopeful, err := c.mirrorsBehind(now)
		if err != nil || awaited == "" && (!hopeful || late) {
			out.keep(now.Topics)
			for _, name := range mirrors {
				out.note("the mirror %s has yet to drop its copies of the tables, and keeps their files until it has", name)
			}
			return err
		}
	}
	return c.Err()
}

// stageBehind says which stage has yet to follow a drop, and with what.
func (c *Call) stageBehind(d control.Drop) (string, error) {
	if d.TidiedAt == 0 {
		return plan.Name + " to delete its topics", nil
	}
	switch derived, published, err := c.DB.Drops.Shown(c, d); {
	case err != nil, d.WriterMark != "":
		return "", err
	case derived:
		return derive.Name + " to take it out of identity and access", nil
	case published:
		c.AskForCatalog(c, d.Workspace)
		return publish.Name + " to take it out of the catalog", nil
	}
	return "", nil
}

// mirrorsBehind names the mirrors that may still show a dropped table. It reports whether one of them is at work on that.
func (c *Call) mirrorsBehind(d control.Drop) (names []string, hopeful bool, err error) {
	all, err := c.DB.Mirrors.All(c)
	for _, m := range all {
		if m.Workspace != d.Workspace {
			continue
		}
		pins, err := c.DB.Mirrors.Pins(c, m.ID)
		if err != nil {
			return nil, false, err
		}
		if slices.ContainsFunc(pins, func(p control.Pin) bool { return slices.Contains(d.Folders, control.TableLocation(p.Metadata)) }) {
			name, _, _ := strings.Cut(m.Name, "/")
			failing := slices.ContainsFunc(m.Progress.Late, func(t control.LateTable) bool { return t.Problem != "" })
			names, hopeful = append(names, name), hopeful || !failing && m.LeasedUntil > time.Now().UnixMilli()
		}
	}
	return names, hopeful, err
}

// wasDropped reports whether a tap of the workspace has just been dropped.
func (c *Call) wasDropped(tapID string) bool {
	all, _ := c.DB.Drops.List(c) // the caller has another error to give
	return slices.ContainsFunc(all, func(d control.Drop) bool { return d.Workspace == c.Workspace && slices.Contains(d.TapIDs(), tapID) })
}

// specOf is what a connection wants of a tap that a request is about to change.
func specOf(spec *control.Spec, name string) (control.TapSpec, error) {
	if spec.Taps[name].ID == "" {
		return control.TapSpec{}, fmt.Errorf("the tap %s has been dropped: %w", name, control.ErrNotFound)
	}
	return spec.Taps[name], nil
}
