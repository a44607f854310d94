package access

import (
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
)

// sweep decides many rows for one reader. It is climb with no levels and no reasons, over a graph, and a hundred times as
// quick. A change to either needs the same in the other; derive's tests hold the two equal.
type sweep struct {
	*graph
	numbering uint64
	// byAudience says that the tap has one audience, which the reader is in.
	byAudience bool
	// held has, by their numbers, the reader's subjects and the taps of which one of those opens every row.
	held []bool
	// until is when the first expires of the grants that have counted.
	now, until int64

	parents []parentState // by number; nil until a row has one
	// looped says that a parent was taken as closed while it was being decided, and rose that one was found open.
	looped, rose bool
}

type parentState uint8

const (
	undecided parentState = iota
	deciding
	foundClosed
	foundOpen
)

// among decides some rows. A cycle may make a parent seem closed too early, so they are decided again until none rises.
func (s *sweep) among(rows []uint32, versions []int64) *roaring.Bitmap {
	open := make([]uint64, len(rows)/64+1)
	for {
		s.looped, s.rose = false, false
		for i, n := range rows {
			if s.byAudience && !s.says(n, isWithheld) || !s.byAudience && s.opens(n, versions[i]) {
				open[i/64] |= 1 << (i % 64)
			}
		}
		if !s.looped || !s.rose {
			return roaring.FromDense(open, true)
		}
		for n, state := range s.parents {
			if state == foundClosed {
				s.parents[n] = undecided
			}
		}
	}
}

func (s *sweep) at(p clausePlace) *clause { return &s.files[p.file][p.at] }

func (s *sweep) says(n uint32, kind clauseKind) bool {
	return slices.ContainsFunc(s.about(n), func(p clausePlace) bool { return s.at(p).kind == kind })
}

// anyVersion stands for a parent's: it is the latest, with the grants of all.
const anyVersion = math.MinInt64

func (s *sweep) opens(n uint32, version int64) bool {
	var resource *clause
	var granted, given, more bool
	about := s.about(n)
	for _, p := range about {
		switch c := s.at(p); c.kind {
		case isActive, isClosed:
			if c.version == version || version == anyVersion && (resource == nil || c.version > resource.version) {
				resource = c
			}
		case grants:
			given = given || c.version == 0
			if s.held[c.other] && c.expires > s.now && (c.version == 0 || c.version == version || version == anyVersion) {
				granted, s.until = true, min(s.until, c.expires)
			}
		default:
			more = true
		}
	}
	switch {
	case resource == nil || resource.kind == isClosed:
		return false
	case s.held[resource.other]:
		return true
	case !more:
		return granted
	}
	return s.opensWithParents(about, resource.version, granted, given)
}

func (s *sweep) opensWithParents(about []clausePlace, version int64, granted, given bool) bool {
	var gates int
	var gated, restricted bool
	passed := make([]uint16, 0, 4) // on the stack
	for _, p := range about {
		switch c := s.at(p); {
		case c.version != version:
		case c.kind == inherits, c.kind == fallsBack && !given:
			if s.passesOn(c.other) {
				return true
			}
		case c.kind == hasGates:
			gated, gates = true, int(c.gate)
		case c.kind == isRestricted:
			restricted = true
		case c.kind == passesGate && !slices.Contains(passed, c.gate) && s.passesOn(c.other):
			passed = append(passed, c.gate)
		}
	}
	through := gates > 0 && len(passed) == gates
	if narrowed := gated && (restricted || given); narrowed {
		return granted && through
	}
	return granted || through
}

// passesOn reports whether a parent lets the reader in.
func (s *sweep) passesOn(n uint32) bool {
	if s.parents == nil {
		s.parents = make([]parentState, len(s.starts))
	}
	switch s.parents[n] {
	case deciding:
		s.looped = true
	case undecided:
		s.parents[n] = deciding
		if s.says(n, passesNothing) || !s.opens(n, anyVersion) {
			s.parents[n] = foundClosed
		} else {
			s.parents[n], s.rose = foundOpen, true
		}
	}
	return s.parents[n] == foundOpen
}
