// Package sync is the stage that reads sources into their taps' topics, on request and on schedule.
//
// Its workers share out the work through the control store rather than a consumer group: a group
// takes all work back whenever a tap or a worker comes or goes, and a sync that has run for hours
// cannot resume. A worker claims a queued sync and shows life while it runs it. One that stops
// showing life is failed by any other, after which it can no longer move the watermark. It may
// still send records, and even end its load, but that load is older than any that follows.
package sync

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/stages/sync/allow"
	"github.com/taplake/taplake/stages/sync/internal/source"
)

// Name is the stage's name in logs and metrics.
const Name = "sync"

// DefaultSlots is the default of Options.Slots.
const DefaultSlots = 4

const (
	pollEvery = time.Second
	// leaseSessions is the lease of a running sync, in session timeouts. Losing one costs the whole sync.
	leaseSessions = 3
	// claimDelay is how long a worker holds back for each sync that it runs, so that the idlest claims the next.
	claimDelay = 20 * time.Millisecond
)

// Options configures a worker.
type Options struct {
	Policy allow.Policy
	// Lake shows in which columns stored rows have values, which a CSV file must then have.
	Lake *iceberg.Lake
	// Slots is how many syncs the worker runs at once, apart from those that wait for a quota.
	Slots int
	// OnRequestOnly ignores schedules, for a stack that runs for one command.
	OnRequestOnly bool
	// Alone says that there is no other worker, so syncs that an earlier process left are dead.
	Alone bool
}

type stage struct {
	env     *worker.Env
	options Options
	reader  *source.Reader
	lease   time.Duration
	periods periods

	running sync.WaitGroup
	slots   slots
}

// Run works until ctx ends. Syncs that are running then fail, and leave their loads open.
func Run(ctx context.Context, env *worker.Env, o Options) error {
	s := newStage(env, o)
	defer s.reader.Close()
	defer s.running.Wait()
	requests, unsubscribe := env.Notices.Subscribe("", worker.Changed)
	defer unsubscribe()
	if o.Alone {
		if err := s.abandonAll(ctx); err != nil && ctx.Err() == nil {
			return err
		}
	}
	for tick := time.Tick(pollEvery); ctx.Err() == nil; {
		if err := s.step(ctx, time.Now()); err != nil {
			env.Report(ctx, Name, control.Tap{}, err)
		}
		worker.Await(ctx, requests, nil, tick, s.slots.freed)
	}
	return nil
}

func newStage(env *worker.Env, o Options) *stage {
	reader := source.NewReader()
	reader.KeepTokensIn(env.DB.Syncs)
	return &stage{
		env: env, options: o, reader: reader, lease: leaseSessions * env.SessionTimeout,
		periods: periods{}, slots: slots{size: int64(cmp.Or(o.Slots, DefaultSlots)), freed: make(chan struct{}, 1)},
	}
}

// Request queues a sync of a tap, unless one is queued already, and wakes the workers.
func Request(ctx context.Context, env *worker.Env, tap control.Tap, full bool) (control.Sync, error) {
	queued, err := env.DB.Syncs.Request(ctx, tap.ID, full, time.Now().UnixMilli())
	if err == nil {
		env.Notices.Send(ctx, worker.Notice{Kind: worker.Changed, TapID: tap.ID})
	}
	return queued, err
}

// Cancelled is the failure of a sync that an operator has ended.
const Cancelled = "it was cancelled"

// Cancel fails a sync that is queued or running. Its worker stops at its next sign of life.
func Cancel(ctx context.Context, db *control.DB, run control.Sync) error {
	return db.Syncs.Abort(ctx, run, math.MaxInt64, Cancelled, time.Now().UnixMilli())
}

