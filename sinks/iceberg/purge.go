package iceberg

import (
	"context"
	"iter"
	"path"
	"runtime"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/parquet"
)

// A deleted row stays in its file until compaction finds that worth rewriting, which may be never. A purged row is
// doomed as well, and leaves the table's files in two commits:
//
//  1. The next one deletes it, and stores with the writer which rows are doomed, so that its next holder goes on.
//  2. Compact copies each such file without them, beside the session, and a later commit publishes the copies.
//
// Each of the two leaves the table no earlier snapshot, tag or branch. So no reader can ask for the row after the first,
// nothing reaches its bytes after the second, and the sweeper deletes them when the last query on them has ended.

func (f *dataFile) holds(s Serial) bool {
	return f.path == "" || s < f.first+Serial(f.span) && (f.kept == nil || f.kept.Contains(uint32(s-f.first)))
}

// PurgeWhere shows picks the given fields of every row in the writer's files, deleted or not, and purges those that
// it picks. picks may delete rows, but not add any. The table's past goes even if none is picked, since that may have
// rows which compaction has taken out of the files.
func (t *Table) PurgeWhere(ctx context.Context, fields []row.Field, picks func(s Serial, live bool, row []byte) (bool, error)) error {
	if err := t.flush(); err != nil {
		return err
	}
	if err := t.session.uploads.wait(); err != nil {
		return err
	}
	t.forgets = true
	return t.eachAhead(ctx, nil, fields, func(f *dataFile, position uint32, s Serial, data []byte) error {
		picked, err := picks(s, !f.dead.Contains(position), data)
		if picked {
			t.doom(f, position)
		}
		return err
	})
}

// PurgeDead purges every row that the table has lost so far.
func (t *Table) PurgeDead() {
	t.forgets = true
	for _, f := range t.files {
		f.doomed.Or(&f.dead)
	}
}

// PurgeDead is Table.PurgeDead for each of the session's tables.
func (s *Session) PurgeDead() {
	for _, t := range s.tables {
		t.PurgeDead()
	}
}

func (t *Table) doom(f *dataFile, position uint32) {
	if f.doomed.Add(position); !f.dead.Contains(position) {
		t.markDeleted(f, position)
	}
}

// Purging reports whether any file of the session's tables still has a doomed row.
func (s *Session) Purging() bool {
	return slices.ContainsFunc(s.tables, func(t *Table) bool {
		return t.forgets || slices.ContainsFunc(t.files, func(f *dataFile) bool { return !f.doomed.IsEmpty() })
	})
}

// Purging is Session.Purging as of a writer's last commit.
func Purging(w control.Writer) (bool, error) {
	state, err := decodeState(w)
	return len(state.Doomed) > 0, err
}

// Resumes reports that the writer's last commit left doomed rows. Join every table that may have some, or they are forgotten.
func (s *Session) Resumes() bool {
	purging, _ := Purging(s.writer) // Open has decoded the same state
	return purging
}

// Deleters lists the writers whose deleted rows are still in a table's files, and that no heir has followed there.
func (l *Lake) Deleters(ctx context.Context, name control.TableName) (writers []string, err error) {
	metadata, _, err := l.Load(ctx, name)
	if err != nil || metadata.CurrentSnapshot() == nil {
		return nil, err
	}
	manifests, err := metadata.CurrentSnapshot().Manifests(objects.IcebergIO(ctx, l.Objects))
	for _, m := range manifests {
		if name, ours := ParseFileName(m.FilePath()); ours && m.ManifestContent() == ice.ManifestContentDeletes && m.AddedDataFiles()+m.ExistingDataFiles() > 0 {
			writers = append(writers, name.Writer)
		}
	}
	return writers, err
}

