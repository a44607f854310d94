package check

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/runtime/worker"
)

var errNoSource = errors.New("the source topic does not exist")

// pinSource returns the tap's source, and fixes its origins if this is the first sight of the topic. A
// topic that appears after the tap first looked for it is read from its start, whatever StartAtLatest says.
func pinSource(ctx context.Context, env *worker.Env, tap control.Tap) (control.Source, error) {
	source, err := env.DB.Sources.Get(ctx, tap)
	firstLook := errors.Is(err, control.ErrNotFound)
	if len(source.Origins) > 0 || err != nil && !firstLook {
		return source, err
	}
	topic, err := inspect(ctx, env, tap.Topic)
	if err != nil && !errors.Is(err, bus.ErrNoTopic) {
		return source, err
	}
	if err := env.DB.Sources.Pin(ctx, tap, topic.source(tap.StartAtLatest && firstLook)); err != nil {
		return source, err
	}
	return env.DB.Sources.Get(ctx, tap)
}

// topicState is a source topic as it is now.
type topicState struct {
	id    string
	spans []bus.Span
}

func inspect(ctx context.Context, env *worker.Env, name string) (topicState, error) {
	topic, err := env.Bus.Topic(ctx, name)
	if err != nil {
		return topicState{}, err
	}
	spans, err := env.Bus.Offsets(ctx, name)
	return topicState{topic.ID, spans}, err
}

func (t topicState) source(atEnd bool) control.Source {
	source := control.Source{TopicID: t.id}
	for _, span := range t.spans {
		if atEnd {
			span.Start = span.End
		}
		source.Origins = append(source.Origins, span.Start)
	}
	return source
}

// pastOrigins has the ends of the partitions in which the tap has anything to read.
func pastOrigins(ends []int64, source control.Source) map[int]int64 {
	past := make(map[int]int64, len(ends))
	for partition, end := range ends {
		if end > source.Origin(partition) {
			past[partition] = end
		}
	}
	return past
}

func missing(tap control.Tap) error {
	if tap.Attached {
		return fmt.Errorf("topic %s does not exist; the tap reads it once it does", tap.Topic)
	}
	return fmt.Errorf("topic %s was deleted; run `%s` to create it again and go on", tap.Topic, skipGapCommand(tap))
}

// ErrNoGap is SkipGap's refusal of a tap that has nothing to skip.
var ErrNoGap = errors.New("the topic still has the tap's next record, so there is no gap to skip")

// gap is how a topic differs from what a tap has committed of it.
type gap struct {
	// what says so in words, and is empty if the tap can go on.
	what string
	// startsOver says that the tap's offsets mean nothing in the topic as it is now.
	startsOver bool
	// source is where the tap would go on from.
	source control.Source
}

// findGap compares a topic with the offsets at which the tap would resume.
func findGap(tap control.Tap, source control.Source, progress []control.Progress, topic topicState) gap {
	if source.TopicID != "" && topic.id != "" && source.TopicID != topic.id || len(topic.spans) < len(source.Origins) {
		return gap{"was deleted and created again, and what it held unread is lost", true, topic.source(false)}
	}
	g := gap{source: control.Source{TopicID: topic.id}}
	for partition, span := range topic.spans {
		origin := source.Origin(partition)
		switch next := max(control.Committed(tap, progress, partition), origin); {
		case next > span.End:
			what := fmt.Sprintf("was cut short: partition %d ends at offset %d, and the tap had reached %d", partition, span.End, next)
			return gap{what, true, topic.source(false)}
		case next < span.Start:
			g.what = fmt.Sprintf("no longer has offsets %d to %d of partition %d, which the tap has not read", next, span.Start-1, partition)
			origin = span.Start
		}
		g.source.Origins = append(g.source.Origins, origin)
	}
	return g
}

