package plan

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/pipeline/plugin"
	"github.com/taplake/taplake/pipeline/worker"
)

const (
	startAtEarliest = "earliest"
	startAtLatest   = "latest"
)

// setSource points the tap at the source in its workspace config, else at the plugin's, else at its own topic.
func (step *Step) setSource(env *worker.Env, source *plugin.Source, config json.RawMessage) error {
	switch configured, err := configuredSource(config); {
	case err != nil:
		return err
	case configured != nil:
		source = configured
	}
	tap := &step.Tap
	if source == nil {
		tap.Topic, tap.Attached, tap.StartAtLatest = tap.OwnTopic(), false, false
		return nil
	}
	tap.Topic, tap.Attached, tap.StartAtLatest = source.Topic, true, source.StartAt == startAtLatest
	return checkAttached(env, *tap)
}

func configuredSource(config json.RawMessage) (source *plugin.Source, err error) {
	var keys struct {
		Source json.RawMessage `json:"source"`
	}
	if len(config) > 0 {
		err = json.Unmarshal(config, &keys)
	}
	if err != nil || keys.Source == nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(keys.Source))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&source) != nil {
		return nil, errors.New(`the source in the tap's config must look like {"topic": "orders", "startAt": "earliest"}`)
	}
	if source != nil && source.StartAt != "" && source.StartAt != startAtEarliest && source.StartAt != startAtLatest {
		return nil, fmt.Errorf("startAt in the tap's config is earliest or latest, not %q", source.StartAt)
	}
	return source, nil
}

func (step *Step) warnOfSource(ctx context.Context, env *worker.Env, warnings *plugin.Problems) {
	tap, at := step.Tap, step.at.Key("source")
	if step.Old != nil && step.Old.Tap.Topic != tap.Topic {
		warnings.Add(at, "%s now reads %s; what it had not yet merged from %s stays unread", tap.Name, tap.Topic, step.Old.Tap.Topic)
	}
	if tap.Attached && bus.CheckTopicName(tap.Topic) == nil {
		if _, err := env.Bus.Topic(ctx, tap.Topic); errors.Is(err, bus.ErrNoTopic) {
			warnings.Add(at, "the topic %s does not exist; %s takes no records until it does", tap.Topic, tap.Name)
		}
	}
}
