// Package source reads one tap from its provider: it picks the transport, fans out over parents,
// and works out the window, the next watermark and whether the load is full. It knows nothing of
// Kafka or the control store.
package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/stages/sync/allow"
	"github.com/taplake/taplake/stages/sync/internal/database"
	"github.com/taplake/taplake/stages/sync/internal/file"
	"github.com/taplake/taplake/stages/sync/internal/fill"
	"github.com/taplake/taplake/stages/sync/internal/singer"
	"github.com/taplake/taplake/stages/sync/internal/transport"
	"github.com/taplake/taplake/stages/sync/internal/web"
)

const defaultTimeout = 24 * time.Hour

// Reader reads taps, several at once if need be.
type Reader struct {
	web        *web.Client
	transports map[string]transport.Func
}

// NewReader makes a reader with every transport.
func NewReader() *Reader {
	client := web.NewClient()
	return &Reader{web: client, transports: map[string]transport.Func{
		"rest": client.Read, "graphql": client.Read, "database": database.Read, "file": file.Read, "custom": singer.Read,
	}}
}

// KeepTokensIn stores the refresh tokens that sources replace. Call it before any Read.
func (r *Reader) KeepTokensIn(store web.TokenStore) { r.web.Store = store }

// Close closes idle connections.
func (r *Reader) Close() { r.web.Close() }

// Job is one sync of one tap.
type Job struct {
	// Connection identifies whose rate limits apply.
	Connection string
	Plugin     *plugin.Plugin
	Tap        string
	// Plans and TapConfigs are by tap name, for the tap, those above it and the one that it starts over on.
	Plans      map[string]*tableplan.Tap
	TapConfigs map[string]json.RawMessage
	Config     json.RawMessage
	Allowed    allow.Workspace
	// Mark is from the last sync. Full reads everything in spite of it.
	Mark  Mark
	Full  bool
	Start time.Time
	// Emit takes each record, one call at a time, and must not keep it.
	Emit func(Record) error
	// MessageBytes, if set, is the size of the topic's messages, one of which must hold the Outcome's End.
	MessageBytes int
	// Unsettled, if set, shows the records that earlier syncs sent and that Mark does not account for.
	Unsettled func(visit func(Record)) error
	// UndoneAt is the time of the tap's latest undo, or 0. If that is after the Mark's, reading starts over. An event tap
	// then calls Stored, which shows every record that the tap has taken, so as to send just the events that it lacks.
	UndoneAt int64
	Stored   func(visit func(value []byte, undone bool)) error
	// Erased, if set, reports whether a key has been erased from the tap so many levels below the topmost one above this.
	Erased func(depth int, key string) bool
	// Idle and Filled, if set, are those of each transport.Call.
	Idle   func() (resume func())
	Filled func(fields [][]string) ([]string, error)
	// Warn, if set, hears of retries and skipped parents, without secrets, from any goroutine.
	Warn func(message string)
	// Progress, if set, is counted up as the job runs.
	Progress *Progress
}

// Record is one record of a load.
type Record struct {
	Value []byte
	// Parent is the ID of the parent that it was read for, or empty.
	Parent string
	// Version is its Singer table version, or 0. Deleted makes it a tombstone.
	Version int64
	Deleted bool
}

// Progress counts what a job has done so far.
type Progress struct{ Records, Requests, Parents, Skipped atomic.Int64 }

// Outcome is what a job leaves. After an error it has at most a Mark.
type Outcome struct {
	// End is how the load is to end.
	End record.LoadEnd
	// Partial says that records may be missing, and not which.
	Partial bool
	// Failure names the parents that failed. The load is ended all the same.
	Failure error
	// Mark is to be stored once Kafka has acknowledged the whole load or, after an error, at once. It is
	// zero if the stored one stands, and otherwise accounts for all that Job.Unsettled showed.
	Mark Mark
}

// Read runs a job. Its errors hold no secret, and wrap nothing that does.
func (r *Reader) Read(ctx context.Context, job Job) (Outcome, error) {
	tap, plan := job.Plugin.Tap(job.Tap), job.Plans[job.Tap]
	if tap == nil {
		return Outcome{}, fmt.Errorf("the plugin has no tap %s", job.Tap)
	}
	timeout := cmp.Or(time.Duration(tap.Sync.Timeout), defaultTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the sync was not done within %s (sync.timeout)", timeout))
	defer cancel()
	job.Progress = cmp.Or(job.Progress, new(Progress))
	run := &run{
		Job: job, tap: tap, plan: plan, cursor: transport.CursorOf(tap, plan), transports: r.transports,
		secrets: fill.NewSecrets(job.Allowed), memory: transport.NewMemory(job.Mark.Notes), began: time.Now(),
	}
	outcome, err := run.load(ctx)
	if err != nil && ctx.Err() != nil {
		return outcome, context.Cause(ctx)
	}
	outcome.Failure = run.redact(outcome.Failure)
	return outcome, run.redact(err)
}

func (r *run) redact(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(r.secrets.Redact(err.Error()))
}
