package derive

import (
	"context"
	"errors"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/runtime/worker"
)

// kafkaPatience bounds one step's questions to Kafka, so that an outage there holds up no expiry.
const kafkaPatience = 2 * time.Second

// freshness finds when each tap's tables were last known to agree with its source. A sync that has ended, or
// a look at the end of a topic, counts only once merge has committed all that came before it.
type freshness struct {
	env   *worker.Env
	known map[string]int64 // by tap ID, in Unix milliseconds
	// awaited has a sighting that merge had yet to reach. It is kept, since a busy tap never reaches the latest.
	awaited map[string]sighting
}

// sighting is where a source stood at one time: at the end of a load, or else at some offsets of its topic.
type sighting struct {
	at, load    int64
	incarnation int64
	ends        []int64
}

func newFreshness(env *worker.Env) *freshness {
	return &freshness{env, map[string]int64{}, map[string]sighting{}}
}

// expires reports whether what a tap says about access can go stale. One that has had no commit says nothing.
func expires(t *scope.Tap) bool {
	return t.Followed() && t.Plan.Access.Staleness() > 0 && t.CommitSeq > 0
}

func (f *freshness) of(t *scope.Tap) int64 { return max(f.known[t.ID], t.Standing.FreshAt) }

// observe reports whether some tap is fresher than was known. Read the workspace again then, for the commits that made it so.
func (f *freshness) observe(ctx context.Context, taps []*scope.Tap, now time.Time) (fresher bool, err error) {
	kafka, cancel := context.WithTimeout(ctx, kafkaPatience)
	defer cancel()
	for _, t := range taps {
		if !expires(t) {
			continue
		}
		before := f.of(t)
		latest, err := f.sight(ctx, kafka, t, now)
		switch {
		case err != nil:
			return false, err
		case before == 0 && latest.load != 0:
			f.known[t.ID] = latest.at
		case before == 0: // nothing tells how old its rows are, so they count from now
			f.known[t.ID] = now.UnixMilli()
		case latest.at > before:
			if err := f.advance(ctx, t, latest); err != nil {
				return false, err
			}
		}
		fresher = fresher || f.of(t) > before
	}
	return fresher, nil
}

// sight gives the zero sighting where there is none, or no new one is due. A tap that could be synced, but never was, is produced.
func (f *freshness) sight(ctx, kafka context.Context, t *scope.Tap, now time.Time) (sighting, error) {
	if t.Synced() {
		read, err := f.env.DB.Syncs.LastRead(ctx, t.ID)
		if err != nil || read.EndedAt != 0 {
			return sighting{at: read.EndedAt, load: read.LoadID}, err
		}
		if last, err := f.env.DB.Syncs.Last(ctx, t.ID); err != nil || last.Number > 0 {
			return sighting{}, err
		}
	}
	if !t.Running() || now.Sub(time.UnixMilli(f.of(t))) < min(t.Plan.Access.Staleness()/10, limits.AccessRenewal) {
		return sighting{}, nil
	}
	return f.sightTopic(kafka, t, now), nil
}

// sightTopic gives the zero sighting if Kafka does not tell. Check reports why.
func (f *freshness) sightTopic(ctx context.Context, t *scope.Tap, now time.Time) sighting {
	spans, err := f.env.Bus.Offsets(ctx, t.Topic)
	if err != nil {
		return sighting{}
	}
	s := sighting{at: now.UnixMilli(), incarnation: t.Incarnation}
	for _, span := range spans {
		s.ends = append(s.ends, span.End)
	}
	return s
}

func (f *freshness) advance(ctx context.Context, t *scope.Tap, latest sighting) error {
	earlier := f.awaited[t.ID]
	for _, s := range []sighting{latest, earlier} {
		if s.at <= f.of(t) {
			break
		}
		merged, err := f.merged(ctx, t.Tap, s)
		if err != nil {
			return err
		}
		if merged {
			f.known[t.ID] = s.at
		}
	}
	if earlier.at <= max(f.of(t), latest.at-t.Plan.Access.Staleness().Milliseconds()) {
		f.awaited[t.ID] = latest
	}
	return nil
}

// loadMerged reports whether merge has committed the end of a load, with all its records.
func loadMerged(ctx context.Context, db *control.DB, t control.Tap, load int64) (bool, error) {
	loads, err := db.Loads.List(ctx, t, control.LoadFilter{ID: load})
	return len(loads) > 0 && loads[0].State != control.LoadOpen && loads[0].State != control.LoadShort, err
}

func (f *freshness) merged(ctx context.Context, t control.Tap, s sighting) (bool, error) {
	if s.load != 0 {
		return loadMerged(ctx, f.env.DB, t, s.load)
	}
	shards, err := f.env.DB.Progress.Get(ctx, t)
	if err != nil || s.incarnation != t.Incarnation {
		return false, err
	}
	source, err := f.env.DB.Sources.Get(ctx, t)
	if err != nil && !errors.Is(err, control.ErrNotFound) {
		return false, err
	}
	for partition, end := range s.ends {
		if end > max(control.Committed(t, shards, partition), source.Origin(partition)) {
			return false, nil
		}
	}
	return true, nil
}
