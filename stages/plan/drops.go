package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/pipeline/spec/plugin"
)

// The stage that makes topics also deletes those of dropped taps. It does one or the other, so a new tap never takes
// over a topic that is still to go, and no tap is attached to one between the look at its readers and its deletion.

// longestTidyPause bounds the wait for another try at a topic that had to stay.
const longestTidyPause = 10 * time.Minute

// checkGroup is the consumer group that reads attached topics.
const checkGroup = "check"

// finishDrops tidies after each drop that is due. A failure holds up no other.
func (s stage) finishDrops(ctx context.Context, now time.Time) error {
	all, failures := s.DB.Drops.List(ctx)
	// A new drop may have taken the last reader of an earlier one's topic.
	fresh := slices.ContainsFunc(all, func(d control.Drop) bool { return d.TidiedAt == 0 })
	for _, d := range all {
		if tidyDue(d, now, s.Poll) || fresh && len(d.Topics) > 0 {
			failures = errors.Join(failures, s.tidy(ctx, d, now))
		}
	}
	return failures
}

// tidyDue doubles the pause each time, since a worker that has not heard of a drop grows ever less likely.
func tidyDue(d control.Drop, now time.Time, least time.Duration) bool {
	pause := min(max(time.Duration(d.TidiedAt-d.DroppedAt)*time.Millisecond, least), longestTidyPause)
	return now.Sub(time.UnixMilli(d.TidiedAt)) >= pause
}

func (s stage) tidy(ctx context.Context, d control.Drop, now time.Time) error {
	d, err := s.deleteTopics(ctx, d)
	if errors.Is(err, control.ErrNotFound) {
		return nil // another worker has finished it
	} else if err != nil {
		return err
	}
	if d.TidiedAt == 0 {
		defer s.Notices.Send(ctx, worker.Notice{Kind: worker.Changed, Workspace: d.Workspace})
	}
	if err := s.DB.Update(ctx, func(tx control.Store) error { return tx.Drops.Tidy(ctx, d, now) }); err != nil || !d.Swept {
		return err
	}
	if _, err := s.DB.Drops.Get(ctx, d.ID); !errors.Is(err, control.ErrNotFound) {
		return err
	}
	return s.DB.Wipe(ctx) // an SQLite file keeps what was deleted, such as a sealed grant
}

// deleteTopics gives a drop with only the topics that must stay. It also deletes those that check has made again since.
func (s stage) deleteTopics(ctx context.Context, d control.Drop) (control.Drop, error) {
	var names []string
	for _, tap := range d.Taps {
		names = append(names, tap.OwnTopics()...)
	}
	// The topics come before the database, so their IDs are of no tap that a worker which took over has made.
	found, err := s.Bus.Topics(ctx, names...)
	if err != nil {
		return d, err
	}
	var present []control.Tap
	var readers map[string]string
	err = s.DB.View(ctx, func(tx control.Store) (err error) {
		if d, err = tx.Drops.Get(ctx, d.ID); err != nil {
			return err
		}
		if present, err = tx.Taps.LiveAndRetired(ctx); err == nil {
			readers, err = tx.Sources.Readers(ctx, present)
		}
		return err
	})
	if err != nil {
		return d, err
	}
	for _, tap := range d.Taps {
		if !awaits(d, tap.OwnTopic()) { // one that a producer has made since holds nothing of the dropped tap
			delete(found, tap.OwnTopic())
		}
	}
	for _, tap := range present {
		for _, name := range tap.OwnTopics() {
			delete(found, name)
			delete(readers, name)
		}
	}
	for name := range readers {
		delete(found, name)
	}
	refused, err := s.Bus.DeleteTopics(ctx, found)
	if err != nil {
		return d, err
	}
	s.forgetOffsets(ctx, d, present)
	stays := maps.Clone(readers)
	for name, cause := range refused {
		stays[name] = "Kafka refuses to delete it: " + cause.Error()
	}
	d.Topics = slices.DeleteFunc(d.Topics, func(t control.OwnTopic) bool { return stays[t.Name] == "" })
	for i := range d.Topics {
		d.Topics[i].Stays = stays[d.Topics[i].Name]
	}
	return d, nil
}

