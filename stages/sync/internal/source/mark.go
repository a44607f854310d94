package source

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/sinks/erasure"
	"github.com/taplake/taplake/stages/sync/internal/transport"
)

// MarkFormat is the version of a stored Mark. In format 1, a tap's parents shared one watermark, and no
// events were remembered.
const MarkFormat = 2

// Mark is what one sync of a tap leaves for the next. It is stored as JSON.
type Mark struct {
	Format int `json:"format"`
	// Field is the cursorField, and Reads a hash of all else that decides what is read. With others, reading starts over.
	Field string `json:"field,omitempty"`
	Reads uint64 `json:"reads,omitempty"`
	// Gates has a hash of each record of the tap that sync.startOverOnNew names.
	Gates []uint64 `json:"gates,omitzero"`
	// Bookmark is that of a tap with no parent, or of the parents in Sharers.
	Bookmark
	// Sharers has the hashes of the parents that format 1 knew, until each has its place in Parents.
	Sharers []byte `json:"parents,omitempty"`
	// Parents has the parents at every level, by ID.
	Parents map[string]ParentMark `json:"byParent,omitempty"`
	// Pass is the last sync that read more than the changes.
	Pass Pass `json:"pass,omitzero"`
	// Notes is the transports' memory.
	Notes map[string]string `json:"notes,omitempty"`
	// UndoneAt is that of the last job which has made up for an undo.
	UndoneAt int64 `json:"undoneAt,omitempty"`
	// Unsettled has, on an event tap, the offsets of its topic after which it may hold events that the mark lacks.
	Unsettled []int64 `json:"unsettled,omitempty"`
}

// Bookmark is how, and how far, a tap, or one of its parents, has been read.
type Bookmark struct {
	// Option is the hash of the transport option that last read the source whole, or 0.
	Option    uint64             `json:"option,omitempty"`
	Watermark transport.Position `json:"watermark,omitzero"`
	// State is the own of the transport whose apiType is StateOf. Empty stands for a Singer tap.
	State   json.RawMessage `json:"state,omitempty"`
	StateOf string          `json:"stateOf,omitempty"`
	// Sent has the latest events that went into loads. Those up to Forgotten did too, and are no longer listed.
	Sent      []byte             `json:"sent,omitempty"`
	Forgotten transport.Position `json:"forgotten,omitzero"`
}

// ParentMark is what is known of one parent.
type ParentMark struct {
	// Asks and Gives are the hashes of the same names that the parent had.
	Asks  uint64 `json:"asks"`
	Gives uint64 `json:"gives,omitempty"`
	// ReadAt is when it was last read whole or, if it never was, when that was first tried. It is in Unix milliseconds.
	ReadAt int64 `json:"at"`
	Fate   Fate  `json:"fate,omitempty"`
	Bookmark
}

// Fate is what came of a parent in the last sync.
type Fate string

const (
	readWhole Fate = ""
	failed    Fate = "failed"
	skipped   Fate = "skipped"
	// kept is the fate of one that is not read, and whose rows are known to be up to date all the same.
	kept Fate = "kept"
	// unlisted is the fate of one that has gone from the source, and whose rows have not.
	unlisted Fate = "unlisted"
)

// Pass is a full sync of an incremental tap, or a wider pass.
type Pass struct {
	Start time.Time     `json:"start"`
	Took  time.Duration `json:"took,omitempty"`
	// NotBefore follows one that failed, so that the changes are read in between.
	NotBefore time.Time `json:"notBefore,omitzero"`
}

// Furthest is the greatest watermark of the tap and its parents.
func (m Mark) Furthest() transport.Position {
	furthest := m.Watermark
	for _, p := range m.Parents {
		furthest = later(furthest, p.Watermark)
	}
	return furthest
}

// Veil gives parents whose keys have been erased the IDs that a sync now gives them, and reports whether there were any.
func (m *Mark) Veil(erased func(depth int, key string) bool) (changed bool) {
	if erased == nil {
		return false
	}
	for id, p := range maps.Clone(m.Parents) {
		if veiled := erasure.Veil(id, erased); veiled != id {
			delete(m.Parents, id)
			m.Parents[veiled], changed = p, true
		}
	}
	for name, note := range maps.Clone(m.Notes) {
		if words := strings.SplitN(name, " ", 3); len(words) == 3 { // a tap, a parent, and what the note is about
			words[1] = erasure.Veil(words[1], erased)
			delete(m.Notes, name)
			m.Notes[strings.Join(words, " ")], changed = note, changed || strings.Join(words, " ") != name
		}
	}
	return changed
}

// Unread lists the IDs of the parents that failed, were skipped or have gone, the longest unread first.
func (m Mark) Unread() (ids []string) {
	for id, p := range m.Parents {
		if p.Fate != readWhole && p.Fate != kept {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, func(a, b string) int {
		return cmp.Or(cmp.Compare(m.Parents[a].ReadAt, m.Parents[b].ReadAt), cmp.Compare(a, b))
	})
	return ids
}

func later(a, b transport.Position) transport.Position {
	if a.Before(b) {
		return b
	}
	return a
}

// restarted is the bookmark of a reading that starts over. Events that are known to be sent stay known.
func (b Bookmark) restarted() Bookmark { return Bookmark{Option: b.Option, Sent: b.Sent} }
