package plan

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker"
)

// names hands out the names that must be unique beyond one connection.
type names struct {
	bus        *bus.Bus
	topics     []string
	quarantine map[control.TableName]bool
}

func takenNames(b *bus.Bus, taps []control.Tap) *names {
	n := &names{bus: b, quarantine: map[control.TableName]bool{}}
	for _, tap := range taps {
		n.take(tap)
	}
	return n
}

func (n *names) take(tap control.Tap) {
	n.topics = append(n.topics, tap.Topic, tap.OwnTopic(), tap.QuarantineTopic)
	n.quarantine[tap.Quarantine()] = true
}

// give names a new tap's topics and its quarantine table.
func (n *names) give(tap *control.Tap, mainTable string) {
	tap.Topic, tap.QuarantineTopic = n.bus.TapTopics(tap.Workspace, tap.Connection, tap.Name, n.topics)
	tap.CheckedTopic = n.bus.CheckedTopic(tap.ID)
	stem := tap.Connection + "__" + mainTable
	tap.QuarantineTable = stem
	for hash := sha256.Sum256([]byte(tap.Connection + "." + tap.Name)); n.quarantine[tap.Quarantine()]; hash = sha256.Sum256(hash[:]) {
		tap.QuarantineTable = fmt.Sprintf("%s_%x", stem, hash[:4])
	}
	n.take(*tap)
}

// checkAttached refuses a source that would show one workspace the records of another, or feed a tap
// its own output.
func checkAttached(env *worker.Env, tap control.Tap) error {
	if err := bus.CheckTopicName(tap.Topic); err != nil {
		return err
	}
	prefix := strings.TrimSuffix(env.Bus.Internal(""), "-")
	parts := strings.Split(tap.Topic, ".")
	internal := slices.ContainsFunc([]worker.Kind{worker.Requested, worker.Changed, worker.Committed, worker.Derived},
		func(kind worker.Kind) bool { return env.Notices.Topic(kind) == tap.Topic })
	switch {
	case internal || strings.HasPrefix(tap.Topic, env.Bus.CheckedTopic("")):
		return fmt.Errorf("%s is one of taplake's internal topics, and cannot be attached", tap.Topic)
	case tap.Topic == tap.QuarantineTopic || tap.Topic == tap.OwnTopic():
		return fmt.Errorf("%s is one of this tap's own topics; leave source out to read from %s", tap.Topic, tap.OwnTopic())
	case len(parts) >= 4 && parts[0] == prefix && parts[1] != tap.Workspace:
		return fmt.Errorf("%s is named as a topic of another workspace, and cannot be attached", tap.Topic)
	}
	return nil
}
