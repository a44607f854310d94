package iceberg

import (
	"bytes"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/test/rig"
)

// traces has every number that a table's snapshots reach: in a row, deleted or not, or as a bound in a manifest.
func traces(t *testing.T, lake *Lake, def Definition) map[int64]bool {
	found := map[int64]bool{}
	_, metadata := stored(t, lake, def)
	for _, snapshot := range metadata.Snapshots() {
		list, err := lake.Objects.Get(t.Context(), snapshot.ManifestList)
		rig.Must(t, err)
		manifests, err := ice.ReadManifestList(bytes.NewReader(list))
		rig.Must(t, err)
		for _, listed := range slices.DeleteFunc(manifests, func(m ice.ManifestFile) bool { return m.ManifestContent() != ice.ManifestContentData }) {
			data, err := lake.Objects.Get(t.Context(), listed.FilePath())
			rig.Must(t, err)
			entries, err := ice.ReadManifest(listed, bytes.NewReader(data), false)
			rig.Must(t, err)
			for _, e := range entries {
				f := e.DataFile()
				for _, bound := range [][]byte{f.LowerBoundValues()[1], f.UpperBoundValues()[1]} {
					if bound != nil {
						found[int64(binary.LittleEndian.Uint64(bound))] = true
					}
				}
				if e.Status() != ice.EntryStatusDELETED {
					rig.Must(t, lake.EachRow(t.Context(), f.FilePath(), f.FileSizeBytes(), def.Fields[:1], func(_ int64, data []byte) error {
						found[row.LongOf(data)] = true
						return nil
					}))
				}
			}
		}
	}
	return found
}

func finishPurge(t *testing.T, s *Session) {
	rig.Must(t, s.FinishPurge(t.Context(), func(ctx context.Context) error { return s.Commit(ctx, Commit{}) }))
}

func TestPurgedRowsLeaveEveryFileThroughCompactionsAndRestarts(t *testing.T) {
	for _, def := range []Definition{numbers, events} {
		lake, rng := newLake(t, def), rand.New(rand.NewPCG(5, 6))
		s, tbl := join(t, lake, "a", def)
		var live, purged []int64
		var next int64
		for commit := range 36 {
			for range 1 + rng.IntN(20) {
				tbl.Append(row.AppendLong(nil, next))
				live, next = append(live, next), next+1
			}
			deleted, doomed := live[rng.IntN(len(live))], []int64{}
			if commit%3 == 0 {
				doomed = []int64{rng.Int64N(next), next - 1}
			}
			rig.Must(t, tbl.Scan(t.Context(), def.Fields[:1], func(serial Serial, data []byte) error {
				if row.LongOf(data) == deleted {
					tbl.Replace(serial, 1)
				}
				return nil
			}))
			if len(doomed) > 0 {
				rig.Must(t, tbl.PurgeWhere(t.Context(), def.Fields[:1], func(_ Serial, _ bool, data []byte) (bool, error) {
					return slices.Contains(doomed, row.LongOf(data)), nil
				}))
			}
			purged = append(purged, doomed...)
			live = slices.DeleteFunc(live, func(n int64) bool { return n == deleted || slices.Contains(doomed, n) })
			if done := s.Compacted(); done != nil && rng.IntN(2) == 0 {
				<-done
			}
			rig.Must(t, s.Commit(t.Context(), Commit{}))
			if rng.IntN(6) == 0 {
				s.Close()
				s, tbl = join(t, lake, "a", def)
			}
			s.Compact(false)
		}
		finishPurge(t, s)

		files, _ := stored(t, lake, def)
		found := traces(t, lake, def)
		if left := slices.DeleteFunc(purged, func(n int64) bool { return !found[n] }); len(left) > 0 || !found[live[0]] || !slices.Equal(values(files), live) {
			t.Errorf("%s has traces of %v, and %d of %d rows", def.Name, left, len(values(files)), len(live))
		}
	}
}

func TestAPurgeTakesTheTagsAndSnapshotsThatHadTheRow(t *testing.T) {
	lake := newLake(t, numbers)
	s, tbl := join(t, lake, "a", numbers)
	first := tbl.Append(row.AppendLong(nil, 7))
	for n := range int64(5) {
		tbl.Append(row.AppendLong(nil, n))
	}
	rig.Must(t, s.Commit(t.Context(), Commit{}))
	builder, err := table.MetadataBuilderFromBase(tbl.head.metadata, tbl.head.location)
	rig.Must(t, err)
	rig.Must(t, builder.SetSnapshotRef("audit", tbl.head.metadata.CurrentSnapshot().SnapshotID, table.TagRef))
	tagged, err := lake.writePending(t.Context(), numbers.Name, tbl.head.location, builder)
	rig.Must(t, err)
	rig.Must(t, tagged.Apply(t.Context(), lake.DB.Store))

	tbl.Replace(first, 1)
	tbl.PurgeDead()
	rig.Must(t, s.Commit(t.Context(), Commit{}))
	files, metadata := stored(t, lake, numbers)
	waits, err := Purging(s.writer)
	if len(metadata.Snapshots()) != 1 || len(values(files)) != 5 || !waits || err != nil || !traces(t, lake, numbers)[7] {
		t.Fatalf("%d snapshots and %v are left; purging: %v, %v", len(metadata.Snapshots()), files, waits, err)
	}
	finishPurge(t, s)
	tbl.Replace(first+1, 1)
	rig.Must(t, s.Commit(t.Context(), Commit{}))
	files, _ = stored(t, lake, numbers)
	if waits, _ := Purging(s.writer); waits || traces(t, lake, numbers)[7] || !slices.Equal(values(files), []int64{1, 2, 3, 4}) {
		t.Errorf("got %v; purging: %v", files, waits)
	}
}

func TestAnHeirPurgesWhatItsForebearHadDoomed(t *testing.T) {
	lake := newLake(t, numbers)
	s, tbl := join(t, lake, "old", numbers)
	for n := range int64(5) {
		tbl.Append(row.AppendLong(nil, n))
	}
	tbl.Replace(4, 1)
	tbl.PurgeDead()
	rig.Must(t, s.Commit(t.Context(), Commit{}))
	before, err := lake.Deleters(t.Context(), numbers.Name)
	rig.Must(t, err)

	heir, err := lake.Open(t.Context(), "w", "new")
	rig.Must(t, err)
	defer heir.Close()
	_, err = heir.Inherit(t.Context(), numbers, func(string) bool { return true })
	rig.Must(t, err)
	finishPurge(t, heir)
	after, err := lake.Deleters(t.Context(), numbers.Name)
	if found := traces(t, lake, numbers); err != nil || found[4] || !found[3] || !slices.Equal(before, []string{"old"}) || len(after) > 0 {
		t.Errorf("%v are left; the deleters were %v, and are %v (%v)", found, before, after, err)
	}
}
