package sweep

import (
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/iceberg/internal/laketest"
	"github.com/taplake/taplake/sinks/objects"
)

var (
	tap     = control.Tap{ID: "00000000000000aa", Workspace: "main", Connection: "tracker", Name: "issues", Generation: 1}
	issues  = tap.Table("issues")
	shardID = control.ShardWriter(tap.ID, 1, 0)
)

// fixture is a lake with a clock, which runs ahead of the times of the files.
type fixture struct {
	*laketest.Lake
	t   *testing.T
	now time.Time
}

func on(t *testing.T, lake *laketest.Lake) *fixture {
	laketest.Check(t, lake.DB.CreateTap(t.Context(), tap))
	return &fixture{lake, t, time.Now().Add(2 * unownedAge)}
}

func newFixture(t *testing.T) *fixture { return on(t, laketest.New(t)) }

func (f *fixture) try(after time.Duration) (Result, error) {
	f.now = f.now.Add(after)
	return Sweeper{DB: f.DB, Objects: f.Objects, Log: zap.NewNop()}.Step(f.t.Context(), f.now)
}

// step lets time pass, sweeps, and returns how many files went.
func (f *fixture) step(after time.Duration) int64 {
	f.t.Helper()
	result, err := f.try(after)
	laketest.Check(f.t, err)
	return result.Files
}

// settle deletes all that is dead now.
func (f *fixture) settle() int64 {
	f.t.Helper()
	return f.step(DefaultGrace) + f.step(DefaultGrace)
}

// churn replaces the table's only row until snapshots expire, compacting as it goes.
func (f *fixture) churn(w *laketest.Writer) {
	previous := w.Add(0)
	for id := range int64(limits.Snapshots + 12) {
		w.Table.Replace(previous, 1)
		previous = w.Add(id + 1)
		if w.Compact(false); w.Compacted() != nil {
			<-w.Compacted()
		}
	}
	w.Table.Replace(previous, 1)
	w.Add(-1)
}

func (f *fixture) files(folder string) (locations []string) {
	laketest.Check(f.t, f.Objects.List(f.t.Context(), folder, func(o objects.Object) error {
		locations = append(locations, o.Location)
		return nil
	}))
	slices.Sort(locations)
	return locations
}

func (f *fixture) put(location string) string {
	laketest.Check(f.t, f.Objects.Put(f.t.Context(), location, []byte("x")))
	return location
}

func (f *fixture) expect(present bool, locations ...string) {
	f.t.Helper()
	all := f.files(f.Objects.Root())
	for _, location := range locations {
		if slices.Contains(all, location) != present {
			f.t.Errorf("%s: present is %v, want %v", location, !present, present)
		}
	}
}

// needed is every file of the table's snapshots, as iceberg-go lists them, and its last metadata files.
func (f *fixture) needed() []string {
	metadata, location, err := f.Load(f.t.Context(), issues)
	laketest.Check(f.t, err)
	locations, files := []string{location}, objects.IcebergIO(f.t.Context(), f.Objects)
	for previous := range metadata.PreviousFiles() {
		locations = append(locations, previous.MetadataFile)
	}
	for _, snapshot := range metadata.Snapshots() {
		manifests, err := snapshot.Manifests(files)
		laketest.Check(f.t, err)
		locations = append(locations, snapshot.ManifestList)
		for _, manifest := range manifests {
			locations = append(locations, manifest.FilePath())
			for entry, err := range manifest.Entries(files, true) {
				laketest.Check(f.t, err)
				locations = append(locations, entry.DataFile().FilePath())
			}
		}
	}
	slices.Sort(locations)
	return slices.Compact(locations)
}

func (f *fixture) expectOnlyNeeded() {
	f.t.Helper()
	if got, want := f.files(f.Objects.Root()), f.needed(); !slices.Equal(got, want) {
		f.t.Errorf("the warehouse has\n%s\nand the table needs\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
