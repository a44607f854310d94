package iceberg

import (
	"cmp"
	"context"
	"fmt"
	"sort"

	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects"
)

// A table may outlive some of its writers, as raw outlives the generations of its tap. One writer is then their heir:
// it takes their manifests for its own, and deletes, purges and compacts their rows as it does its own.
//
// A row goes by its origin, which is the writer that added it, and by the serial that this one gave it. Both stay,
// whoever holds the row: only files of one origin are merged, and the name of an heir's copy has the origin.

// Inherit is Table for the heir of the writers that bequeaths picks. Those must have been fenced off for good, and
// have no other heir. Whoever inherits from an heir must inherit from all that it did.
func (s *Session) Inherit(ctx context.Context, def Definition, bequeaths func(writer string) bool) (*Table, error) {
	return s.join(ctx, def, bequeaths)
}

// holds reports whether a manifest is the writer's, or that of one whose heir it is.
func (t *Table) holds(location string) bool {
	if t.session.owns(location) {
		return true
	}
	name, ours := ParseFileName(location)
	return ours && t.bequeaths != nil && t.bequeaths(name.Writer)
}

// compareFiles sorts inherited files by origin, before the writer's own, and those of one origin by serial.
func compareFiles(a, b *dataFile) int {
	if (a.origin == "") != (b.origin == "") {
		return cmp.Compare(b.origin, a.origin)
	}
	return cmp.Or(cmp.Compare(a.origin, b.origin), cmp.Compare(a.first, b.first))
}

// after is the place of the first of the writer's own files that begins after a serial.
func (t *Table) after(s Serial) int {
	return sort.Search(len(t.files), func(i int) bool { return t.files[i].origin == "" && t.files[i].first > s })
}

// nameData gives a data file its path, which has its origin and its serials.
func (t *Table) nameData(f *dataFile) {
	suffix := fmt.Sprintf(serialsSuffix, f.first, f.span)
	if f.origin != "" {
		suffix = originPrefix + f.origin + "-" + suffix
	}
	f.path = t.dataPath(suffix)
}

// StartAt keeps the table from giving any serial before next. It would otherwise give those of its last file again, if
// that has lost all its rows. Call it before any row is added.
func (t *Table) StartAt(next Serial) { t.next = max(t.next, next) }

// DeleteRows deletes those of some committed rows that the writer holds, and counts the ones that were live.
func (t *Table) DeleteRows(rows Rows) (deleted int64) {
	for _, f := range t.files {
		named := rows[cmp.Or(f.origin, t.session.writer.ID)]
		if named == nil {
			continue
		}
		serials := named.Iterator()
		for serials.AdvanceIfNeeded(uint64(f.first)); serials.HasNext() && serials.PeekNext() < uint64(f.first)+uint64(f.span); {
			if s := Serial(serials.Next()); f.holds(s) && !f.dead.Contains(f.position(s)) {
				t.markDeleted(f, f.position(s))
				deleted++
			}
		}
	}
	return deleted
}

// SerialsOf gives the serial at each position of a data file that a Session wrote. It must be asked in ascending order.
func SerialsOf(ctx context.Context, store objects.Store, stored scan.File) (func(position int64) Serial, error) {
	f := &dataFile{file: file{path: stored.Location, size: stored.Size, rows: stored.Rows}}
	err := readSerials(ctx, store, f)
	return f.serials(), err
}
