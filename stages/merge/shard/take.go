package shard

import (
	"bytes"
	"context"
	"encoding/binary"
	"unicode/utf8"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/stages/merge/keyindex"
)

// otherPaths counts the undeclared fields beyond limits.UndeclaredPaths.
const otherPaths = "(others)"

// Item is a checked message with its place. The Payload of each of its refusals is filled in.
type Item struct {
	*record.Verdict
	Topic string
	Source
	GivenLoad int64 // Load, or for a message that names none, the latest before it
	Arrival   int64
	LoadedAt  int64
	// target is set by take: the record that a tombstone was about, if any.
	target *Source
	// digest is that of the key, or zero until it is needed.
	digest keyindex.Digest
}

// Source names one of all the messages that a tap has ever received.
type Source struct {
	Incarnation int64
	Partition   int
	Offset      int64
}

// Append appends a short form that no other Source has.
func (s Source) Append(b []byte) []byte {
	b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(s.Incarnation)), uint64(s.Partition))
	return binary.AppendUvarint(b, uint64(s.Offset))
}

func (it *Item) version() version { return version{it.Order, it.GivenLoad, it.Seq} }

func (it *Item) keyDigest() keyindex.Digest {
	if it.digest == (keyindex.Digest{}) {
		it.digest = keyindex.DigestOf(it.Key)
	}
	return it.digest
}

func (it *Item) appendSource(b []byte) []byte {
	return row.AppendLong(row.AppendLong(row.AppendBytes(b, it.Topic), int64(it.Partition)), it.Offset)
}

func (it *Item) appendKey(b []byte) []byte {
	if len(it.Key) == 0 {
		return row.AppendNull(b)
	}
	return row.AppendBytes(b, it.Key)
}

// appendLoad appends the columns that merge fills in.
func (it *Item) appendLoad(b []byte) []byte {
	return row.AppendLong(row.AppendLong(b, it.GivenLoad), it.LoadedAt)
}

// take merges one message into every table but raw, and counts it.
func (s *Shard) take(ctx context.Context, it *Item) error {
	if it.Kind == record.End {
		return nil
	}
	load, err := s.load(ctx, it.GivenLoad)
	if err != nil {
		return err
	}
	result, err := s.merge(it)
	if err != nil {
		return err
	}
	progress := &s.state.Progress
	if result != quarantined {
		s.count(load, result)
	}
	if result == stale && it.InvalidOrder {
		progress.InvalidOrder++
	}
	for _, refusal := range it.Refusals {
		s.refuse(it, refusal)
		s.count(load, quarantined)
		increment(&progress.Reasons, string(refusal.Reason))
	}
	for _, path := range it.Undeclared {
		if len(progress.Undeclared) >= limits.UndeclaredPaths && progress.Undeclared[path] == 0 {
			path = otherPaths
		}
		increment(&progress.Undeclared, path)
	}
	return nil
}

func (s *Shard) merge(it *Item) (outcome, error) {
	switch {
	case it.Kind == record.Refused:
		return quarantined, s.markSeen(it)
	case s.plan.DataKind == tableplan.Event:
		return s.mergeEvent(it)
	}
	return s.mergeVersion(it)
}

func (s *Shard) count(load *control.Load, result outcome) {
	result.count(&load.Counts)
	result.count(&s.state.Progress.Counts)
}

func increment(counts *map[string]int64, name string) {
	if *counts == nil {
		*counts = map[string]int64{}
	}
	(*counts)[name]++
}

// refuse adds a row of QuarantineFields.
func (s *Shard) refuse(it *Item, r record.Refusal) {
	b := row.AppendBytes(row.AppendBytes(nil, r.Reason), r.Message)
	if utf8.Valid(r.Payload) {
		b = row.AppendNull(appendNullable(b, r.Payload))
	} else {
		b = row.AppendBytes(row.AppendBytes(b, bytes.ToValidUTF8(r.Payload, []byte("\uFFFD"))), r.Payload)
	}
	s.quarantine.Append(it.appendLoad(it.appendSource(it.appendKey(b))))
}
