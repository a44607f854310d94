package sync

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/kafka/producer"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/erasure"
	"github.com/taplake/taplake/sinks/tables/filled"
	"github.com/taplake/taplake/stages/sync/internal/source"
)

// finishTimeout is how long a sync's end is tried to be stored, even during shutdown.
const finishTimeout = 10 * time.Second

// run is a sync that this worker has claimed.
type run struct {
	*stage
	sync     control.Sync
	tap      control.Tap
	plugin   *plugin.Plugin // nil until the job is known
	erased   erasedKeys     // as of its start
	slot     *slot
	progress source.Progress
	// topicEnds has, on an event tap, where its topic ended when the sync began.
	topicEnds []int64
	warning   atomic.Pointer[string]
}

func (r *run) execute(ctx context.Context) {
	outcome, err := r.produce(ctx)
	r.erased.veil(&outcome.Mark) // the source may still have them
	end := r.snapshot()
	end.State, end.Full, end.Ended = control.SyncDone, outcome.End.Full, err == nil
	if err = cmp.Or(err, outcome.Failure); err != nil {
		end.State, end.Failure = control.SyncFailed, storable(err.Error())
		if ctx.Err() != nil && !end.Ended {
			end.Failure = lostWorker
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
	defer cancel()
	if err = r.finish(ctx, end, outcome); err == nil && end.Ended {
		r.env.Notices.Send(ctx, worker.Notice{Kind: worker.Changed, TapID: end.TapID}) // what had gone stale opens again
	}
	if err == nil && r.plugin != nil { // a key may have been erased while it ran
		if err := VeilErased(ctx, r.options.Lake, r.tap, r.plugin); err != nil {
			r.log().Warn("could not take erased keys out of the mark", zap.Error(err))
		}
	}
	switch {
	case errors.Is(err, control.ErrFenced):
		r.log().Info("the sync was cancelled, or taken for dead")
	case err != nil:
		r.report(ctx, r.tap, "store the end of the sync: "+err.Error())
	case end.State == control.SyncFailed:
		r.report(ctx, r.tap, end.Failure)
	case outcome.Partial:
		r.report(ctx, r.tap, "the source was not read whole: "+end.Warning)
	default:
		r.log().Info("synced", zap.Int64("load", end.LoadID), zap.Int64("records", end.Records), zap.Bool("full", end.Full))
	}
}

func (r *run) log() *zap.Logger {
	return r.env.Log.With(zap.String("stage", Name), zap.String("tap", r.tap.Label()))
}

// storable mends text from a source that PostgreSQL would refuse.
func storable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "?"), "\x00", "?")
}

// produce sends the source's records as one load, and ends it only if it can say which are missing.
func (r *run) produce(ctx context.Context) (source.Outcome, error) {
	job, err := r.job(ctx)
	if err != nil {
		return source.Outcome{}, err
	}
	if r.sync.LoadID, err = producer.NextLoad(ctx, r.env.DB, r.env.Bus, r.tap); err != nil {
		return source.Outcome{}, err
	}
	ctx, stop := r.keepAlive(ctx)
	defer stop()
	load, err := producer.BeginFor(ctx, r.env.DB, r.env.Bus, r.tap, r.sync.LoadID)
	if err != nil {
		return source.Outcome{}, err
	}
	if plan := job.Plans[job.Tap]; plan.DataKind == tableplan.Event && job.Plugin.Tap(job.Tap).Sync.Incremental() {
		if err := r.trackEvents(ctx, &job); err != nil {
			return source.Outcome{}, err
		}
	}
	job.Emit, job.MessageBytes = r.sender(ctx, load), load.RecordBytes()
	outcome, err := r.reader.Read(ctx, job)
	flushed := load.Flush(ctx)
	if err != nil {
		outcome.Mark.Unsettled = r.topicEnds
		return outcome, err
	}
	if err = flushed; err == nil && outcome.End.Full {
		outcome.End.Full, err = r.worthEndingFull(ctx, job.Plans[job.Tap])
	}
	if err == nil {
		err = r.env.DB.Syncs.Update(ctx, r.snapshot()) // a sync that was cancelled must not delete
	}
	for i := range outcome.End.Unread { // a load's end stays in raw and in the database, where no erasure could change it
		outcome.End.Unread[i].Parent = erasure.VeilAll(outcome.End.Unread[i].Parent)
	}
	if err == nil {
		err = load.EndAs(ctx, outcome.End)
	}
	if err != nil {
		return source.Outcome{}, err
	}
	return outcome, nil
}

