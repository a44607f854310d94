package finder

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/zeebo/xxh3"
)

// Cursor says which hits the earlier pages of a search had.
//
// Any commit shifts scores and places, so a page that began after either would repeat some hits and miss others. A score
// would also say something of hidden rows. So a cursor names the hits themselves, and the next page is the best of the
// others. To stay short it names only the latest, and passes over the start of the ranking by count, up to their middle.
// It holds nothing but what its reader was shown, and grants nothing, so it needs no signature.
type Cursor struct {
	skip  int
	shown []mark
}

// remembered is how many hits a cursor names. Pages stay exact while the ranking shifts by less than half as many places.
const remembered = 256

// mark is a short hash of a hit's row.
type mark [5]byte

func markOf(parts ...string) mark {
	sum := xxh3.Hash128(fmt.Appendf(nil, "%q", parts)).Bytes()
	return mark(sum[:])
}

// Page takes the next hits out of a ranking, in which a row may come more than once.
func (c Cursor) Page(hits iter.Seq2[Hit, error], limit int) (page Result, _ error) {
	earlier, seen := map[mark]bool{}, map[[2]string]bool{}
	for _, m := range c.shown {
		earlier[m] = true
	}
	// New rows may fill this page from above the earlier ones, so the ranking is read at least to where those should end.
	reach := len(c.shown) + limit
	if c.skip > 0 {
		reach = c.skip + remembered/2 + limit
	}
	shown, deepest, more := slices.Clone(c.shown), 0, false
	for hit, err := range hits {
		if err != nil {
			return Result{}, err
		}
		row := [2]string{hit.Table, hit.Key}
		if seen[row] {
			continue
		}
		seen[row] = true
		switch m := markOf(hit.Table, hit.Key); {
		case len(seen) <= c.skip:
		case earlier[m]:
			deepest = len(seen)
		case len(page.Hits) < limit:
			page.Hits, shown, deepest = append(page.Hits, hit), append(shown, m), len(seen)
		default:
			more = true
		}
		if more && len(seen) > reach {
			break
		}
	}
	if more && len(shown) > remembered {
		page.Next = &Cursor{max(0, deepest-remembered/2), shown[len(shown)-remembered:]}
	} else if more {
		page.Next = &Cursor{shown: shown}
	}
	return page, nil
}

// Encode gives the cursor as text, for the search that some parameters describe.
func (c Cursor) Encode(search ...string) string {
	of := markOf(search...)
	data := binary.AppendUvarint(of[:], uint64(c.skip))
	for _, m := range c.shown {
		data = append(data, m[:]...)
	}
	return base64.RawURLEncoding.EncodeToString(data)
}

// ParseCursor reads what Encode gave for the same search. Empty text is the start.
func ParseCursor(text string, search ...string) (c Cursor, _ error) {
	if text == "" {
		return c, nil
	}
	of := markOf(search...)
	data, err := base64.RawURLEncoding.DecodeString(text)
	data, same := bytes.CutPrefix(data, of[:])
	skip, n := binary.Uvarint(data)
	if err != nil || !same || n <= 0 || skip > math.MaxInt32 || len(data[n:])%len(of) != 0 || len(data[n:]) > remembered*len(of) {
		return c, errors.New("the cursor is not one that this search returned; send it whole, with the other parameters as they were")
	}
	for m := range slices.Chunk(data[n:], len(of)) {
		c.shown = append(c.shown, mark(m))
	}
	c.skip = int(skip)
	return c, nil
}
