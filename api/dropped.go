package api

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/stages/check"
)

// Dropped is what a drop takes, or would.
type Dropped struct {
	Done        bool           `json:"done" doc:"False for a preview"`
	Connections []string       `json:"connections"`
	Taps        []string       `json:"taps" doc:"Those that have left their plugin too"`
	Tables      []DroppedTable `json:"tables"`
	Topics      []string       `json:"topics" doc:"Those of taplake's own that are deleted"`
	KeptTopics  []KeptTopic    `json:"keptTopics"`
	Unread      int64          `json:"unread" doc:"Messages in those topics that no table has yet"`
	Tokens      int            `json:"tokens"`
	Grants      int            `json:"grants" doc:"Stored OAuth grants"`
	Mirrors     []string       `json:"mirrors"`
	Rebuilds    int            `json:"rebuilds" doc:"Those that wait or run"`
	Syncs       int            `json:"syncs" doc:"Those that wait or run"`
	Notes       []string       `json:"notes" doc:"What the drop means for things that stay"`
}

// DroppedTable is a table as its current snapshot has it.
type DroppedTable struct {
	Name  string `json:"name"`
	Rows  int64  `json:"rows"`
	Bytes int64  `json:"bytes"`
}

// KeptTopic is a topic of a dropped tap that stays.
type KeptTopic struct {
	Name string `json:"name"`
	Why  string `json:"why"`
}

// Summary counts what goes, in words.
func (d Dropped) Summary() string {
	var rows int64
	for _, t := range d.Tables {
		rows += t.Rows
	}
	parts := []string{counted(len(d.Taps), "tap"), counted(len(d.Tables), "table") + " with " + counted(rows, "row"), counted(len(d.Topics), "topic")}
	if d.Unread > 0 {
		parts[2] += " with " + counted(d.Unread, "unread message")
	}
	if len(d.Connections) > 0 {
		parts = slices.Insert(parts, 0, counted(len(d.Connections), "connection"))
	}
	for _, other := range []struct {
		count int
		noun  string
	}{{d.Tokens, "token"}, {d.Grants, "OAuth grant"}, {len(d.Mirrors), "mirror"}, {d.Rebuilds, "unfinished rebuild"}, {d.Syncs, "unfinished sync"}} {
		if other.count > 0 {
			parts = append(parts, counted(other.count, other.noun))
		}
	}
	return strings.Join(parts, ", ")
}