// worthEndingFull is false for a source that is as empty as its table. Merge holds a full load with
// no records for an operator, who would be asked after every sync to confirm that nothing goes.
func (r *run) worthEndingFull(ctx context.Context, plan *tableplan.Tap) (bool, error) {
	if r.progress.Records.Load() > 0 || plan.Deletion != tableplan.ByAbsence {
		return true, nil
	}
	tap, err := r.env.DB.Taps.Get(ctx, r.tap.ID) // a rebuild may have swapped its tables since the start
	if err != nil {
		return false, err
	}
	shards, err := r.env.DB.Progress.Get(ctx, tap)
	return slices.ContainsFunc(shards, func(shard control.Progress) bool { return shard.Rows > 0 }), err
}

func (r *run) sender(ctx context.Context, load *producer.Load) func(source.Record) error {
	records, bytes := r.env.Metrics.Records.WithLabelValues(Name, r.tap.Label()), r.env.Metrics.Bytes.WithLabelValues(Name, r.tap.Label())
	r.env.Metrics.Errors.WithLabelValues(Name, r.tap.Label())
	load.CutLarge()
	return func(record source.Record) error {
		records.Inc()
		bytes.Add(float64(len(record.Value)))
		load.SetParent(record.Parent)
		load.SetVersion(record.Version)
		if record.Deleted {
			return load.Delete(ctx, record.Value)
		}
		return load.Send(ctx, record.Value)
	}
}

// job gathers what the source package needs.
func (r *run) job(ctx context.Context) (job source.Job, err error) {
	if r.tap, err = r.env.DB.Taps.Get(ctx, r.sync.TapID); err != nil {
		return job, err
	}
	if err := Refusal(r.tap); err != nil {
		return job, err
	}
	spec, p, err := Declarations(ctx, r.env.DB, r.tap.ConnectionID)
	if err != nil {
		return job, err
	}
	job = source.Job{
		Connection: r.tap.ConnectionID, Plugin: p, Tap: r.tap.Name, Config: spec.Config,
		Allowed: r.options.Policy.For(r.tap.Workspace).Unvetted(spec.Unvetted),
		Plans:   map[string]*tableplan.Tap{}, TapConfigs: map[string]json.RawMessage{},
		Full: r.sync.WantFull, Start: time.UnixMilli(r.sync.StartedAt), Progress: &r.progress, Warn: r.warn, Idle: r.slot.idle,
	}
	for _, name := range tapsRead(p, r.tap.Name) {
		own := spec.Taps[name]
		job.TapConfigs[name] = own.Config
		tap, err := r.env.DB.Taps.Get(ctx, own.ID)
		if err == nil {
			job.Plans[name], err = r.env.Taps.Plan(ctx, tap.ID, tap.PlanVersion)
		}
		if errors.Is(err, control.ErrNotFound) && name != r.tap.Name { // a parent that was dropped is still read
			job.Plans[name], err = r.env.DB.Drops.AbsentPlan(ctx, r.tap.ConnectionID, name)
		}
		if err != nil {
			return job, err
		}
	}
	if job.Plans[job.Tap] == nil {
		return job, fmt.Errorf("the plugin has no tap %s", job.Tap)
	}
	job.Filled = func(fields [][]string) ([]string, error) { return r.filled(ctx, fields) }
	if err := r.noteUndos(ctx, &job); err != nil {
		return job, err
	}
	if r.erased, err = readErased(ctx, r.options.Lake, r.tap, p); err != nil {
		return job, err
	}
	job.Mark, err = StoredMark(ctx, r.env.DB, r.tap.ID)
	r.erased.veil(&job.Mark)
	job.Erased, r.plugin = r.erased.parents, p
	return job, err
}

