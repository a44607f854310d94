package worker

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/kafka/bus"
)

// Kind is what a notice tells.
type Kind string

// The kinds of notice.
const (
	Requested Kind = "requested" // a schema change waits for the plan stage
	Changed   Kind = "changed"   // a tap or a plan has changed
	Flush     Kind = "flush"     // merge is to commit as soon as it has passed Offsets
	Confirmed Kind = "confirmed" // a held load was confirmed
	Erasing   Kind = "erasing"   // an erasure waits for the shards
	Committed Kind = "committed" // merge has committed
	Awaited   Kind = "awaited"   // someone waits for a workspace's catalog
	Derived   Kind = "derived"   // derive has committed
	Published Kind = "published" // publish has committed
)

// topicOf names the internal topic that carries each kind.
var topicOf = map[Kind]string{
	Requested: "schema-changes",
	Changed:   "plans", Flush: "plans", Awaited: "plans", Confirmed: "plans", Erasing: "plans",
	Committed: "commits",
	Derived:   "derived", Published: "derived",
}

// Notice tells every process that the database has something new.
type Notice struct {
	Kind      Kind          `json:"kind"`
	TapID     string        `json:"tap,omitempty"`
	Workspace string        `json:"workspace,omitempty"`
	Offsets   map[int]int64 `json:"offsets,omitempty"` // by source partition
}

const noticeFormat = 1

type noticeMessage struct {
	Format int `json:"format"`
	Notice
}

const (
	sendTimeout = 2 * time.Second
	// inboxSize is how many notices wait for a subscriber. Then the oldest gives way.
	inboxSize = 8
)

// Notices sends and receives notices.
type Notices struct {
	bus *bus.Bus
	log *zap.Logger

	mu      sync.Mutex
	inboxes map[string][]*inbox // by tap ID
}

type inbox struct {
	kinds   []Kind
	notices chan Notice
}

func newNotices(b *bus.Bus, log *zap.Logger) *Notices {
	return &Notices{bus: b, log: log, inboxes: map[string][]*inbox{}}
}

// Topic is the internal topic that carries a kind of notice.
func (n *Notices) Topic(kind Kind) string { return n.bus.Internal(topicOf[kind]) }

// Send tells every process, this one too, even if ctx has ended. A failure is only logged, since the
// others also poll.
func (n *Notices) Send(ctx context.Context, notice Notice) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
	defer cancel()
	value, _ := json.Marshal(noticeMessage{noticeFormat, notice}) // it has only text and numbers
	if err := n.bus.Produce(ctx, n.Topic(notice.Kind), 0, record.Message{Value: value}); err != nil {
		n.log.Warn("could not send a notice", zap.String("kind", string(notice.Kind)), zap.Error(err))
		n.deliver(notice)
	}
}

// Subscribe receives the notices about a tap, or with an empty ID all notices, from now until cancel.
// With kinds, it receives only those.
func (n *Notices) Subscribe(tapID string, kinds ...Kind) (notices <-chan Notice, cancel func()) {
	in := &inbox{kinds: kinds, notices: make(chan Notice, inboxSize)}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.inboxes[tapID] = append(n.inboxes[tapID], in)
	return in.notices, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.inboxes[tapID] = slices.DeleteFunc(n.inboxes[tapID], func(other *inbox) bool { return other == in })
	}
}

// Await returns when there may be something to do: at a notice that matters, at a poll, when also is
// ready, or when ctx ends. It drops the notices that have piled up, since its caller reads the database next.
func Await(ctx context.Context, notices <-chan Notice, matters func(Notice) bool, poll <-chan time.Time, also <-chan struct{}) {
	for {
		select {
		case notice := <-notices:
			if matters != nil && !matters(notice) {
				continue
			}
		case <-poll:
		case <-also:
		case <-ctx.Done():
		}
		for len(notices) > 0 {
			<-notices
		}
		return
	}
}

func (n *Notices) deliver(notice Notice) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, in := range n.inboxes[""] {
		in.put(notice)
	}
	if notice.TapID != "" {
		for _, in := range n.inboxes[notice.TapID] {
			in.put(notice)
		}
	}
}

func (in *inbox) put(notice Notice) {
	if len(in.kinds) > 0 && !slices.Contains(in.kinds, notice.Kind) {
		return
	}
	if len(in.notices) == inboxSize {
		select {
		case <-in.notices:
		default:
		}
	}
	in.notices <- notice
}

// prepare creates the topics, and finds where each of them ends.
func (n *Notices) prepare(ctx context.Context) (map[string]int64, error) {
	ends := map[string]int64{}
	for kind := range topicOf {
		ends[n.Topic(kind)] = 0
	}
	var specs []bus.TopicSpec
	for topic := range ends {
		specs = append(specs, bus.TopicSpec{Name: topic, Partitions: 1, Use: bus.Signals})
	}
	if err := n.bus.EnsureTopics(ctx, specs...); err != nil {
		return nil, err
	}
	for topic := range ends {
		spans, err := n.bus.Offsets(ctx, topic)
		if err != nil {
			return nil, err
		}
		ends[topic] = spans[0].End
	}
	return ends, nil
}

// follow delivers a topic's notices until ctx ends.
func (n *Notices) follow(ctx context.Context, topic string, offset int64) {
	for {
		err := n.read(ctx, topic, &offset)
		if !Sleep(ctx, 200*time.Millisecond) {
			return
		}
		if errors.Is(err, bus.ErrOutOfRange) || errors.Is(err, bus.ErrNoTopic) {
			var ends map[string]int64
			if ends, err = n.prepare(ctx); err == nil {
				offset = ends[topic]
				continue
			}
		}
		n.log.Warn("could not read notices", zap.Error(err))
		Sleep(ctx, time.Second)
	}
}

func (n *Notices) read(ctx context.Context, topic string, offset *int64) error {
	reader := n.bus.Reader(topic, 0, *offset)
	defer reader.Close()
	for {
		fetched, err := reader.Fetch(ctx)
		if err != nil {
			return err
		}
		for _, m := range fetched.Messages {
			var message noticeMessage
			if json.Unmarshal(m.Value, &message) == nil && message.Format == noticeFormat {
				n.deliver(message.Notice)
			}
		}
		*offset = fetched.To
	}
}