func counted[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (d *Dropped) note(format string, args ...any) {
	d.Notes = append(d.Notes, fmt.Sprintf(format, args...))
}

// keep moves the topics that must stay from those that go.
func (d *Dropped) keep(topics []control.OwnTopic) {
	for _, t := range topics {
		if i := slices.Index(d.Topics, t.Name); i >= 0 && t.Stays != "" {
			d.Topics, d.KeptTopics = slices.Delete(d.Topics, i, i+1), append(d.KeptTopics, KeptTopic{t.Name, t.Stays})
		}
	}
}

// previewDrop needs only the database. It counts nothing of what Kafka or the warehouse does not tell, so that whatever
// is damaged can still be dropped.
func (c *Call) previewDrop(e control.Extent) (out Dropped, err error) {
	var held control.Holdings
	out = Dropped{Connections: []string{}, Taps: []string{}, Topics: []string{}, KeptTopics: []KeptTopic{}, Mirrors: []string{}, Notes: []string{}}
	err = c.DB.View(c, func(tx control.Store) (err error) {
		if held, err = tx.Drops.Holdings(c, e); err != nil {
			return err
		}
		for _, tap := range held.Taps {
			if err := out.addTap(c, tx, tap); err != nil {
				return err
			}
		}
		return out.addNotes(c, tx, held)
	})
	if err != nil {
		return out, err
	}
	if out.Tokens, out.Grants = len(held.Tokens), held.Grants; e.Tap == "" {
		out.Connections = append(out.Connections, mapped(held.Connections, func(c control.Connection) string { return c.Name })...)
	}
	out.Mirrors = append(out.Mirrors, mapped(held.Mirrors, func(m control.Mirror) string { return m.Name })...)
	out.keep(held.Topics)
	c.measureDrop(held, &out)
	return out, nil
}

func (d *Dropped) addTap(ctx context.Context, tx control.Store, tap control.Tap) error {
	d.Taps = append(d.Taps, tap.Connection+"."+tap.Name)
	d.Topics = append(d.Topics, tap.OwnTopics()...)
	if kept := (KeptTopic{tap.Topic, "it is attached"}); tap.Attached && !slices.Contains(d.KeptTopics, kept) {
		d.KeptTopics = append(d.KeptTopics, kept)
	}
	rebuilds, err := tx.Rebuilds.OfTap(ctx, tap.ID)
	if err != nil {
		return err
	}
	for _, r := range rebuilds {
		if r.State.Runs() || r.State.Waits() {
			d.Rebuilds++
		}
	}
	syncs, err := tx.Syncs.List(ctx, tap.ID)
	for _, s := range syncs {
		if s.Open() {
			d.Syncs++
		}
	}
	return err
}

func (d *Dropped) addNotes(ctx context.Context, tx control.Store, held control.Holdings) error {
	// One of its taps may be attached to the topic of another, and that topic goes with them.
	d.KeptTopics = slices.DeleteFunc(d.KeptTopics, func(t KeptTopic) bool { return slices.Contains(d.Topics, t.Name) })
	if held.Grants > 0 {
		d.note("a source that replaces its refresh token with each use will need a new one")
	}
	erasures, err := tx.Erasures.OfWorkspace(ctx, held.Workspace)
	if err != nil {
		return err
	}
	var listed int64
	for _, e := range erasures {
		if slices.ContainsFunc(held.Taps, func(t control.Tap) bool { return t.ID == e.TapID }) {
			listed += e.Listed
		}
	}
	if listed > 0 {
		d.note("the list of %s goes too, so a new tap would take their records; erase them again there", counted(listed, "erased key"))
	}
	if held.Tap == "" || len(held.Taps) == 0 {
		return nil
	}
	live, err := tx.Taps.List(ctx, held.Workspace)
	if err != nil || !slices.ContainsFunc(live, func(t control.Tap) bool { return t.ID == held.Taps[0].ID }) {
		return err
	}
	d.note("the plugin still declares %s, so the next apply makes it again, empty", held.Tap)
	spec, err := tx.Connections.ServingSpec(ctx, held.Connections[0].ID)
	if err != nil {
		return err
	}
	if children := syncedThrough(spec, held.Tap); len(children) > 0 {
		d.note("its source is still read to sync %s, so its config stays", strings.Join(children, ", "))
	}
	return d.noteClosing(ctx, tx, held, live)
}

// noteClosing names the taps whose access rests on the one that goes.
func (d *Dropped) noteClosing(ctx context.Context, tx control.Store, held control.Holdings, live []control.Tap) error {
	var taps []*scope.Tap
	for _, t := range live {
		if t.Connection != held.Connection {
			continue
		}
		plan, err := tx.Plans.Get(ctx, t.ID, t.PlanVersion)
		if err != nil {
			return err
		}
		taps = append(taps, &scope.Tap{Tap: t, Plan: plan})
	}
	connection := scope.NewConnection(held.Connection, taps, nil)
	var resting []string
	for _, t := range taps {
		if t.Name != held.Tap && slices.Contains(t.Needs, connection.Tap(held.Tap)) {
			resting = append(resting, t.Name)
		}
	}
	if len(resting) > 0 {
		d.note("access to %s rests on it, so readers lose the rows that it opened", strings.Join(resting, ", "))
	}
	return nil
}

// measureDrop counts the rows of the tables, and the messages that wait in the topics which go.
func (c *Call) measureDrop(held control.Holdings, out *Dropped) {
	ctx, cancel := context.WithTimeout(c, 2*lagTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(parallelTaps)
	out.Tables = make([]DroppedTable, len(held.Tables))
	for i, p := range held.Tables {
		group.Go(func() error {
			out.Tables[i].Name = p.Shown()
			if table, err := scan.Load(ctx, c.Lake.Objects, p.Metadata); err == nil {
				out.Tables[i].Rows, out.Tables[i].Bytes = total(table, "records")-total(table, "position-deletes"), total(table, "files-size")
			}
			return nil
		})
	}
	unread := make([]int64, len(held.Taps))
	for i, tap := range held.Taps {
		group.Go(func() error {
			if lags, err := check.Lag(ctx, c.Env, tap); err == nil && slices.Contains(out.Topics, tap.Topic) {
				unread[i] = lags.Check.Records + lags.Merge.Records
			}
			return nil
		})
	}
	_ = group.Wait() // none fails
	for _, n := range unread {
		out.Unread += n
	}
}

// total is a count in the summary of a table's current snapshot, or 0.
func total(table *scan.Table, name string) (n int64) {
	if snapshot := table.Metadata.CurrentSnapshot(); snapshot != nil && snapshot.Summary != nil {
		n, _ = strconv.ParseInt(snapshot.Summary.Properties["total-"+name], 10, 64) // another engine may leave it out
	}
	return n
}
