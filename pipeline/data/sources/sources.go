// Package sources names some of a tap's messages by where they came from, which tells nothing of what they say.
package sources

import (
	"encoding/json"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/taplake/taplake/pipeline/data/record"
)

// Set is a set of messages. Its zero value is empty. Neighbouring offsets take next to no room.
type Set struct {
	offsets map[partition]*roaring64.Bitmap
}

type partition struct {
	Incarnation int64 `json:"incarnation"`
	Number      int   `json:"partition"`
}

func (s *Set) of(p partition) *roaring64.Bitmap {
	offsets := s.offsets[p]
	if offsets == nil {
		if offsets = roaring64.New(); s.offsets == nil {
			s.offsets = map[partition]*roaring64.Bitmap{}
		}
		s.offsets[p] = offsets
	}
	return offsets
}

// Add adds a message.
func (s *Set) Add(m record.Source) { s.of(partition{m.Incarnation, m.Partition}).Add(uint64(m.Offset)) }

// AddAll adds the messages of another set.
func (s *Set) AddAll(other Set) {
	for p, offsets := range other.offsets {
		s.of(p).Or(offsets.Clone())
	}
}

// Has reports whether the set has a message.
func (s Set) Has(m record.Source) bool {
	offsets := s.offsets[partition{m.Incarnation, m.Partition}]
	return offsets != nil && offsets.Contains(uint64(m.Offset))
}

// Len counts the messages.
func (s Set) Len() (messages int64) {
	for _, offsets := range s.offsets {
		messages += int64(offsets.GetCardinality())
	}
	return messages
}

// Shared counts the messages that another set has too.
func (s Set) Shared(other Set) (messages int64) {
	for p, offsets := range s.offsets {
		if theirs := other.offsets[p]; theirs != nil {
			messages += int64(offsets.AndCardinality(theirs))
		}
	}
	return messages
}

type stored struct {
	partition
	// Offsets is in the portable format of 64-bit Roaring bitmaps.
	Offsets []byte `json:"offsets"`
}

// MarshalJSON implements json.Marshaler.
func (s Set) MarshalJSON() ([]byte, error) {
	all := []stored{}
	for p, offsets := range s.offsets {
		offsets = offsets.Clone()
		offsets.RunOptimize()
		encoded, err := offsets.MarshalBinary()
		if err != nil {
			return nil, err
		}
		all = append(all, stored{p, encoded})
	}
	return json.Marshal(all)
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Set) UnmarshalJSON(text []byte) error {
	var all []stored
	if err := json.Unmarshal(text, &all); err != nil {
		return err
	}
	*s = Set{}
	for _, one := range all {
		if err := s.of(one.partition).UnmarshalBinary(one.Offsets); err != nil {
			return fmt.Errorf("the offsets of partition %d: %w", one.Number, err)
		}
	}
	return nil
}
