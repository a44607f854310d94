package rebuild_test

import (
	"fmt"
	"slices"

	"github.com/taplake/taplake/test/rig/lakerig"
)

// happening is a message, or an operator's ruling on a load, as the model of undos understands it.
type happening struct {
	kind      happeningKind
	id        string
	v         int // 0 is missing
	load      int // 0 is none
	full      bool
	partition int
	offset    int64
}

type happeningKind int

const (
	aRecord happeningKind = iota
	aTombstone
	noKey
	anEnd
	aConfirmation
	aDismissal
)

func (h happening) isMessage() bool { return h.kind <= anEnd }

// taking is an undo that is in force, with the places in the history of what it has taken back.
type taking struct {
	places map[int]bool
	ofKey  bool
}

// chronicle is all that has happened to a tap whose loads come whole and in order. It never drops a message, and works the
// tables out from the start each time. So it shows whatever a rebuild, an erasure or retention has got wrong.
type chronicle struct {
	event   bool
	history []happening
	takings map[string]taking
	erased  map[string]bool
}

// outcome is what a chronicle leads to.
type outcome struct {
	rows, kids, refused []string
	held                []int
}

// standing is what one key has come to.
type standing struct {
	rows []int // places in the history
	v    int   // what a version must reach
	seen int   // the last load that had begun when it last came
}

func (c *chronicle) undone(place int, keysToo bool) bool {
	for _, t := range c.takings {
		if t.places[place] && (keysToo || !t.ofKey) {
			return true
		}
	}
	return false
}

func (c *chronicle) outcome() (o outcome) {
	keys, copies := map[string]*standing{}, map[happening]bool{}
	var begun int
	var cut, doubtful, filled bool // of the load in hand
	deleteAbsent := func(load int) {
		for id, k := range keys {
			if k.seen < load {
				delete(keys, id)
			}
		}
		o.held = slices.DeleteFunc(o.held, func(held int) bool { return held <= load })
	}
	for place, h := range c.history {
		if h.isMessage() && h.load > begun {
			begun, cut, doubtful, filled = h.load, false, false, false
		}
		cut = cut || h.load > 0 && c.undone(place, false)
		filled = filled || h.load > 0 && h.kind < anEnd
		switch once := (happening{id: h.id, load: h.load}); {
		case c.undone(place, true) || c.erased[h.id]:
		case h.kind == noKey:
			o.refused, doubtful = append(o.refused, lakerig.Line(h.partition, h.offset)), doubtful || h.load > 0
		case h.kind == anEnd && h.full && !cut && (doubtful || !filled):
			o.held = append(o.held, h.load)
		case h.kind == anEnd && h.full && !cut, h.kind == aConfirmation && slices.Contains(o.held, h.load):
			deleteAbsent(h.load)
		case h.kind == aDismissal:
			o.held = slices.DeleteFunc(o.held, func(held int) bool { return held == h.load })
		case h.kind == aRecord && c.event && h.load > 0 && copies[once]:
		case h.kind <= aTombstone:
			if copies[once] = copies[once] || h.kind == aRecord; keys[h.id] == nil {
				keys[h.id] = new(standing)
			}
			keys[h.id].seen = begun
			c.compete(keys[h.id], place)
		}
	}
	for id, k := range keys {
		for _, place := range k.rows {
			o.rows = append(o.rows, lakerig.Line(id, place))
			for kid := range place % 3 {
				o.kids = append(o.kids, lakerig.Line(id, place+kid))
			}
		}
	}
	slices.Sort(o.rows)
	slices.Sort(o.kids)
	slices.Sort(o.refused)
	return o
}

// compete lets a version or a tombstone act on its key. On an event tap each has an ordering value of its own.
func (c *chronicle) compete(k *standing, place int) {
	switch h := c.history[place]; {
	case c.event && h.kind == aTombstone:
		if k.v = max(k.v, h.v); !slices.ContainsFunc(k.rows, func(row int) bool { return c.history[row].v > h.v }) {
			k.rows = nil
		}
	case h.kind == aTombstone && (h.v == 0 || h.v >= k.v):
		k.rows, k.v = nil, max(k.v, h.v)
	case h.v < k.v:
	case c.event:
		k.rows = append(k.rows, place)
	default:
		k.rows, k.v = []int{place}, h.v
	}
}

// text is the message at a place, as lines takes it.
func (c *chronicle) text(place int) string {
	h, headers := c.history[place], " | "
	if h.load > 0 {
		headers += fmt.Sprint("load=", h.load)
	}
	switch {
	case h.kind == anEnd:
		return fmt.Sprintf(`{"full": %t}%s op=load_end`, h.full, headers)
	case h.kind == noKey:
		return `{"v": 1}` + headers
	case h.kind == aTombstone && h.v == 0:
		return fmt.Sprintf(`{"id": %q}%s op=delete`, h.id, headers)
	case h.kind == aTombstone:
		headers += " op=delete"
	}
	kids := []string{``, `{"k": %[3]d}`, `{"k": %[3]d}, {"k": %[4]d}`}[place%3]
	return fmt.Sprintf(`{"id": %[1]q, "v": %[2]d, "n": %[3]d, "w": %[4]d, "kids": [`+kids+`]}`, h.id, h.v, place, place+1) + headers
}
