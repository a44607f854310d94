// Package lakerig adds tables to the rig, and three ways to fill them: the real stages on Kafka, a tap whose
// shards are handed their batches, and a writer of bare rows.
package lakerig

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/plan"
	"github.com/taplake/taplake/stages/plan/planner"
	"github.com/taplake/taplake/stages/rebuild"
	"github.com/taplake/taplake/test/rig"
)

// Rig is a rig with tables.
type Rig struct {
	*rig.Rig
	// Lake reaches its files through Files, and so meets the faults that are set there.
	Lake *iceberg.Lake
	// These are read when their stage starts.
	MergeOptions   merge.Options
	RebuildOptions rebuild.Options

	// IndexBytes is the memory of the key indexes of hand-fed taps. It is read when a tap is defined.
	IndexBytes int64
	fed        map[string]*FedTap // by CONN.TAP
}

// New makes a rig with Kafka that can start plan, check, merge and rebuild.
func New(t testing.TB) *Rig { return On(rig.New(t)) }

// WithoutKafka makes a rig for hand-fed taps and writers.
func WithoutKafka(t testing.TB) *Rig { return On(rig.WithoutKafka(t)) }

// On adds tables to a rig.
func On(base *rig.Rig) *Rig {
	r := &Rig{
		Rig: base, Lake: &iceberg.Lake{DB: base.DB, Objects: base.Files}, IndexBytes: 16 << 20, fed: map[string]*FedTap{},
		MergeOptions:   merge.Options{CommitEvery: 300 * time.Millisecond, Dir: base.TempDir()},
		RebuildOptions: rebuild.Options{Dir: base.TempDir()},
	}
	r.Stages[plan.Name] = func(ctx context.Context) error { return plan.Run(ctx, r.Env, r.Lake) }
	r.Stages[check.Name] = func(ctx context.Context) error { return check.Run(ctx, r.Env, r.Lake) }
	r.Stages[merge.Name] = func(ctx context.Context) error { return merge.Run(ctx, r.Env, r.Lake, r.MergeOptions) }
	r.Stages[rebuild.Name] = func(ctx context.Context) error { return rebuild.Run(ctx, r.Env, r.Lake, r.RebuildOptions) }
	return r
}

// Apply gives a connection a plugin with all its taps enabled, and waits for the plan stage.
func (r *Rig) Apply(connection, plugin string) {
	r.Helper()
	p, err := planner.Parse([]byte(plugin))
	r.Must(err)
	_, err = plan.Submit(r.Context(), r.Env, plan.Request{Workspace: rig.Workspace, Connection: connection, Patience: time.Minute, Edit: func(spec *control.Spec) error {
		if spec.Plugin = []byte(plugin); spec.Taps == nil {
			spec.Taps = map[string]control.TapSpec{}
		}
		for _, tap := range p.Taps {
			if _, known := spec.Taps[tap.Name]; !known {
				spec.Taps[tap.Name] = control.TapSpec{ID: control.NewID(), Enabled: true}
			}
		}
		return nil
	}})
	r.Must(err)
}

// Settle waits until merge has committed all that was produced to the tap CONN.TAP.
func (r *Rig) Settle(name string) {
	r.Helper()
	tap := r.Tap(name)
	ends, err := check.Ends(r.Context(), r.Env, tap)
	r.Must(err)
	var asked time.Time
	rig.Eventually(r, "merge commits", func() bool {
		// A shard that is only just opening misses the request. Asking often would commit what a test sends next.
		if time.Since(asked) > 2*time.Second {
			r.Env.AskForCommit(r.Context(), tap.ID, ends)
			asked = time.Now()
		}
		tap := r.Tap(name) // a rebuild may swap meanwhile
		shards, err := r.DB.Progress.Get(r.Context(), tap)
		for partition, end := range ends {
			if err != nil || control.Committed(tap, shards, partition) < end {
				return false
			}
		}
		return true
	})
}

// Send produces to partition 0 of the tap CONN.TAP, and settles it.
func (r *Rig) Send(tap string, messages ...record.Message) {
	r.Helper()
	r.Produce(tap, 0, messages...)
	r.Settle(tap)
}

// Table is a table as it is now. Reading it meets no faults.
func (r *Rig) Table(name control.TableName) *scan.Table {
	r.Helper()
	table, err := (&iceberg.Lake{DB: r.DB, Objects: r.Files.Store}).Current(r.Context(), name)
	r.Must(err)
	return table
}

// Rows has some columns of a table, or all, in no set order.
func (r *Rig) Rows(name control.TableName, columns ...string) (rows [][]any) {
	r.Helper()
	table := r.Table(name)
	fields, err := table.Fields(columns...)
	r.Must(err)
	cursor := table.Rows(r.Context(), fields)
	defer cursor.Close()
	for cursor.Next() {
		rows = append(rows, row.Decode(slices.Clone(cursor.Row()), fields))
	}
	r.Must(cursor.Err())
	return rows
}

// Lines is Rows with each row as a Line, sorted.
func (r *Rig) Lines(name control.TableName, columns ...string) (lines []string) {
	r.Helper()
	for _, values := range r.Rows(name, columns...) {
		lines = append(lines, Line(values...))
	}
	slices.Sort(lines)
	return lines
}

// Line prints values with spaces between them, and bytes as text.
func Line(values ...any) string {
	values = slices.Clone(values)
	for i, v := range values {
		if data, ok := v.([]byte); ok {
			values[i] = string(data)
		}
	}
	return strings.TrimSpace(fmt.Sprintln(values...))
}
