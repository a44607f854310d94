package shard

import (
	"context"

	"github.com/taplake/taplake/pipeline/data/batch"
	"github.com/taplake/taplake/pipeline/data/keystate"
	"github.com/taplake/taplake/sinks/keyindex"
)

// storedKeys is what a commit stores of a shard's keys.
type storedKeys struct {
	Keys keyindex.Log `json:"keys"`
	// AbsentBefore is the latest full load that has deleted. A key that has not outlived it is gone.
	AbsentBefore int64 `json:"absentBefore"`
	// SomeSpared says that keys may have outlived it that it did not have.
	SomeSpared bool `json:"someSpared,omitempty"`
	// Truncated has the ordering value of each source table's latest truncate. It is replaced, and never changed in place.
	Truncated map[uint64][]byte `json:"truncates,omitempty"`
	// SomeKept says that rows may have values that their own messages left out as unchanged.
	SomeKept bool `json:"someKept,omitempty"`
	// SomeRestamped says that a rebuild has given events other times than raw has for them.
	SomeRestamped bool `json:"someRestamped,omitempty"`
}

// keys is what a shard remembers of each key.
type keys struct {
	*storedKeys
	index   *keyindex.Index
	files   keyindex.Files
	encoded []byte
	touched byte // keeps the compiler from dropping the reads of warm
}

// entry is one key's state, between its recall and its remembering.
type entry struct {
	keystate.State
	digest keyindex.Digest
	stored bool // the index has it
}

// lookAhead is how many keys are hashed, and warmed in the index, at a time.
const lookAhead = 16

// warm fills digests for the first of some records.
func (ks *keys) warm(digests *[lookAhead]keyindex.Digest, records []batch.Record) {
	n := min(len(records), lookAhead)
	ks.touched += batch.Warm(records[:n])
	for i := range n {
		digests[i] = keyindex.DigestOf(records[i].Key)
	}
	ks.index.Warm(digests[:n])
}

// recall reads a key's state into e. A key that a full load has deleted is as good as never seen.
func (ks *keys) recall(e *entry, digest keyindex.Digest) error {
	value, err := ks.index.Get(digest)
	if e.digest, e.stored = digest, value != nil; e.stored && !ks.present(value) {
		value = nil
	}
	e.Decode(value)
	return err
}

func (ks *keys) present(encoded []byte) bool { return keystate.OutlivedIn(encoded) >= ks.AbsentBefore }

func (ks *keys) remember(e *entry) {
	if !e.Dirty {
		return
	}
	if !e.stored {
		ks.Keys.Keys++
	}
	ks.encoded = e.Encode(ks.encoded[:0])
	ks.index.Put(e.digest, ks.encoded)
}

// each visits every key that is not gone, but for those that outlived a later load than upTo. visit must not change the index.
func (ks *keys) each(upTo int64, visit func(*entry)) error {
	e := &entry{stored: true}
	return ks.index.Each(func(digest keyindex.Digest, value []byte) error {
		if ks.present(value) && keystate.OutlivedIn(value) <= upTo {
			e.digest = digest
			e.Decode(value)
			visit(e)
		}
		return nil
	})
}

// save writes what has changed to the key log, which counts once a commit stores storedKeys.
func (ks *keys) save(ctx context.Context) (err error) {
	ks.Keys, err = ks.index.Save(ctx, ks.files, ks.Keys, ks.present)
	return err
}

// makeRoom lets a crowded index spill before the commit. Should that fail, the index is thrown away.
func (ks *keys) makeRoom(ctx context.Context) error {
	if ctx.Err() != nil || !ks.index.Crowded() {
		return ctx.Err()
	}
	if err := ks.save(ctx); err != nil {
		return err
	}
	return ks.index.Shrink()
}

// makeRoom is for work that deletes any number of keys within one commit, and so fills history's index too.
func (m *merger) makeRoom(ctx context.Context) error {
	if err := m.keys.makeRoom(ctx); err != nil {
		return err
	}
	return m.writer.history.makeRoom(ctx, m.keys.files)
}