// FinishPurge has the session's owner commit until no doomed row is left. It is for one that has nothing else to do meanwhile.
func (s *Session) FinishPurge(ctx context.Context, commit func(context.Context) error) error {
	for s.Purging() {
		if done := s.Compacted(); done != nil {
			select {
			case <-done:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if err := commit(ctx); err != nil {
			return err
		}
		if s.Purging() {
			s.Compact(true)
		}
	}
	return nil
}

// storedDoomedBytes bounds what a writer's state says of one file. Beyond it, all the file's deleted rows count as doomed.
const storedDoomedBytes = 256

// doomed is the value of storedState.Doomed.
func (s *Session) doomed() (stored map[string][]byte, err error) {
	stored = map[string][]byte{}
	for _, t := range s.tables {
		for _, f := range t.files {
			if f.doomed.IsEmpty() {
				continue
			}
			var positions []byte
			if f.doomed.GetSerializedSizeInBytes() <= storedDoomedBytes {
				if positions, err = f.doomed.ToBytes(); err != nil {
					return nil, err
				}
			}
			stored[path.Base(f.path)] = positions
		}
	}
	return stored, nil
}

// loadDoomed marks the rows that were doomed as of the writer's last commit. An heir cannot know which those were
// in the files that it inherits, and takes all their deleted rows.
func (t *Table) loadDoomed() error {
	state, err := decodeState(t.session.writer)
	for i := 0; i < len(t.files) && err == nil; i++ {
		f := t.files[i]
		if positions, listed := state.Doomed[path.Base(f.path)]; listed && len(positions) == 0 || !t.session.owns(f.path) {
			f.doomed.Or(&f.dead)
		} else if listed {
			err = f.doomed.UnmarshalBinary(positions)
		}
	}
	return err
}

// purgeBytes bounds what one round copies of a table, so that a crash loses little work.
const purgeBytes = 16 * limits.FileBytes

// purging bounds the files that a process copies at once. They take no turn from any tap's compaction.
var purging = make(chan struct{}, max(2, runtime.GOMAXPROCS(0)/2))

// purges has a rewrite for each file with doomed rows that none of others takes, as far as one round goes.
func (t *Table) purges(others []*rewrite) (rewrites []*rewrite) {
	var bytes int64
	for _, f := range t.files {
		if f.doomed.IsEmpty() || f.manifest == nil || slices.ContainsFunc(others, func(r *rewrite) bool { return slices.Contains(r.inputs, f) }) {
			continue
		}
		gone := f.doomed.Clone()
		if f.live() == 0 {
			gone = f.dead.Clone()
		}
		out := &dataFile{file: file{partition: f.partition, rows: f.rows - int64(gone.GetCardinality())}, origin: f.origin, first: f.first, span: f.span}
		t.nameData(out)
		rewrites = append(rewrites, &rewrite{table: t, inputs: []*dataFile{f}, dead: []*roaring.Bitmap{gone}, spec: t.head.spec, sortBy: -1, output: out, purges: true})
		if bytes += f.size; bytes >= purgeBytes || len(rewrites) >= compactionRuns {
			break
		}
	}
	return rewrites
}

// copyPages makes the output of a purge.
func (r *rewrite) copyPages(ctx context.Context, lake *Lake) (*parquet.File, error) {
	in, gone := r.inputs[0], r.dead[0]
	kept, serialAt := roaring.New(), in.serials()
	for position := range in.rows {
		if !gone.Contains(uint32(position)) {
			kept.Add(uint32(serialAt(position) - in.first))
		}
	}
	r.output.kept = kept
	footer, err := r.output.footer()
	if err != nil {
		return nil, err
	}
	reader, stored, err := scan.Open(ctx, lake.Objects, scan.File{Location: in.path, Size: in.size})
	if err != nil {
		return nil, err
	}
	defer stored.Close()
	return reader.Without(ctx, gone.ToArray(), footer)
}

// passDoomOn dooms in the output the rows that were doomed while it was written.
func (r *rewrite) passDoomOn() {
	for i, f := range r.inputs {
		r.table.forgets = r.table.forgets || !f.doomed.IsEmpty()
		serialAt := f.serials()
		roaring.AndNot(&f.doomed, r.dead[i]).Iterate(func(position uint32) bool {
			r.output.doomed.Add(r.output.position(serialAt(int64(position))))
			return true
		})
	}
}

// withoutBounds is the entry of a data file that leaves its table. A manifest may list it as deleted for good, and its
// bounds are values of its rows.
func (h *head) withoutBounds(l listing) (entry, error) {
	bare := file{path: l.file.path, partition: l.file.partition}
	if err := bare.describe(h.spec, ice.EntryContentData, &parquet.File{Size: l.file.size, Rows: l.file.rows}); err != nil {
		return entry{}, err
	}
	e, err := h.newEntry(ice.NewManifestEntry(ice.EntryStatusADDED, &l.entry.snapshot, nil, nil, bare.described))
	l.entry.described = e.described
	return l.entry, err
}

// unreferenced is a table's metadata without its tags, its other branches, and the statistics that an engine gathered.
type unreferenced struct{ table.Metadata }

func (u unreferenced) Refs() iter.Seq2[string, table.SnapshotRef] {
	return func(yield func(string, table.SnapshotRef) bool) {
		for name, ref := range u.Metadata.Refs() {
			if name == table.MainBranch {
				yield(name, ref)
			}
		}
	}
}

func (unreferenced) Statistics() iter.Seq[table.StatisticsFile] {
	return slices.Values([]table.StatisticsFile{})
}
