package shard

import (
	"bytes"
	"cmp"

	"github.com/taplake/taplake/pipeline/control"
)

// version is what one version of a key competes with.
type version struct {
	order     []byte // empty if missing, which is the oldest
	load, seq int64
}

// beats reports whether v wins over a version that arrived before it.
func (v version) beats(earlier version) bool {
	return cmp.Or(bytes.Compare(v.order, earlier.order), cmp.Compare(v.load, earlier.load), cmp.Compare(v.seq, earlier.seq)) >= 0
}

// outcome is what became of a record.
type outcome uint8

const (
	stale outcome = iota
	added
	changed
	unchanged
	deleted
	quarantined
)

func (o outcome) count(c *control.Counts) {
	switch o {
	case stale:
		c.Stale++
	case added:
		c.New++
	case changed:
		c.Changed++
	case unchanged:
		c.Unchanged++
	case deleted:
		c.Deleted++
	case quarantined:
		c.Quarantined++
	}
}

func (k *keyState) yieldsTo(v version) bool {
	return v.load >= k.floor && (!k.known || v.beats(k.version))
}

func (k *keyState) become(v version, live bool) {
	k.order, k.load, k.seq = append(k.order[:0], v.order...), v.load, v.seq
	k.known, k.live = true, live
}

// upsert lets a record compete for the key. Unless it is stale, it is the key's row from now on.
func (k *keyState) upsert(v version, fingerprint uint64, source Source) outcome {
	if !k.yieldsTo(v) {
		return stale
	}
	result := added
	if k.live && k.fingerprint == fingerprint {
		result = unchanged
	} else if k.live {
		result = changed
	}
	k.become(v, true)
	k.fingerprint, k.source, k.hadRecord = fingerprint, source, true
	return result
}

// target is the record that a tombstone for the key is about, or nil.
func (k *keyState) target() *Source {
	if !k.hadRecord {
		return nil
	}
	return new(k.source)
}

// bury lets a tombstone compete for the key. One that wins where there is no row leaves the table unchanged.
func (k *keyState) bury(v version) outcome {
	orderless := len(v.order) == 0
	if orderless {
		v.order = k.order
	}
	wins := k.yieldsTo(v)
	if orderless {
		k.floor = max(k.floor, v.load)
	}
	if !wins {
		return stale
	}
	hadRow := k.live
	k.become(v, false)
	if hadRow {
		return deleted
	}
	return unchanged
}

// repeat is the outcome of an event whose key is stored already.
func (k *keyState) repeat(fingerprint uint64) outcome {
	if k.fingerprint == fingerprint {
		return unchanged
	}
	return stale
}

// endState is the state of a load that has ended and whose records have all been taken.
func endState(l *control.Load, count *int64, byAbsence bool) control.LoadState {
	switch {
	case count != nil && l.Received < *count:
		return control.LoadShort
	case byAbsence && l.Full && (l.Received == 0 || l.Keyless > 0):
		return control.LoadHeld
	}
	return control.LoadDone
}