func awaits(d control.Drop, topic string) bool {
	return slices.ContainsFunc(d.Topics, func(t control.OwnTopic) bool { return t.Name == topic })
}

// forgetOffsets fails at first, while check's workers still name the topic. Those offsets only show lag, so it may.
func (s stage) forgetOffsets(ctx context.Context, d control.Drop, present []control.Tap) {
	done := map[string]bool{}
	for _, tap := range present {
		done[tap.Topic] = true
	}
	for _, tap := range d.Taps {
		if !tap.Attached || done[tap.Topic] {
			continue
		}
		done[tap.Topic] = true
		if err := s.Bus.ForgetOffsets(ctx, s.Bus.Internal(checkGroup), tap.Topic); err != nil {
			s.Log.Debug("could not delete the offsets of a dropped tap", zap.String("topic", tap.Topic), zap.Error(err))
		}
	}
}

// freeTopics deletes the topics of dropped taps whose names a change is about to use. It returns control.ErrConflict
// if one turns out to stay, as the new tap then needs another name.
func (s stage) freeTopics(ctx context.Context, p *Proposal) error {
	wanted := func(d control.Drop) bool {
		return slices.ContainsFunc(p.Steps, func(step *Step) bool {
			return step.Old == nil && (awaits(d, step.Tap.OwnTopic()) || awaits(d, step.Tap.QuarantineTopic))
		})
	}
	all, err := s.DB.Drops.List(ctx)
	if i := slices.IndexFunc(all, wanted); i >= 0 {
		if err := s.tidy(ctx, all[i], time.Now()); err != nil {
			return fmt.Errorf("the topics of a dropped tap of the same name must go first: %w", err)
		}
		return control.ErrConflict
	}
	return err
}

// keepOff keeps new taps off the dropped taps' topics that must stay, and gives why each does.
func (n *names) keepOff(ctx context.Context, db control.Store) (stays map[string]string, err error) {
	all, err := db.Drops.List(ctx)
	stays = map[string]string{}
	for _, d := range all {
		for _, t := range d.Topics {
			if t.Stays != "" {
				n.topics, stays[t.Name] = append(n.topics, t.Name), t.Stays
			}
		}
	}
	return stays, err
}

// warnOfKeptTopic tells why a new tap does not get the topic that its producers may expect.
func (step *Step) warnOfKeptTopic(env *worker.Env, stays map[string]string, warnings *plugin.Problems) {
	tap := step.Tap
	usual, quarantine := env.Bus.TapTopics(tap.Workspace, tap.Connection, tap.Name, nil)
	for _, name := range []string{usual, quarantine} {
		if why := stays[name]; why != "" {
			warnings.Add(step.at, "%s gets the topic %s, since %s of the dropped tap is still there: %s", tap.Name, tap.OwnTopic(), name, why)
			return
		}
	}
}

// Unserved lists the taps that a waiting change would add to a connection. The stage may have made their topics already.
func Unserved(ctx context.Context, env *worker.Env, tx control.Store, c control.Connection) (taps []control.Tap, err error) {
	if c.Planned == c.Revision {
		return nil, nil
	}
	spec, err := tx.Connections.WantedSpec(ctx, c.ID)
	if err != nil {
		return nil, err
	}
	known, err := tx.Taps.LiveAndRetired(ctx)
	taken := takenNames(env.Bus, known)
	for _, name := range slices.Sorted(maps.Keys(spec.Taps)) {
		tap := control.Tap{ID: spec.Taps[name].ID, Workspace: c.Workspace, ConnectionID: c.ID, Connection: c.Name, Name: name}
		if tap.ID != "" && !slices.ContainsFunc(known, func(t control.Tap) bool { return t.ID == tap.ID }) {
			taken.give(&tap, name)
			taps = append(taps, tap)
		}
	}
	return taps, err
}
