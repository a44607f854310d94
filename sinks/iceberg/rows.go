package iceberg

import (
	"encoding/json"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// Rows names some rows of a table by their origins and serials.
type Rows map[string]*roaring64.Bitmap

func (r Rows) of(origin string) *roaring64.Bitmap {
	if r[origin] == nil {
		r[origin] = roaring64.New()
	}
	return r[origin]
}

// Add adds a row.
func (r Rows) Add(origin string, s Serial) { r.of(origin).Add(uint64(s)) }

// AddAll adds the rows of another set.
func (r Rows) AddAll(other Rows) {
	for origin, serials := range other {
		r.of(origin).Or(serials.Clone())
	}
}

// RemoveAll takes out the rows of another set.
func (r Rows) RemoveAll(other Rows) {
	for origin, serials := range r {
		if other[origin] != nil {
			serials.AndNot(other[origin])
		}
		if serials.IsEmpty() {
			delete(r, origin)
		}
	}
}

// Has reports whether a row is among them.
func (r Rows) Has(origin string, s Serial) bool {
	return r[origin] != nil && r[origin].Contains(uint64(s))
}

// Len counts the rows.
func (r Rows) Len() (rows int64) {
	for _, serials := range r {
		rows += int64(serials.GetCardinality())
	}
	return rows
}

// Meets reports whether any of them is among so many serials from first on.
func (r Rows) Meets(origin string, first Serial, span int64) bool {
	if r[origin] == nil {
		return false
	}
	serials := r[origin].Iterator()
	serials.AdvanceIfNeeded(uint64(first))
	return serials.HasNext() && serials.PeekNext() < uint64(first)+uint64(span)
}

// MarshalJSON gives each origin's serials in the portable format of 64-bit Roaring bitmaps.
func (r Rows) MarshalJSON() (_ []byte, err error) {
	stored := make(map[string][]byte, len(r))
	for origin, serials := range r {
		serials.RunOptimize()
		if stored[origin], err = serials.MarshalBinary(); err != nil {
			return nil, err
		}
	}
	return json.Marshal(stored)
}

// UnmarshalJSON implements json.Unmarshaler.
func (r *Rows) UnmarshalJSON(text []byte) error {
	var stored map[string][]byte
	if err := json.Unmarshal(text, &stored); err != nil {
		return err
	}
	*r = Rows{}
	for origin, serials := range stored {
		if err := r.of(origin).UnmarshalBinary(serials); err != nil {
			return err
		}
	}
	return nil
}
