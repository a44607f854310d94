package check

import (
	"context"
	"errors"
	"fmt"

	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker"
)

var errNoSource = errors.New("the source topic does not exist")

// pinSource returns the tap's source, and fixes its origins if this is the first sight of the topic. A
// topic that appears after the tap first looked for it is read from its start, whatever StartAtLatest says.
func pinSource(ctx context.Context, env *worker.Env, tap control.Tap) (control.Source, error) {
	source, err := env.DB.Source(ctx, tap)
	firstLook := errors.Is(err, control.ErrNotFound)
	if len(source.Origins) > 0 || err != nil && !firstLook {
		return source, err
	}
	topic, err := inspect(ctx, env, tap.Topic)
	if err != nil && !errors.Is(err, bus.ErrNoTopic) {
		return source, err
	}
	if err := env.DB.PinSource(ctx, tap, topic.source(tap.StartAtLatest && firstLook)); err != nil {
		return source, err
	}
	return env.DB.Source(ctx, tap)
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
