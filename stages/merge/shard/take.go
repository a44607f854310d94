package shard

import (
	"bytes"
	"context"
	"unicode/utf8"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/tableplan"
)

// otherPaths counts the undeclared fields beyond limits.UndeclaredPaths.
const otherPaths = "(others)"

// item is a checked message with its place. The Payload of each of its refusals is filled in.
type item struct {
	*record.Verdict
	topic     string
	partition int
	offset    int64
	load      int64 // named or given
	arrival   int64
	loadedAt  int64
	// target is set by take: the arrival of the record that a tombstone was about, or 0.
	target int64
}

func (it *item) version() version { return version{it.Order, it.load, it.Seq} }

func (it *item) appendSource(b []byte) []byte {
	return row.AppendLong(row.AppendLong(row.AppendBytes(b, it.topic), int64(it.partition)), it.offset)
}

func (it *item) appendKey(b []byte) []byte {
	if len(it.Key) == 0 {
		return row.AppendNull(b)
	}
	return row.AppendBytes(b, it.Key)
}

// appendLoad appends the columns that merge fills in.
func (it *item) appendLoad(b []byte) []byte {
	return row.AppendLong(row.AppendLong(b, it.load), it.loadedAt)
}

// take merges one message into every table but raw, and counts it.
func (s *Shard) take(ctx context.Context, it *item) error {
	if it.Kind == record.End {
		return nil
	}
	load, err := s.load(ctx, it.load)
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

func (s *Shard) merge(it *item) (outcome, error) {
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
func (s *Shard) refuse(it *item, r record.Refusal) {
	b := row.AppendBytes(row.AppendBytes(nil, r.Reason), r.Message)
	if utf8.Valid(r.Payload) {
		b = row.AppendNull(appendNullable(b, r.Payload))
	} else {
		b = row.AppendBytes(row.AppendBytes(b, bytes.ToValidUTF8(r.Payload, []byte("\uFFFD"))), r.Payload)
	}
	s.quarantine.Append(it.appendLoad(it.appendSource(it.appendKey(b))))
}
