// Package position orders the changes of a database's row by where they stand in its log.
//
// A connector sends a key's changes to one partition and in order, so the one that arrives last is nearly always the
// newest. The exceptions are what it repeats after a restart, and what comes through another partition. No single
// number tells those apart from new changes:
//
//   - A log's places start again when the connector moves to another server.
//   - Clocks step back, MySQL's times are those at which statements began, and a snapshot may have the connector's clock.
//   - An incremental snapshot has no place. A first one has a place beyond changes that were committed after it.
//
// So a message wins unless both its place and its time show that it is old. That is no total order. Rank makes one
// of it for each key, so that all else can compare bytes.
package position

import (
	"bytes"
	"encoding/binary"
	"time"
)

const (
	// tick is the coarsest unit of a log's times. A move to another server takes longer.
	tick = int64(time.Second / time.Microsecond)
	// skew is how far the clocks of a connector and its database may be apart.
	skew = int64(5 * time.Minute / time.Microsecond)
)

// Point is where and when something happened.
type Point struct {
	// Place has under 256 bytes, and sorts among the places of its log. It is empty if it is not known.
	Place []byte
	// Time is in Unix microseconds, or 0.
	Time int64
}

// below reports whether both places are known, and p's is the lower.
func (p Point) below(other Point) bool {
	return len(p.Place) > 0 && len(p.Place) == len(other.Place) && bytes.Compare(p.Place, other.Place) < 0
}

// repeats reports whether p is from before another point of the same log.
func (p Point) repeats(other Point) bool { return p.below(other) && p.Time < other.Time+tick }

// onTo is the next point, with what p knows and that does not.
func (p Point) onTo(next Point) Point {
	if len(next.Place) == 0 {
		next.Place = p.Place
	}
	return Point{next.Place, max(next.Time, p.Time)}
}

// order is an ordering value: that of a message, or what is remembered of all those of a key. It is stored.
type order struct {
	// round rises whenever a version wins whose other bytes would sort lower.
	round  uint32
	change Point // the last that was read from the log
	read   Point // of a snapshot since then, if isRead
	isRead bool
	// echo says that the key's last message was a deletion that lost. Its tombstone may be next.
	echo bool
	// table is a hash that tells apart the tables which are routed to one topic, or 0. It bears only on truncates.
	table uint64
}

const (
	readFlag = 1 << iota
	echoFlag
	tableFlag
)

// AppendChange appends the ordering value of a change or a truncate. table stands for its table, and is 0 if that is not known.
func AppendChange(b []byte, p Point, table uint64) []byte {
	return order{change: p, table: table}.append(b)
}

// AppendRead is AppendChange for a row that a snapshot read.
func AppendRead(b []byte, p Point, table uint64) []byte {
	return order{read: p, isRead: true, table: table}.append(b)
}

// Table gives the table of an ordering value.
func Table(value []byte) uint64 { return decode(value).table }

func (o order) append(b []byte) []byte {
	b = append(o.change.append(binary.BigEndian.AppendUint32(b, o.round)), 0)
	flags := len(b) - 1
	if o.echo {
		b[flags] |= echoFlag
	}
	if o.isRead {
		b[flags] |= readFlag
		b = o.read.append(b)
	}
	if o.table != 0 {
		b[flags] |= tableFlag
		b = binary.BigEndian.AppendUint64(b, o.table)
	}
	return b
}

func (p Point) append(b []byte) []byte {
	return binary.BigEndian.AppendUint64(append(append(b, byte(len(p.Place))), p.Place...), uint64(max(p.Time, 0)))
}

func decode(b []byte) (o order) {
	if len(b) < 4 {
		return o
	}
	o.round = binary.BigEndian.Uint32(b)
	if o.change, b = cutPoint(b[4:]); len(b) == 0 {
		return o
	}
	flags, b := b[0], b[1:]
	if o.isRead, o.echo = flags&readFlag != 0, flags&echoFlag != 0; o.isRead {
		o.read, b = cutPoint(b)
	}
	if flags&tableFlag != 0 && len(b) >= 8 {
		o.table = binary.BigEndian.Uint64(b)
	}
	return o
}

func cutPoint(b []byte) (_ Point, rest []byte) {
	if len(b) == 0 || len(b) < 1+int(b[0])+8 {
		return Point{}, nil
	}
	end := 1 + int(b[0])
	return Point{b[1:end], int64(binary.BigEndian.Uint64(b[end:]))}, b[end+8:]
}

// Rank appends the ordering value with which a message competes against its key's winner, which has the value stored.
// The result sorts below stored if the message is old, and otherwise not.
func Rank(b, sent, stored []byte) []byte {
	if len(stored) == 0 {
		return append(b, sent...)
	}
	next, wins := decode(stored).after(decode(sent))
	if !wins {
		return append(b, 0)
	}
	start := len(b)
	if b = next.append(b); bytes.Compare(b[start:], stored) < 0 {
		next.round++
		b = next.append(b[:start])
	}
	return b
}

// after is what a key remembers once a message has won.
func (o order) after(sent order) (_ order, wins bool) {
	next := order{round: o.round, table: sent.table}
	if !sent.isRead {
		c := sent.change
		next.change = o.change.onTo(c)
		again := o.isRead && len(c.Place) > 0 && bytes.Equal(c.Place, o.change.Place)
		return next, !again && !c.repeats(o.change) && (!c.below(o.read) || c.Time+skew >= o.read.Time)
	}
	r := sent.read
	if !r.below(o.change) { // else the snapshot is of another server
		next.change = o.change
	}
	next.read, next.isRead = o.read.onTo(r), true
	early := len(r.Place) == 0 && r.Time > 0 && r.Time+skew < o.change.Time
	return next, !early && !r.repeats(o.change) && !r.repeats(o.read)
}

// Forget appends a value above stored that knows no place, so that any message after it wins.
func Forget(b, stored []byte) []byte { return order{round: decode(stored).round + 1}.append(b) }

// Echoes reports whether SetEcho has marked a stored value.
func Echoes(stored []byte) bool { return decode(stored).echo }

// SetEcho notes in a stored value, in place, whether its key's last message was a deletion that lost.
func SetEcho(stored []byte, echo bool) {
	if o := decode(stored); len(stored) > 4 {
		o.echo = echo
		copy(stored, o.append(make([]byte, 0, 96)))
	}
}

// Covers reports whether a truncate deletes the version with an ordering value, as check or Rank gave it. Of two
// truncates of a table, one that the other covers adds nothing.
func Covers(truncate, version []byte) bool {
	cut, o := decode(truncate), decode(version)
	if cut.table != o.table && cut.table != 0 && o.table != 0 {
		return false
	}
	t, last, margin := cut.change, o.change, tick
	if o.isRead {
		if margin = skew; o.read.below(last) {
			o.read.Place = nil
		}
		last = last.onTo(o.read)
	}
	switch {
	case len(t.Place) == 0 || len(t.Place) != len(last.Place):
		return last.Time < t.Time
	case t.below(last): // unless the version is of a server that has been left
		return last.Time > 0 && last.Time+skew < t.Time
	}
	return t.Time == 0 || last.Time < t.Time+margin
}