// step queues what is due, fails what has lost its worker, and starts what there is room for.
func (s *stage) step(ctx context.Context, now time.Time) error {
	var failures error
	if !s.options.OnRequestOnly {
		failures = s.schedule(ctx, now)
	}
	open, err := s.env.DB.Syncs.Open(ctx)
	for _, run := range open {
		if run.State == control.SyncRunning {
			err = errors.Join(err, s.abandon(ctx, run, now.Add(-s.lease)))
		} else if s.slots.hasRoom() {
			err = errors.Join(err, s.claim(ctx, run))
		}
	}
	return errors.Join(failures, err)
}

const lostWorker = "its worker stopped before the end; nothing was deleted, and the watermark has not moved"

// abandon fails a running sync that has shown no life since seenBy.
func (s *stage) abandon(ctx context.Context, run control.Sync, seenBy time.Time) error {
	if run.State != control.SyncRunning || run.SeenAt > seenBy.UnixMilli() {
		return nil
	}
	err := s.env.DB.Syncs.Abort(ctx, run, seenBy.UnixMilli(), lostWorker, time.Now().UnixMilli())
	if errors.Is(err, control.ErrNotFound) {
		return nil
	}
	if tap, ok := s.env.Taps.Get(run.TapID); ok && err == nil {
		s.report(ctx, tap, lostWorker)
	}
	return err
}

// abandonAll fails every running sync, however lately it showed life.
func (s *stage) abandonAll(ctx context.Context) error {
	open, err := s.env.DB.Syncs.Open(ctx)
	for _, run := range open {
		err = errors.Join(err, s.abandon(ctx, run, time.UnixMilli(run.SeenAt)))
	}
	return err
}

func (s *stage) claim(ctx context.Context, queued control.Sync) error {
	if !s.options.Alone {
		worker.Sleep(ctx, time.Duration(s.slots.busy.Load())*claimDelay)
	}
	claimed, err := s.env.DB.Syncs.Claim(ctx, queued, time.Now().UnixMilli())
	if errors.Is(err, control.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	slot := s.slots.take()
	s.running.Go(func() {
		defer slot.release()
		(&run{stage: s, sync: claimed, slot: slot}).execute(ctx)
	})
	return nil
}

// report logs and counts a sync's failure, and notes it for the tap's status.
func (s *stage) report(ctx context.Context, tap control.Tap, failure string) {
	log := s.env.Log.With(zap.String("stage", Name), zap.String("tap", tap.Label()))
	log.Warn("the sync failed", zap.String("error", failure))
	s.env.Metrics.Errors.WithLabelValues(Name, tap.Label()).Inc()
	if err := s.env.DB.Taps.NoteError(ctx, tap.ID, Name+": "+failure); err != nil {
		log.Warn("could not record that on the tap", zap.Error(err))
	}
}

// Declarations reads what a connection serves, and its plugin.
func Declarations(ctx context.Context, db *control.DB, connectionID string) (control.Spec, *plugin.Plugin, error) {
	spec, err := db.Connections.ServingSpec(ctx, connectionID)
	if err != nil {
		return spec, nil, err
	}
	p, err := plugin.Parse(spec.Plugin)
	return spec, p, err
}

// Refusal says why a tap cannot be synced now, or is nil.
func Refusal(tap control.Tap) error {
	name := tap.Connection + "." + tap.Name
	switch {
	case !tap.Enabled:
		return fmt.Errorf("%s is disabled; enable it with `taplake tap enable %[1]s`", name)
	case tap.Attached:
		return fmt.Errorf("%s reads the topic %s, which taplake never writes to", name, tap.Topic)
	case tap.Stopped != "":
		return fmt.Errorf("%s is stopped: %s", name, tap.Stopped)
	}
	return nil
}

// StoredMark reads how far a tap has been read.
func StoredMark(ctx context.Context, db *control.DB, tapID string) (mark source.Mark, err error) {
	body, err := db.Syncs.Mark(ctx, tapID)
	if err == nil && body != nil {
		err = json.Unmarshal(body, &mark)
	}
	if mark.Format > source.MarkFormat {
		err = fmt.Errorf("the watermark has format %d, which is newer than this taplake: upgrade it", mark.Format)
	}
	return mark, err
}