// filled asks the tables that serve now, since a rebuild may have swapped them since the start.
func (r *run) filled(ctx context.Context, fields [][]string) ([]string, error) {
	tap, err := r.env.DB.Taps.Get(ctx, r.tap.ID)
	if err != nil {
		return nil, err
	}
	plan, err := r.env.Taps.Plan(ctx, tap.ID, tap.PlanVersion)
	if err != nil {
		return nil, err
	}
	return filled.Fields(ctx, r.options.Lake, tap, plan, fields)
}

// tapsRead lists the taps whose sources a sync of one reads.
func tapsRead(p *plugin.Plugin, name string) (names []string) {
	for declared := p.Tap(name); declared != nil; declared = p.Tap(declared.Parent) {
		names = append(names, declared.Name)
		if gate := declared.Sync.StartOverOnNew; gate != "" {
			names = append(names, gate)
		}
	}
	return names
}

func (r *run) warn(message string) {
	r.warning.Store(new(storable(message)))
	r.log().Warn("the sync goes on", zap.String("warning", message))
}

func (r *run) snapshot() control.Sync {
	s, p := r.sync, &r.progress
	s.SeenAt = time.Now().UnixMilli()
	s.Records, s.Requests, s.Parents, s.Skipped = p.Records.Load(), p.Requests.Load(), p.Parents.Load(), p.Skipped.Load()
	if warning := r.warning.Load(); warning != nil {
		s.Warning = *warning
	}
	return s
}

// finish stores a sync's end and, with it or not at all, its mark.
func (r *run) finish(ctx context.Context, end control.Sync, outcome source.Outcome) error {
	var mark *source.Mark
	if outcome.Mark.Format != 0 {
		mark = &outcome.Mark
	}
	for {
		err := r.env.DB.Update(ctx, func(tx control.Store) error {
			err := r.store(ctx, tx, end, mark)
			if err == nil && end.Ended && !outcome.Partial {
				err = tx.Syncs.SetLastRead(ctx, end.TapID, control.SyncRead{LoadID: end.LoadID, EndedAt: end.SeenAt})
			}
			if err != nil {
				return err
			}
			return tx.Syncs.Prune(ctx, end)
		})
		if err == nil || errors.Is(err, control.ErrFenced) || !worker.Sleep(ctx, beatEvery) {
			return err
		}
	}
}

// store writes a mark, if there is one, provided that the sync is still this worker's.
func (r *run) store(ctx context.Context, tx control.Store, sync control.Sync, mark *source.Mark) error {
	if err := tx.Syncs.Update(ctx, sync); err != nil || mark == nil {
		return err
	}
	body, err := json.Marshal(mark)
	if err != nil {
		return err
	}
	return tx.Syncs.SetMark(ctx, sync.TapID, body, mark.Unsettled)
}

const beatEvery = time.Second

// keepAlive stores the sync's progress until stop. The context ends once the sync is no longer
// this worker's to run, or may not be because the store has been out of reach for a whole lease.
func (r *run) keepAlive(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for expires := time.Now().Add(r.lease); worker.Sleep(ctx, min(beatEvery, r.lease/4)); {
			sent := time.Now()
			switch err := r.beat(ctx, expires); {
			case err == nil:
				expires = sent.Add(r.lease)
			case errors.Is(err, control.ErrFenced) || errors.Is(err, errDisabled) || time.Now().After(expires):
				cancel(err)
			}
		}
	}()
	return ctx, func() { cancel(nil); <-stopped }
}

var errDisabled = errors.New("the tap was disabled or removed while it was synced")

func (r *run) beat(ctx context.Context, expires time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, expires)
	defer cancel()
	if tap, err := r.env.DB.Taps.Get(ctx, r.tap.ID); errors.Is(err, control.ErrNotFound) || err == nil && !tap.Enabled {
		return errDisabled
	}
	return r.env.DB.Syncs.Update(ctx, r.snapshot())
}
