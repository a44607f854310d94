package source

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/stages/sync/internal/jsonpath"
	"github.com/taplake/taplake/stages/sync/internal/transport"
)

const (
	defaultFullEvery = 24 * time.Hour
	// passPause is how many times its own length goes by between passes, where nobody said otherwise.
	passPause = 4
)

// span is how much of its source one sync reads.
type span struct {
	// everything ignores the bookmarks. afresh does too, since they are of another reading.
	everything, afresh bool
	// pass is set if the sync counts as a Pass.
	pass     bool
	lookback time.Duration
	// floor is where reading starts without a watermark, and until where it ends. Both are zero if open.
	floor, until transport.Position
	// reads and gates are for the next Mark.
	reads uint64
	gates []uint64
}

func (r *run) span(ctx context.Context) (s span, err error) {
	s = span{everything: true, floor: retained(r.tap, r.Start)}
	if !r.tap.Sync.Incremental() {
		return s, nil
	}
	s.everything = r.Full || r.due(r.fullEvery())
	s.pass, s.lookback, s.reads = s.everything, r.tap.Sync.LookbackOrDefault(), r.fingerprint()
	if wider := r.tap.Sync.WiderPass; wider != nil && r.due(time.Duration(wider.Every)) {
		s.pass, s.lookback = true, max(s.lookback, time.Duration(wider.Lookback))
	}
	if !s.everything {
		s.until = endOfWindow(r.Start)
	}
	s.gates, err = r.gates(ctx)
	gained := r.Mark.Gates != nil && slices.ContainsFunc(s.gates, func(gate uint64) bool {
		_, known := slices.BinarySearch(r.Mark.Gates, gate)
		return !known
	})
	// Rows from before the parent header would all expire with any one parent that fails.
	unnamed := r.Mark.Format == 1 && r.tap.Parent != "" && r.expires() && !r.isEvents()
	s.afresh = gained || unnamed || r.UndoneAt > r.Mark.UndoneAt || r.Mark.Field != r.tap.Sync.CursorField || r.Mark.Reads != 0 && r.Mark.Reads != s.reads
	return s, err
}

// fullEvery is the time between full syncs of an incremental tap. It is not above zero if there are none.
func (r *run) fullEvery() time.Duration {
	switch declared := r.tap.Sync; {
	case r.isEvents() || declared.WiderPass != nil:
		return 0
	case declared.FullEvery != 0 || declared.Every == 0:
		return time.Duration(declared.FullEvery)
	}
	return max(defaultFullEvery, passPause*r.Mark.Pass.Took)
}

func (r *run) isEvents() bool { return r.plan != nil && r.plan.DataKind == tableplan.Event }

func (r *run) due(every time.Duration) bool {
	last := r.Mark.Pass
	return every > 0 && !last.Start.IsZero() && !r.Start.Before(last.Start.Add(every)) && !r.Start.Before(last.NotBefore)
}

// nextPass counts from a tap's first sync, which reads everything too.
func (r *run) nextPass(s span, whole bool) Pass {
	last, took := r.Mark.Pass, r.now().Sub(r.Start)
	switch {
	case !r.tap.Sync.Incremental():
		return Pass{}
	case whole && (s.pass || last.Start.IsZero()):
		return Pass{Start: r.Start, Took: took}
	case s.pass:
		last.NotBefore = r.now().Add(passPause*took + time.Duration(r.tap.Sync.Every)*3/2)
	}
	return last
}

// window is what to ask for, given a watermark.
func (s span) window(watermark transport.Position) transport.Window {
	if s.everything || watermark.IsZero() {
		return transport.Window{Since: s.floor, Until: s.until}
	}
	return transport.Window{Since: watermark.Back(s.lookback), Until: s.until}
}

// retained is the start of what a source keeps, or zero if it keeps everything.
func retained(tap *plugin.Tap, start time.Time) transport.Position {
	if tap.Sync.MaxLookbackDays == 0 {
		return transport.Position{}
	}
	return transport.Position{Time: start.UTC().AddDate(0, 0, -tap.Sync.MaxLookbackDays)}
}

// endOfWindow rounds a load's start up, since formats round down.
func endOfWindow(start time.Time) transport.Position {
	return transport.Position{Time: start.Add(time.Second - 1).Truncate(time.Second)}
}

// fingerprint hashes what the tap asks its source for, and as whom. Secrets, paging and pace are no part of it.
func (r *run) fingerprint() uint64 {
	declared := r.tap.Sync
	asked := []any{r.tap.ResponseExtraction.ResponsePath, declared.MaxLookbackDays}
	if p := declared.IncrementalParams; p != nil {
		asked = append(asked, p.Template, p.TimeZone)
	}
	if job := declared.AsyncQuery; job != nil {
		asked = append(asked, job.Create)
	}
	for _, o := range byPriority(r.tap.TransportOptions) {
		auth := cmp.Or(o.Auth, r.Plugin.Auth, &plugin.Auth{})
		asked = append(asked, o.REST, o.GraphQL, o.Database, o.File, o.Custom, o.ComputedFields, auth.Subject, auth.Username)
	}
	for _, p := range plugin.PlaceholdersIn(asked) {
		if p.Root == plugin.RootConfig {
			asked = append(asked, r.scope(r.tap).Public(p))
		}
	}
	text, _ := json.Marshal(asked) // it was read from JSON
	return xxh3.Hash(text)
}

// gates lists the tap that sync.startOverOnNew names, as sorted hashes. It is nil if there is none.
func (r *run) gates(ctx context.Context) ([]uint64, error) {
	gate := r.Plugin.Tap(r.tap.Sync.StartOverOnNew)
	if gate == nil {
		return nil, nil
	}
	var mu sync.Mutex
	gates, key := []uint64{}, r.identity(gate)
	_, _, err := r.read(ctx, gate, parent{}, request{emit: func(record Record) error {
		mu.Lock()
		defer mu.Unlock()
		gates = append(gates, identify(record.Value, key))
		return nil
	}})
	if err != nil {
		return nil, fmt.Errorf("list %s for sync.startOverOnNew: %w", gate.Name, err)
	}
	slices.Sort(gates)
	return gates, nil
}

// identify hashes the values at some paths of a record or, if one is missing or there are none, all of it.
func identify(record []byte, paths []string) uint64 {
	if len(paths) == 0 || jsonpath.Value(record, paths[0]) == nil {
		return xxh3.Hash(record)
	}
	return xxh3.Hash(valuesAt(record, paths))
}

func valuesAt(record []byte, paths []string) (values []byte) {
	for _, path := range paths {
		values = append(append(values, jsonpath.Get(record, path)...), 0)
	}
	return values
}
