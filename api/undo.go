package api

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/retention"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/rebuild"
)

// UndoRequest picks messages in exactly one of four ways.
type UndoRequest struct {
	TapPath
	Loads       []int64       `json:"loads,omitempty" doc:"The messages that name one of these loads"`
	Between     []time.Time   `json:"between,omitempty" doc:"Those whose Kafka timestamp is between two times, both included"`
	Offsets     []OffsetRange `json:"offsets,omitempty" doc:"Those at these offsets"`
	Incarnation *int64        `json:"incarnation,omitempty" doc:"For offsets in a topic that the tap read earlier: its incarnation, as raw has it"`
	Keys        []string      `json:"keys,omitempty" doc:"Those of these keys"`
	Confirm     bool          `json:"confirm,omitempty" doc:"Without it, nothing changes and the reply says what would"`
}

// OffsetRange is offsets of one partition, both ends included.
type OffsetRange struct {
	Partition int   `json:"partition"`
	From      int64 `json:"from"`
	To        int64 `json:"to"`
}

// UndoReply is an undo, or what it would be.
type UndoReply struct {
	Undo
	Confirmed bool  `json:"confirmed"`
	Shared    int64 `json:"shared" doc:"How many of its messages another undo leaves out too"`
	Unnamed   int64 `json:"unnamed" doc:"How many messages stay that have no load header, and were only given one of the loads"`
	Backlog   int64 `json:"backlog" doc:"How many messages of the topic the tap has yet to take, if it may cover some of those too"`
}

// UndoMessages takes messages back.
var UndoMessages = Route[UndoRequest, UndoReply]{
	Name: "undoMessages", Method: http.MethodPost, Path: tapRoute + "/undos", Needs: Admin,
	Summary: "Make a tap's tables what they would be had some messages never come, in a rebuild that needs no approval",
	Handle:  onTap(undoMessages),
}

func (in UndoRequest) selector(tap control.Tap) (s control.Selector, err error) {
	given := slices.DeleteFunc([]int{len(in.Loads), len(in.Between), len(in.Offsets), len(in.Keys)}, func(n int) bool { return n == 0 })
	incarnation := tap.Incarnation
	setIfGiven(&incarnation, in.Incarnation)
	switch {
	case len(given) != 1:
		return s, Invalid("give exactly one of loads, between, offsets and keys")
	case given[0] > limits.UndoSelectors:
		return s, Invalid("an undo can name up to %d loads, ranges or keys, not %d", limits.UndoSelectors, given[0])
	case slices.ContainsFunc(in.Loads, func(id int64) bool { return id <= 0 }):
		return s, Invalid("a load is a positive number; pick messages that named none by their time or offsets")
	case slices.Contains(in.Keys, ""):
		return s, Invalid("a key cannot be empty")
	case in.Incarnation != nil && len(in.Offsets) == 0:
		return s, Invalid("an incarnation goes only with offsets")
	case incarnation < 0 || incarnation > tap.Incarnation:
		return s, Invalid("%s has had the incarnations from 0 to %d", in.TapPath, tap.Incarnation)
	case len(in.Between) == 0:
	case len(in.Between) != 2 || in.Between[1].Before(in.Between[0]):
		return s, Invalid("between takes two times, the earlier first")
	default: // Kafka's timestamps are rounded down to milliseconds
		s.Between = &[2]int64{in.Between[0].Truncate(time.Millisecond).UnixMicro(), in.Between[1].UnixMicro()}
	}
	for _, r := range in.Offsets {
		if r.Partition < 0 || r.From < 0 || r.To < r.From {
			return s, Invalid("%d:%d-%d is no range of offsets: none of these is negative, and the lower offset comes first", r.Partition, r.From, r.To)
		}
		s.Offsets = append(s.Offsets, control.OffsetRange{Incarnation: incarnation, Partition: r.Partition, From: r.From, To: r.To})
	}
	s.Loads = slices.Compact(slices.Sorted(slices.Values(in.Loads)))
	return s, nil
}

