package keystate

import (
	"github.com/taplake/taplake/pipeline/data/position"
	"github.com/taplake/taplake/pipeline/data/record"
)

// A message that fails a tap's source.where is a version of its key all the same, and one that wins deletes the row.
// The tap remembers that only of keys which it has had, or it would remember every key of the topic.

// setAside is the Fingerprint of a key without a row whose winner is in raw, and does not match.
const setAside = 0x5e7a51de

// Followed reports whether the tap has had a record of the key, landed or refused.
func (k *State) Followed() bool {
	_, refused := k.Refusal()
	return k.hadRecord || refused
}

// Follow notes a record that an undo has taken back. A revert must know what has become of its key since.
func (k *State) Follow(source record.Source) {
	if !k.hadRecord {
		k.source, k.hadRecord, k.Dirty = source, true, true
	}
}

// OutdatedBy reports whether a version that does not match wins, as a tombstone. It competes as a record does, so one
// without an ordering value is the oldest. On a change stream, v has the value that check read.
// It counts even where the row is gone already, since an undo may take back what deleted that.
func (k *State) OutdatedBy(v Version, stream bool) bool {
	if !k.Followed() {
		return false
	}
	if stream {
		return !position.Old(v.Order, k.Order)
	}
	return !k.Overtaken(v) && (!k.known || v.beats(k.Version))
}

// SetAside lets a record of raw compete that the tap no longer takes. A later rebuild may take it again, so its key
// is followed even if it has left no row.
func (k *State) SetAside(v Version) Outcome {
	if k.Overtaken(v) {
		return Stale
	}
	result := k.compete(v)
	if result != Stale {
		k.hadRecord, k.Fingerprint = true, setAside
	}
	return result
}

func (k *State) isSetAside() bool { return !k.Live && k.Fingerprint == setAside }

// Follows reports whether the key's last record came after an offset of the same partition.
func (k *State) Follows(incarnation int64, partition int, offset int64) bool {
	return k.hadRecord && k.source.Incarnation == incarnation && k.source.Partition == partition && k.source.Offset > offset
}
