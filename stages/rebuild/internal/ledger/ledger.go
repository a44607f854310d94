// Package ledger finds where two generations of a tap differ, from one reading of each.
//
// A comparison writes a short entry for each row, under the part that the row's key falls into. Parts whose entries
// add up alike on both sides are never looked at again, and most rebuilds leave nearly all so. The other parts' entries
// come back a section at a time, so that what matches them up fits in memory. One index of all the rows would spill,
// and then cost a read from disk for each of them.
package ledger

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/zeebo/xxh3"
)

const (
	// Parts is how many parts the keys fall into.
	Parts = 1 << 18
	// sectionParts is how many parts in a row make a section.
	sectionParts = Parts / 128
	// blockBytes is how much a section gathers before that goes to disk.
	blockBytes = 32 << 10
)

// Part is a number below Parts.
type Part uint32

// PartOf is the part of a key.
func PartOf(key []byte) Part { return Part(xxh3.Hash(key) % Parts) }

// Pair is the ledgers of two generations. Each may be filled by a goroutine of its own. Close it.
type Pair struct{ Before, After *Ledger }

// NewPair makes empty ledgers, which spill to a folder.
func NewPair(dir string) Pair { return Pair{&Ledger{dir: dir}, &Ledger{dir: dir}} }

// Entries visits some entries, in no set order. Each is valid during its call.
type Entries func(visit func(part Part, entry []byte) error) error

// Differences calls match with the entries of the parts that differ, some parts at a time.
func (p Pair) Differences(ctx context.Context, match func(before, after Entries) error) error {
	differs := func(part Part) bool { return p.Before.sums[part] != p.After.sums[part] }
	for i := range p.Before.sections {
		if from, to := i*sectionParts, (i+1)*sectionParts; slices.Equal(p.Before.sums[from:to], p.After.sums[from:to]) {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := match(p.Before.entries(i, differs), p.After.entries(i, differs)); err != nil {
			return err
		}
	}
	return nil
}

// Close frees the disk.
func (p Pair) Close() error { return errors.Join(p.Before.close(), p.After.close()) }

// Ledger is the entries of one generation.
type Ledger struct {
	dir      string
	file     *os.File // nil until a block is full
	size     int64
	sections [Parts / sectionParts]section
	sums     [Parts]uint64
}

// section has its entries in blocks, each entry after its part and its length.
type section struct {
	stored []extent
	open   []byte
}

type extent struct{ offset, size int64 }

// Add copies in an entry.
func (l *Ledger) Add(part Part, entry []byte) error {
	l.sums[part] += xxh3.Hash(entry)
	s := &l.sections[part/sectionParts]
	s.open = binary.AppendUvarint(binary.AppendUvarint(s.open, uint64(part)), uint64(len(entry)))
	if s.open = append(s.open, entry...); len(s.open) < blockBytes {
		return nil
	}
	if err := l.store(s); err != nil {
		return fmt.Errorf("spill a comparison of tables to %s: %w", l.dir, err)
	}
	return nil
}

func (l *Ledger) store(s *section) (err error) {
	if l.file == nil {
		if err := os.MkdirAll(l.dir, 0o700); err != nil {
			return err
		}
		if l.file, err = os.CreateTemp(l.dir, "ledger-"); err != nil {
			return err
		}
		// A file with no name goes with its process, so a crash leaves nothing of a key for an erasure to miss.
		if err := os.Remove(l.file.Name()); err != nil {
			return err
		}
	}
	if _, err := l.file.WriteAt(s.open, l.size); err != nil {
		return err
	}
	written := extent{l.size, int64(len(s.open))}
	s.stored, s.open, l.size = append(s.stored, written), s.open[:0], l.size+written.size
	return nil
}

func (l *Ledger) entries(section int, wanted func(Part) bool) Entries {
	return func(visit func(Part, []byte) error) error {
		var block []byte
		for _, e := range l.sections[section].stored {
			block = slices.Grow(block[:0], int(e.size))[:e.size]
			if _, err := l.file.ReadAt(block, e.offset); err != nil {
				return fmt.Errorf("read back a comparison of tables from %s: %w", l.dir, err)
			}
			if err := eachIn(block, wanted, visit); err != nil {
				return err
			}
		}
		return eachIn(l.sections[section].open, wanted, visit)
	}
}

func eachIn(block []byte, wanted func(Part) bool, visit func(Part, []byte) error) error {
	for len(block) > 0 {
		part, partWidth := binary.Uvarint(block)
		size, sizeWidth := binary.Uvarint(block[partWidth:])
		entry := block[partWidth+sizeWidth:][:size]
		if block = block[partWidth+sizeWidth+len(entry):]; !wanted(Part(part)) {
			continue
		}
		if err := visit(Part(part), entry); err != nil {
			return err
		}
	}
	return nil
}

func (l *Ledger) close() error {
	if l.file == nil {
		return nil
	}
	return l.file.Close()
}