func currentGap(ctx context.Context, env *worker.Env, tap control.Tap) (gap, error) {
	source, err := env.DB.Sources.Get(ctx, tap)
	if errors.Is(err, control.ErrNotFound) {
		return gap{}, nil
	} else if err != nil {
		return gap{}, err
	}
	// The commit is read first, so that it cannot be past the end of a healthy topic. It may then be short
	// of a start that was trimmed meanwhile, so a gap counts only if a second look finds it too.
	var g gap
	for range 2 {
		progress, err := env.DB.Progress.Get(ctx, tap)
		if err != nil {
			return gap{}, err
		}
		topic, err := inspect(ctx, env, tap.Topic)
		if err != nil {
			return gap{}, err
		}
		if g = findGap(tap, source, progress, topic); g.what == "" {
			break
		}
	}
	return g, nil
}

// explainGap decides what becomes of a tap whose next offset is gone. Batches that wait in the checked
// topic may be the last copy of their records, or may close the gap, so merge takes them first.
func (p *reading) explainGap(ctx context.Context) error {
	if err := p.awaitMerge(ctx); err != nil {
		return err
	}
	tap, err := p.env.DB.Taps.Get(ctx, p.tap.ID)
	if err != nil || !sameReading(tap, p.tap) {
		return err
	}
	g, err := currentGap(ctx, p.env, tap)
	if err != nil || g.what == "" {
		return err
	}
	return worker.Stop(g.advice(tap))
}

func (g gap) advice(tap control.Tap) string {
	then := "go on from the oldest record that is left"
	if g.startsOver {
		then = "read the topic from its start"
	}
	return fmt.Sprintf("topic %s %s; run `%s` to %s, then send what is missing again", tap.Topic, g.what, skipGapCommand(tap), then)
}

func skipGapCommand(tap control.Tap) string {
	command := "taplake tap skip-gap " + tap.Connection + "." + tap.Name
	if tap.Workspace != "default" {
		command += " --workspace " + tap.Workspace
	}
	return command
}

// awaitMerge waits a while for merge to commit all of the checked topic.
func (p *reading) awaitMerge(ctx context.Context) error {
	spans, err := p.env.Bus.Offsets(ctx, p.tap.CheckedTopic)
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(p.tuning.patience); ; {
		progress, err := p.env.DB.Progress.Get(ctx, p.tap)
		if err != nil {
			return err
		}
		done := true
		for shard := range min(len(progress), len(spans)) {
			done = done && consumed(progress[shard], spans[shard])
		}
		if done {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("topic %s no longer has offset %d of partition %d; waiting for merge to take what was checked before", p.tap.Topic, p.next, p.partition)
		}
		p.env.AskForCommit(ctx, p.tap.ID, nil)
		if !worker.Sleep(ctx, p.tuning.review/10) {
			return ctx.Err()
		}
	}
}

// SkipGap restarts a tap whose next record Kafka no longer has. The tap goes on from the oldest record
// that is left, or from the start of a topic that was recreated or cut short. If the tap's own topic is
// gone, it is created again.
func SkipGap(ctx context.Context, env *worker.Env, tapID string) error {
	tap, err := env.DB.Taps.Get(ctx, tapID)
	if err != nil {
		return err
	}
	g, err := currentGap(ctx, env, tap)
	if errors.Is(err, bus.ErrNoTopic) && !tap.Attached {
		g, err = recreateSource(ctx, env, tap)
	}
	if err != nil {
		return err
	} else if g.what == "" {
		return ErrNoGap
	}
	restarted := tap
	if g.startsOver {
		restarted.Incarnation++
	}
	err = env.DB.Update(ctx, func(tx control.Store) error {
		if err := tx.Taps.Restart(ctx, tap, restarted.Incarnation); err != nil {
			return err
		}
		if err := tx.Audit.Add(ctx, tap.Act("tap skip-gap", tap.Topic+" "+g.what)); err != nil {
			return err
		}
		return tx.Sources.Move(ctx, restarted, g.source)
	})
	if err == nil {
		env.Announce(ctx, tapID)
	}
	return err
}

func recreateSource(ctx context.Context, env *worker.Env, tap control.Tap) (gap, error) {
	source, err := env.DB.Sources.Get(ctx, tap)
	if err != nil {
		return gap{}, err
	}
	if err := env.CreateTopics(ctx, tap, max(len(source.Origins), 1)); err != nil {
		return gap{}, err
	}
	topic, err := inspect(ctx, env, tap.Topic)
	return gap{"was deleted", true, topic.source(false)}, err
}