func undoMessages(c *Call, tap control.Tap, in UndoRequest) (out UndoReply, err error) {
	selector, err := in.selector(tap)
	if err != nil {
		return out, err
	}
	ends, err := c.drain(tap)
	if err != nil {
		return out, err
	}
	for {
		if out, err = c.undo(tap, in, selector, ends); !errors.Is(err, retention.ErrMoved) {
			return out, err
		}
	}
}

// undo searches raw, and stores the undo if the request is confirmed.
func (c *Call) undo(tap control.Tap, in UndoRequest, selector control.Selector, ends map[int]int64) (out UndoReply, err error) {
	u, err := rebuild.PlanUndo(c, c.Env, c.Lake, tap, selector, in.Keys, ends)
	if errors.Is(err, rebuild.ErrPastRetention) {
		return out, Conflict("%s: %v; pick only later messages, or send the right versions again", in.TapPath, err)
	} else if err != nil {
		return out, err
	}
	of := describeSelector(u.Selector, u.Bound)
	if u.Next.Messages.Len() == 0 && !u.Waiting {
		return out, c.nothingToUndo(tap, of)
	}
	if out.Shared, out.Unnamed, out.Confirmed = u.Already, u.Next.Unnamed, in.Confirm; u.Waiting && tap.Stopped == "" {
		lags, err := check.Lag(c, c.Env, tap)
		if out.Backlog = lags.Check.Records + lags.Merge.Records; err != nil {
			return out, Unavailable("%s: %v", in.TapPath, err)
		}
	}
	if !in.Confirm {
		out.Undo, err = c.undoOf(tap, u.Undo)
		out.ID, out.State = "", ""
		return out, err
	}
	detail := fmt.Sprintf("undo %s: %s, %d messages", u.ID, of, u.Next.Messages.Len())
	defer c.Announce(c, tap.ID)
	err = c.DB.Update(c, func(tx control.Store) error {
		if stored, err := u.Store(c, tx); err != nil || !stored {
			return err
		}
		return tx.Audit.Add(c, tap.Act("undo", detail))
	})
	if err == nil {
		out.Undo, err = c.undoOf(tap, u.Undo)
	}
	return out, err
}

func (c *Call) nothingToUndo(tap control.Tap, of string) error {
	shards, err := c.DB.Progress.Get(c, tap)
	if err != nil {
		return err
	}
	reply := NotFound("the raw table of %s.%s has no message to undo (%s)", tap.Connection, tap.Name, of)
	if slices.ContainsFunc(shards, func(p control.Progress) bool { return p.Dropped.Messages > 0 }) {
		reply.Message += "; retention may have dropped them"
	}
	return reply
}

// drain gives the ends of a tap's topic, once merge has committed up to there or has had a while for that. A tap that
// has stopped may have no topic, and then gets none.
func (c *Call) drain(tap control.Tap) (map[int]int64, error) {
	commits, cancel := c.Notices.Subscribe(tap.ID, worker.Committed)
	defer cancel()
	ends, err := check.Ends(c, c.Env, tap)
	if err != nil && tap.Stopped == "" {
		return nil, Unavailable("%s.%s: %v", tap.Connection, tap.Name, err)
	}
	mark := Mark{Incarnation: tap.Incarnation, Offsets: ends}
	for giveUp, tick := time.Now().Add(c.patience()/2), time.Tick(lookEvery); len(ends) > 0 && tap.Running() && tap.Incarnation == mark.Incarnation; {
		lag, err := c.mergeBehind(&mark, tap)
		if lag == nil || time.Now().After(giveUp) || c.draining() {
			return ends, err
		}
		c.AskForCommit(c, tap.ID, ends)
		worker.Await(c, commits, nil, tick, nil)
		if tap, err = c.DB.Taps.Get(c, tap.ID); err != nil {
			return nil, err
		}
	}
	return ends, nil
}
