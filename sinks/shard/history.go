package shard

import (
	"cmp"
	"context"
	"encoding/binary"

	"github.com/taplake/taplake/pipeline/data/checker"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
)

// history is a shard's part of the history table, and what it remembers so as to write each version once.
// versions.go says what gets a row.
//
// It has an index of its own, since it outlives what merge forgets of a key, and since a full load reads all of
// merge's. That has an entry for each key, with its latest version, and one for each other version, so the first
// version of a key costs one entry and a repeat none. A version goes by the hash of its whole record, which no change
// of columns alters. A key's rows are all in the files of its own shard.
type history struct {
	table *iceberg.Table
	plan  *tableplan.Tap // that rows now come in
	index *keyindex.Index
	log   *keyindex.Log
	// latest is the shard's LoadedAt, and absentAt the time of the deletions of the load that is ending.
	latest   *int64
	absentAt int64
	// given counts the rows that a rebuild has added.
	given int
	// rehearsed takes the place of table in a rehearsal.
	rehearsed func(change)

	key              pastKey // the one in hand
	head, tail, text []byte
	err              error // the first of the index, which fails the commit
}

// pastKey is what history remembers of a key.
type pastKey struct {
	digest keyindex.Digest
	// known says that it has a row, and live that the last one which was not late is no deletion.
	known, live bool
	// content is the hash of that row's record or tombstone, and arrivedAt the time of the key's last row.
	content   uint64
	arrivedAt int64
	// text is the key itself, on a tap that deletes by absence. Merge has only its digest.
	text []byte
}

// openHistory reads the index, if the plan has a history.
func (s *Shard) openHistory(ctx context.Context, name string) (err error) {
	if s.history = s.merger.writer.history; s.history == nil {
		s.state.History = keyindex.Log{}
		return nil
	}
	h := s.history
	h.log, h.latest = &s.state.History, &s.state.LoadedAt
	h.index, err = s.openIndex(ctx, name+".history", *h.log)
	return err
}

// followPlan readies the history table for rows of a version of the plan. Once a version has none, it is left alone.
func (w *writer) followPlan(plan *tableplan.Tap) error {
	if w.history == nil || plan.History == "" {
		w.history = nil
		return nil
	}
	w.history.plan = plan
	return w.history.table.SetFields(plan.HistoryTable().Fields())
}

// save writes what has changed to the index's log.
func (h *history) save(ctx context.Context, files keyindex.Files) (err error) {
	if h == nil {
		return nil
	}
	if h.err != nil {
		return h.err
	}
	*h.log, err = h.index.Save(ctx, files, *h.log, func([]byte) bool { return true })
	return err
}

// makeRoom is that of keys. It also starts to upload a file that is full.
func (h *history) makeRoom(ctx context.Context, files keyindex.Files) error {
	if h == nil {
		return nil
	}
	if err := h.table.Roll(); err != nil || !h.index.Crowded() {
		return err
	}
	if err := h.save(ctx, files); err != nil {
		return err
	}
	return h.index.Shrink()
}

// The first byte of a key's entry.
const (
	keyDeleted byte = iota
	keyLive
	keyOnlyTimed // it is not known, and only a rebuild's deletion has given it a time
)

// recall takes a key in hand.
func (h *history) recall(digest keyindex.Digest) {
	value, err := h.index.Get(digest)
	h.err, h.key = cmp.Or(h.err, err), pastKey{digest: digest, text: h.key.text[:0]}
	if k := &h.key; value != nil {
		k.known, k.live, k.text = value[0] != keyOnlyTimed, value[0] == keyLive, append(k.text, value[17:]...)
		k.content, k.arrivedAt = binary.LittleEndian.Uint64(value[1:]), int64(binary.LittleEndian.Uint64(value[9:]))
	}
}

