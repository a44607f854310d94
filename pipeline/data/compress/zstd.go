// Package compress is the one zstd that taplake writes with: libzstd where cgo is on, which takes
// little more than half the time, and a Go one elsewhere. Each reads what the other wrote.
package compress

import (
	"slices"

	"github.com/taplake/taplake/pipeline/data/compress/match"
)

const level = 1

// Zstd appends src to dst as one zstd frame. It is safe for concurrent use.
func Zstd(dst, src []byte) []byte { return encode(dst, src) }

// Unzstd appends the content of the zstd frame src to dst. It is fastest when dst has room.
func Unzstd(dst, src []byte) ([]byte, error) { return decode(dst, src) }

// withRoom makes sure that b has room for n more bytes, and returns that room too.
func withRoom(b []byte, n int) (grown, room []byte) {
	b = slices.Grow(b, n)
	return b, b[len(b):cap(b)]
}

const (
	// shortcutBytes is the size from which a page is worth a shortcut, and says enough about one.
	shortcutBytes = 32 << 10
	// trialEvery is how many such pages one trial decides for.
	trialEvery = 128
	// A shortcut is taken while it makes pages larger by at most one part in tolerance.
	tolerance = 10
)

// Series compresses pages that are alike, such as those of a column, for one goroutine at a time. It takes a
// shortcut in the search for repeats where that costs little room. Now and then it compresses a page both
// ways to find that out, and at once if the pages change. The zero Series is ready.
type Series struct {
	// JSON says that the pages are likely to be JSON text.
	JSON bool

	untilTrial int // pages
	begun      bool
	// taken is the shortcut that won the last trial, if one did, and ratio the share of the page that it stored.
	taken shortcut
	ratio float64
}

// Zstd appends a page to dst as one zstd frame. A nil Series takes no shortcut.
func (s *Series) Zstd(dst, page []byte) []byte {
	switch {
	case s == nil || len(page) < shortcutBytes:
		return encode(dst, page)
	case !s.begun: // many a series has only one page, which a trial would make slower
		s.begun = true
		return encode(dst, page)
	case s.untilTrial == 0:
		return s.trial(dst, page)
	}
	s.untilTrial--
	if s.taken == nil {
		return encode(dst, page)
	}
	out, ok := s.taken(dst, page)
	if !ok {
		return encode(dst, page)
	}
	if ratio := share(out[len(dst):], page); ratio > s.ratio*1.25 || ratio < s.ratio/1.25 {
		s.untilTrial = 0
	}
	return out
}

// trial takes the quickest shortcut that stores the page nearly as well as the usual search, if one does.
func (s *Series) trial(dst, page []byte) []byte {
	out := encode(dst, page)
	usual := len(out) - len(dst)
	s.untilTrial, s.taken = trialEvery, nil
	candidates := []shortcut{atWords, skim}
	if s.JSON {
		candidates = []shortcut{atQuotes}
	}
	for _, candidate := range candidates {
		both, ok := candidate(out, page)
		if quick := both[len(out):]; ok && len(quick) <= usual+usual/tolerance {
			s.taken, s.ratio = candidate, share(quick, page)
			return both[:len(out)]
		}
	}
	return out
}

// shortcut appends a page to dst as one zstd frame, unless it declines.
type shortcut func(dst, page []byte) (_ []byte, ok bool)

func atQuotes(dst, page []byte) ([]byte, bool) { return encodeAt(match.Quotes, dst, page) }
func atWords(dst, page []byte) ([]byte, bool)  { return encodeAt(match.Words, dst, page) }

func share(stored, page []byte) float64 { return float64(len(stored)) / float64(len(page)) }
