package producer

import (
	"context"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/kafka/bus"
)

// A topic is written by its name, and a tap that was dropped leaves that name to the next. So a load keeps to the topic
// that it began on, or a slow one would fill a tap that is to start empty.

// BeginFor is Begin on a tap's topic. It fails if the tap has been dropped, since the topic may then be another's.
func BeginFor(ctx context.Context, db *control.DB, b *bus.Bus, tap control.Tap, id int64) (*Load, error) {
	load, err := Begin(ctx, b, tap.Topic, id)
	if err == nil {
		_, err = db.Taps.Get(ctx, tap.ID)
	}
	return load, err
}

func (l *Load) produce(ctx context.Context, partition int, messages ...record.Message) error {
	return l.bus.ProduceTo(ctx, l.topic, l.topicID, partition, messages...)
}
