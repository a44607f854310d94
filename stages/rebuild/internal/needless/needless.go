// Package needless chooses which of one key's messages raw can do without.
//
// It does not reason about them. It has a shard.Rehearsal merge the key with and without some, and drops those only if
// both come to the same rows and the same state. Whatever comes later then has the same effect too.
//
// That must hold in every world that the tap may yet be in: with each of its undos reverted or not, and with or without
// the messages that another rebuild may refuse. Those are its doubts.
package needless

import (
	"context"
	"slices"

	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/shard"
)

// Message is a row of raw, as one of its key's.
type Message struct {
	Cue    shard.Cue
	Origin string
	Serial iceberg.Serial
	// GivenLoad and AbsentBefore are as raw has them. An undo may have mended the cue's.
	GivenLoad, AbsentBefore int64
	// Doubts has those that leave it out.
	Doubts []Doubt
	// Pinned keeps it, even if it is superseded or Expired. Quarantined says that it has rows there.
	Pinned, Expired, Quarantined bool
}

// Doubt names a reason to leave messages out of the tables. It is above zero if the serving tables do.
type Doubt int

// mostDoubts is how many of them may bear on one key. One with more keeps its messages.
const mostDoubts = 4

// Chooser chooses for one tap.
type Chooser struct {
	Rehearsal *shard.Rehearsal
	// Scripts has that of the serving tables, and then any others that a revert may lead to. Each has the same scenes.
	Scripts []*shard.Script

	cues []shard.Cue
	// effort counts the cues that were played for the key in hand.
	effort int
}

// world is one way in which a key's messages may be merged.
type world struct {
	script int
	out    []Doubt
}

// worlds lists those of a key, with that of the serving tables first. It is empty if they are too many.
func (c *Chooser) worlds(messages []*Message) (worlds []world) {
	var doubts []Doubt
	for i, m := range messages {
		m.Cue.ID = i
		for _, doubt := range m.Doubts {
			if !slices.Contains(doubts, doubt) {
				doubts = append(doubts, doubt)
			}
		}
	}
	if len(doubts) > mostDoubts {
		return nil
	}
	for flipped := range 1 << len(doubts) {
		var out []Doubt
		for i, doubt := range doubts {
			if (doubt > 0) != (flipped&(1<<i) != 0) {
				out = append(out, doubt)
			}
		}
		for script := range c.Scripts {
			worlds = append(worlds, world{script, out})
		}
	}
	return worlds
}

// play merges in one world those of a key's messages that are not dropped, up to the end of a scene.
func (c *Chooser) play(ctx context.Context, w world, messages []*Message, dropped []bool, scene int) (shard.Performance, error) {
	c.cues = c.cues[:0]
	for i, m := range messages {
		if dropped[i] || slices.ContainsFunc(m.Doubts, func(doubt Doubt) bool { return slices.Contains(w.out, doubt) }) {
			continue
		}
		if c.cues = append(c.cues, m.Cue); w.script == 1 {
			place := &c.cues[len(c.cues)-1].Replayed.Place
			place.GivenLoad, place.AbsentBefore = m.GivenLoad, m.AbsentBefore
		}
	}
	c.effort += len(c.cues)
	return c.Rehearsal.Play(ctx, c.Scripts[w.script], messages[0].Cue.Verdict.Key, c.cues, scene)
}

func (c *Chooser) playAll(ctx context.Context, worlds []world, messages []*Message, dropped []bool, scene int) (all []shard.Performance, err error) {
	all = make([]shard.Performance, len(worlds))
	for i := 0; i < len(worlds) && err == nil; i++ {
		all[i], err = c.play(ctx, worlds[i], messages, dropped, scene)
	}
	return all, err
}

