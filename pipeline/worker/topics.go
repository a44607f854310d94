package worker

import (
	"context"

	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/pipeline/control"
)

// CreateTopics makes sure of a tap's quarantine topic, of its checked topic with a partition for each
// shard, and of its own topic with at least so many partitions. It leaves the source alone if that is
// attached, or if partitions is zero.
func (e *Env) CreateTopics(ctx context.Context, tap control.Tap, partitions int) error {
	specs := []bus.TopicSpec{
		{Name: tap.QuarantineTopic, Partitions: 1, Use: bus.Quarantine},
		{Name: tap.CheckedTopic, Partitions: tap.Shards, Use: bus.Checked},
	}
	if !tap.Attached && partitions > 0 {
		specs = append(specs, bus.TopicSpec{Name: tap.Topic, Partitions: partitions, Use: bus.Source})
	}
	return e.Bus.EnsureTopics(ctx, specs...)
}
