package source

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/stages/sync/internal/transport"
)

// An event tap appends whatever it is sent, so sync must know again the events that it reads twice. It
// lists those of the next window and a good many before, since a source may answer with more than it was
// asked for. An event is dropped if it is listed, or is no later than one that left the list after a whole read.

// sighting is an event that went into a load. Its place is its cursor's Ordinal, or else when it was read.
type sighting struct {
	hash  uint64
	place int64
}

const sightingBytes = 16

func sightingsOf(sent []byte) (list []sighting) {
	for b := range slices.Chunk(sent, sightingBytes) {
		list = append(list, sighting{binary.BigEndian.Uint64(b), int64(binary.BigEndian.Uint64(b[8:]))})
	}
	return list
}

// events knows what earlier syncs of an event tap have sent.
type events struct {
	// paths lead to an event's key and its cursor.
	paths []string
	sent  map[uint64]struct{}
	// unsettled has, by parent, the events that are in the topic and not in the mark.
	unsettled map[string]*sightings
}

// recall gathers the events that were sent. It gives nil for a tap that sends all that it reads.
func (r *run) recall() (*events, error) {
	if !r.isEvents() || !r.tap.Sync.Incremental() {
		return nil, nil
	}
	e := &events{sent: map[uint64]struct{}{}, unsettled: map[string]*sightings{}}
	if key := keyPaths(r.plan); key != nil && r.tap.Sync.CursorField != "" {
		e.paths = append(key, r.tap.Sync.CursorField)
	} else {
		e.paths = key
	}
	e.know(sightingsOf(r.Mark.Sent))
	for _, p := range r.Mark.Parents {
		e.know(sightingsOf(p.Sent))
	}
	if err := r.recallUnsettled(e); err != nil || r.UndoneAt <= r.Mark.UndoneAt {
		return e, err
	}
	return e, r.recallStored(e)
}

// recallStored forgets the events that are undone, and learns all the others, since reading starts over for their sake.
func (r *run) recallStored(e *events) error {
	var kept []uint64
	err := r.Stored(func(value []byte, undone bool) {
		if hash := identify(value, e.paths); undone {
			delete(e.sent, hash)
		} else {
			kept = append(kept, hash)
		}
	})
	for _, hash := range kept {
		e.sent[hash] = struct{}{}
	}
	return err
}

func (r *run) recallUnsettled(e *events) error {
	if r.Unsettled == nil {
		return nil
	}
	err := r.Unsettled(func(record Record) {
		if e.unsettled[record.Parent] == nil {
			e.unsettled[record.Parent] = new(sightings)
		}
		e.unsettled[record.Parent].add(e.sight(record.Value, r.cursor.Of(record.Value), r.Start))
	})
	for _, s := range e.unsettled {
		e.know(s.list)
	}
	return err
}

func (e *events) know(list []sighting) {
	for _, s := range list {
		e.sent[s.hash] = struct{}{}
	}
}

func (e *events) sight(record []byte, at transport.Position, now time.Time) sighting {
	if at.IsZero() {
		at.Time = now
	}
	return sighting{identify(record, e.paths), at.Ordinal()}
}

// of starts the list of one parent from what is known of it.
func (e *events) of(parentID string, from Bookmark) *sightings {
	s := &sightings{list: sightingsOf(from.Sent)}
	if unsettled := e.unsettled[parentID]; unsettled != nil {
		s.list, unsettled.taken = append(s.list, unsettled.list...), true
	}
	return s
}

// orphans adds to a bookmark's events those unsettled ones that no parent's list has taken up, or all of them.
func (e *events) orphans(from Bookmark, all bool) []byte {
	s := &sightings{list: sightingsOf(from.Sent)}
	for _, unsettled := range e.unsettled {
		if all || !unsettled.taken {
			s.list = append(s.list, unsettled.list...)
		}
	}
	s.settle(transport.Position{}, 0)
	return s.encode()
}

// sightings is the events of one parent.
type sightings struct {
	list []sighting
	// dropped is the greatest place of those that have left the list.
	dropped *int64
	// taken is set on unsettled events once their parent's list has them.
	taken bool
}

func (s *sightings) add(event sighting) {
	if s.list = append(s.list, event); len(s.list) >= 2*limits.OverlapEvents {
		s.keep(func(int, sighting) bool { return true })
	}
}

// keep sorts the list, latest first, and cuts it at the limit or at the first event that is not wanted.
func (s *sightings) keep(wanted func(i int, event sighting) bool) {
	slices.SortFunc(s.list, func(a, b sighting) int { return cmp.Or(cmp.Compare(b.place, a.place), cmp.Compare(a.hash, b.hash)) })
	seen := make(map[uint64]struct{}, len(s.list))
	stay := s.list[:0]
	for _, event := range s.list {
		if _, repeated := seen[event.hash]; repeated {
			continue
		}
		if len(stay) == limits.OverlapEvents || !wanted(len(stay), event) {
			s.dropped = new(max(event.place, *cmp.Or(s.dropped, &event.place)))
			break
		}
		seen[event.hash], stay = struct{}{}, append(stay, event)
	}
	s.list = stay
}

// settle keeps the events from horizon on, and at least spare of them. It gives the position up to which
// events have left the list. That stays before horizon, where a repeat is better than a loss.
func (s *sightings) settle(horizon transport.Position, spare int) (forgotten transport.Position) {
	s.keep(func(i int, event sighting) bool {
		return i < spare || horizon.IsZero() || event.place >= horizon.Ordinal()
	})
	if s.dropped == nil || horizon.IsZero() {
		return forgotten
	}
	return horizon.At(min(*s.dropped, horizon.Ordinal()-1))
}

func (s *sightings) encode() (sent []byte) {
	for _, event := range s.list {
		sent = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(sent, event.hash), uint64(event.place))
	}
	return sent
}