// Superseded says of each of a key's messages whether it can go, as of the end of a scene.
func (c *Chooser) Superseded(ctx context.Context, messages []*Message, scene int) (dropped []bool, err error) {
	dropped = make([]bool, len(messages))
	worlds := c.worlds(messages)
	whole, err := c.playAll(ctx, worlds, messages, dropped, scene)
	if err != nil || len(worlds) == 0 {
		return dropped, err
	}
	needed := make([]bool, len(messages))
	for _, p := range whole {
		for _, id := range p.Needs {
			needed[id] = true
		}
	}
	var candidates []int
	for i, m := range messages {
		if !needed[i] && !m.Pinned && !m.Quarantined {
			candidates = append(candidates, i)
		}
	}
	// Nearly always all of them can go. If not, halving finds the few that must stay, unless those are so many that
	// it would take too long. The older half goes first, so that of two which would each do the newer stays.
	budget := c.effort + len(worlds)*(32*len(messages)+1024)
	var try func(some []int) error
	try = func(some []int) error {
		if len(some) == 0 || c.effort > budget {
			return nil
		}
		set(dropped, some, true)
		without, err := c.playAll(ctx, worlds, messages, dropped, scene)
		if err != nil || slices.EqualFunc(whole, without, func(a, b shard.Performance) bool { return a.Outcome == b.Outcome }) {
			return err
		}
		if set(dropped, some, false); len(some) == 1 {
			return nil
		}
		if err := try(some[:len(some)/2]); err != nil {
			return err
		}
		return try(some[len(some)/2:])
	}
	return dropped, try(candidates)
}

func set(flags []bool, some []int, to bool) {
	for _, i := range some {
		flags[i] = to
	}
}

// Expiry is what goes with the Expired messages of a key.
type Expiry struct {
	Dropped []bool
	// Early says that some go which have not expired. They had lost to the others, and would come to life without them.
	Early bool
	// Entries has those of the key index that stand only for what goes.
	Entries []keyindex.Digest
}

// Expire drops the Expired messages of a key, unless the events that stay would then not be the same. A tombstone stays for as
// long as any of those does.
func (c *Chooser) Expire(ctx context.Context, messages []*Message, scene int) (e Expiry, err error) {
	e.Dropped = make([]bool, len(messages))
	stays := slices.ContainsFunc(messages, func(m *Message) bool { return !m.Expired && m.Cue.Verdict.Kind != record.Delete })
	worlds := c.worlds(messages)
	if len(worlds) == 0 && stays {
		return e, nil
	} else if len(worlds) == 0 {
		worlds = []world{{}}
	}
	whole, err := c.playAll(ctx, worlds, messages, e.Dropped, scene)
	if err == nil {
		_, err = c.play(ctx, worlds[0], messages, e.Dropped, scene)
	}
	if err != nil {
		return e, err
	}
	entries, landed := c.Rehearsal.Entries(), make([]bool, len(messages))
	for i := range whole {
		set(landed, whole[i].Events, true)
		whole[i].Events = slices.DeleteFunc(whole[i].Events, func(id int) bool { return messages[id].Expired })
	}
	for i, m := range messages {
		e.Dropped[i] = m.Expired && !m.Pinned && (!stays || m.Cue.Verdict.Kind != record.Delete)
	}
	same, err := c.settle(ctx, worlds, messages, &e, whole, landed, scene)
	if !same || err != nil {
		return Expiry{Dropped: make([]bool, len(messages))}, err
	}
	_, err = c.play(ctx, worlds[0], messages, e.Dropped, scene)
	left := map[keyindex.Digest]bool{}
	for _, digest := range c.Rehearsal.Entries() {
		left[digest] = true
	}
	e.Entries = slices.DeleteFunc(entries, func(digest keyindex.Digest) bool { return left[digest] })
	return e, err
}

// settle also drops the messages that come to life, and reports whether the events are then those of whole.
func (c *Chooser) settle(ctx context.Context, worlds []world, messages []*Message, e *Expiry, whole []shard.Performance, landed []bool, scene int) (bool, error) {
	for round := 0; ; round++ {
		without, err := c.playAll(ctx, worlds, messages, e.Dropped, scene)
		if err != nil {
			return false, err
		}
		same, more := true, false
		for i, p := range without {
			p.Events = slices.DeleteFunc(p.Events, func(id int) bool { return messages[id].Expired })
			same = same && slices.Equal(p.Events, whole[i].Events)
			for _, id := range p.Events {
				if !landed[id] && !messages[id].Pinned {
					e.Dropped[id], more = true, true
				}
			}
		}
		if same || !more {
			return same, nil
		}
		// Of many repeats only the first comes to life, and then the next. So they all go at once.
		for i, m := range messages {
			e.Dropped[i] = e.Dropped[i] || round > 0 && !landed[i] && !m.Pinned && m.Cue.Verdict.Kind == record.Upsert
		}
		e.Early = true
	}
}