func (h *history) remember(key []byte) {
	k := &h.key
	b := append(h.text[:0], keyOnlyTimed)
	if k.live {
		b[0] = keyLive
	} else if k.known {
		b[0] = keyDeleted
	}
	b = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(b, k.content), uint64(k.arrivedAt))
	if k.live && h.plan.Deletion == tableplan.ByAbsence {
		b = append(b, key...)
	}
	h.text = b
	h.index.Put(k.digest, b)
}

// keepAfter has the rows that a key is still to get arrive after a time. They may have come before it, and wait in raw.
func (h *history) keepAfter(key []byte, arrivedAt int64) {
	if h.recall(keyindex.DigestOf(key)); !h.key.known {
		h.log.Keys++
	}
	h.key.arrivedAt = max(h.key.arrivedAt, arrivedAt)
	h.remember(key)
}

// versionDigest names the entry of a version of the key in hand.
func (h *history) versionDigest(content uint64) keyindex.Digest {
	const notText = 0xff // keeps these entries apart from those of keys, which are UTF-8
	h.text = binary.LittleEndian.AppendUint64(append(append(h.text[:0], notText), h.key.digest[:]...), content)
	digest, owner := keyindex.DigestOf(h.text), ownerOf(h.key.digest)
	copy(digest[len(digest)-len(owner):], owner[:])
	return digest
}

// versionOwner is the end of a key's digest. Those of its versions have the same, by which an erasure finds them.
type versionOwner [8]byte

func ownerOf(digest keyindex.Digest) versionOwner {
	return versionOwner(digest[len(digest)-len(versionOwner{}):])
}

// has reports whether the key in hand has a row for a version.
func (h *history) has(content uint64) bool {
	if !h.key.known || h.key.content == content {
		return h.key.known
	}
	value, err := h.index.Get(h.versionDigest(content))
	h.err = cmp.Or(h.err, err)
	return value != nil
}

func (h *history) keepVersion(content uint64) {
	h.log.Keys++ // at most; it only says when the log is worth writing afresh
	h.index.Put(h.versionDigest(content), []byte{1})
}

// change is a row of history, but for its values.
type change struct {
	stamp
	key           []byte
	content       uint64
	deleted, late bool
}

// add writes a row for the key in hand, given its checked columns.
func (h *history) add(c change, values []byte) {
	k := &h.key
	// Rows from before the tap had a history may share a time, and so may the keys' deletions by one message.
	k.arrivedAt = max(c.loadedAt, k.arrivedAt+1)
	*h.latest = max(*h.latest, k.arrivedAt)
	h.tail = stamp{c.load, k.arrivedAt}.append(h.tail[:0])
	h.tail = row.AppendLong(row.AppendBoolean(row.AppendBoolean(h.tail, c.deleted), c.late), k.arrivedAt)
	if h.rehearsed != nil {
		h.rehearsed(c)
	} else {
		h.table.Append(values, h.tail)
	}
	if c.late {
		h.keepVersion(c.content)
	} else {
		if k.content != 0 && k.content != c.content {
			h.keepVersion(k.content)
		}
		k.content, k.live = c.content, !c.deleted
	}
	if !k.known {
		h.log.Keys++
	}
	k.known = true
	h.remember(c.key)
}

// addDeletion writes a row that has only the key in hand and an ordering value, if that is not empty.
func (h *history) addDeletion(c change, order []byte) {
	main := h.plan.Main()
	h.head, c.deleted = h.head[:0], true
	for i := range main.Columns {
		switch column := &main.Columns[i]; {
		case column.Origin == tableplan.FromMerge:
		case column.Name == main.MergeKey[0]:
			h.head = checker.AppendKeyValue(h.head, column.Kind, c.key)
		case column.Name == main.Ordering && h.ordered():
			h.head = checker.AppendOrderValue(h.head, column.Kind, order)
		default:
			h.head = row.AppendNull(h.head)
		}
	}
	h.add(c, h.head)
}

// ordered reports whether a message's ordering value is that of a column. A change stream's is its place in a log.
func (h *history) ordered() bool {
	return h.plan.Main().Ordering != "" && h.plan.Decoding.Envelope == ""
}
