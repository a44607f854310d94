package iceberg

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/taplake/taplake/pipeline/control"
)

// Commit is what a session's owner commits together with its rows.
type Commit struct {
	// State is stored as JSON, for Session.State to give to the writer's next holder.
	State any
	// StateFiles lists every file from PutState that is still needed.
	StateFiles []string
	// Summary is copied into each new snapshot's summary, for audit.
	Summary map[string]string
	// Also runs inside the commit's transaction. It may run more than once.
	Also func(tx control.Store, changes []Change) error
}

// Commit publishes the rows added and deleted in all the session's tables, c, and any finished
// compaction: all of it or none.
//
// Everything is first written to files that nothing refers to. Then one database transaction checks
// the writer's epoch, moves each table's pointer from the metadata that the new one was built on, and
// runs c.Also. So no reader sees half a commit, a writer that was fenced off commits nothing, and a
// crash leaves only unreachable files.
//
// The writers of a table share its pointer but no file or manifest. When another moves the pointer
// first, only the manifest list and the metadata are written again. A lock would save that work, but
// would be held across uploads, where a paused worker would stall every other.
//
// A transaction whose reply is lost may have committed. The writer's count of commits tells which,
// and the transaction itself checks that count, so it can never be applied twice.
func (s *Session) Commit(ctx context.Context, c Commit) error {
	defer context.AfterFunc(ctx, s.stop)()
	drafts, changes, err := s.draftAll(ctx)
	if err != nil {
		return err
	}
	next, err := s.advanced(c)
	if err != nil {
		return err
	}
	inDoubt := false
	err = s.lake.retry(ctx, func() error {
		if inDoubt {
			if landed, err := s.landed(ctx, next); landed || err != nil {
				return err
			}
			inDoubt = false
		}
		if err := s.stageAll(ctx, drafts, c.Summary); err != nil {
			return err
		}
		next.FileFloor = s.fileFloor()
		err := s.lake.DB.Update(ctx, func(tx control.Store) error { return publish(ctx, tx, next, drafts, c, changes) })
		inDoubt = err != nil && !errors.Is(err, control.ErrConflict)
		return err
	})
	if err != nil {
		return err
	}
	s.writer = next
	for _, d := range drafts {
		d.committed()
	}
	for _, t := range s.tables { // one whose rows were only relisted has no draft
		t.removed, t.relisted, t.forgets = positions{}, positions{}, false
	}
	return nil
}

// drafting bounds the commits of a process that are writing files. Each needs megabytes for a moment,
// and hundreds of taps may be due at once.
var drafting = make(chan struct{}, 4*runtime.GOMAXPROCS(0))

func (s *Session) draftAll(ctx context.Context) (drafts []*draft, changes []Change, err error) {
	select {
	case drafting <- struct{}{}:
		defer func() { <-drafting }()
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	for _, t := range s.tables {
		if err := t.flush(); err != nil {
			return nil, nil, err
		}
		if change := t.change(); len(change.Added)+len(change.Removed) > 0 {
			changes = append(changes, change)
		}
	}
	s.count()
	if err := s.adoptCompaction(); err != nil {
		return nil, nil, err
	}
	for _, t := range s.tables {
		d, err := t.draft(ctx)
		if err != nil {
			return nil, nil, err
		}
		if d != nil {
			drafts = append(drafts, d)
		}
	}
	// The large files go first, so that little time passes between reading a pointer and moving it.
	return drafts, changes, s.uploads.wait()
}

// advanced is the writer as it will be after c.
func (s *Session) advanced(c Commit) (next control.Writer, err error) {
	stored := storedState{Format: stateFormat, Files: c.StateFiles}
	if stored.Owner, err = json.Marshal(c.State); err != nil {
		return next, err
	}
	if stored.Doomed, err = s.doomed(); err != nil {
		return next, err
	}
	next = s.writer
	next.Commits++
	next.State, err = json.Marshal(stored)
	return next, err
}

func (s *Session) stageAll(ctx context.Context, drafts []*draft, summary map[string]string) error {
	// The snapshots share one time, later than any before, so that no moment has half of the commit.
	at := time.Now().UnixMilli()
	for _, d := range drafts {
		if err := d.table.refresh(ctx); err != nil {
			return err
		}
		at = max(at, d.table.head.metadata.LastUpdatedMillis()+1)
	}
	for _, d := range drafts {
		if err := d.stage(at, summary); err != nil {
			return err
		}
	}
	if err := s.uploads.wait(); err != nil {
		return permanent{err} // each upload has had the lake's patience already
	}
	return nil
}

func (s *Session) fileFloor() int64 {
	if s.compaction != nil {
		return s.compaction.firstFile
	}
	return s.nextFile
}

func publish(ctx context.Context, tx control.Store, next control.Writer, drafts []*draft, c Commit, changes []Change) error {
	if err := tx.Writers.Advance(ctx, next); err != nil {
		return err
	}
	if c.Also != nil {
		if err := c.Also(tx, changes); err != nil {
			return err
		}
	}
	for _, d := range drafts {
		if err := tx.Catalog.Move(ctx, d.table.name, d.table.head.location, d.next.location); err != nil {
			return err
		}
	}
	return nil
}

// landed finds out whether a transaction that reported an error committed all the same.
func (s *Session) landed(ctx context.Context, next control.Writer) (bool, error) {
	found, err := s.lake.DB.Writers.Get(ctx, next.ID)
	if err != nil {
		return false, err
	}
	if found.Epoch != next.Epoch {
		return false, control.ErrFenced
	}
	return found.Commits == next.Commits, nil
}

// draft is a table's next snapshot. Its files and manifests are written once; its manifest list and
// metadata are written again whenever another writer commits first.
type draft struct {
	table     *Table
	id        int64
	operation table.Operation
	manifests []*manifest
	// added and removed count by the names of a snapshot's summary.
	added, removed map[string]int64

	next head
}

// draft writes the delete files and manifests of what the table has not committed. It is nil if nothing.
func (t *Table) draft(ctx context.Context) (*draft, error) {
	if len(t.added)+len(t.dropped)+len(t.fresh) == 0 && (!t.forgets || t.head.metadata.CurrentSnapshot() == nil) {
		return nil, nil
	}
	deletes, replaced, err := t.writeDeletes()
	if err != nil {
		return nil, err
	}
	data, dropped := filesOf(slices.Concat(t.compacted, t.added)), filesOf(t.dropped)
	d := &draft{table: t, id: rand.Int64(), operation: t.operation(), added: tally(data, deletes), removed: tally(dropped, replaced)}
	return d, errors.Join(
		t.relist(ctx, d, ice.ManifestContentData, data, dropped),
		t.relist(ctx, d, ice.ManifestContentDeletes, deletes, replaced),
	)
}

func filesOf(data []*dataFile) []*file {
	files := make([]*file, len(data))
	for i, f := range data {
		files[i] = &f.file
	}
	return files
}

func (t *Table) operation() table.Operation {
	switch {
	case len(t.dropped)+len(t.fresh) == 0:
		return table.OpAppend
	case len(t.added)+len(t.fresh) == 0:
		return table.OpReplace
	case len(t.added)+len(t.dropped) == 0:
		return table.OpDelete
	}
	return table.OpOverwrite
}

func tally(data, deletes []*file) map[string]int64 {
	counts := map[string]int64{"data-files": int64(len(data)), "delete-files": int64(len(deletes))}
	for _, f := range data {
		counts["records"] += f.rows
		counts["files-size"] += f.size
	}
	for _, f := range deletes {
		counts["position-deletes"] += f.rows
		counts["files-size"] += f.size
	}
	return counts
}

// summaryCounts has the counts of a summary, each with the word that Iceberg uses for taking from it.
var summaryCounts = map[string]string{
	"data-files": "deleted-", "records": "deleted-", "delete-files": "removed-", "position-deletes": "removed-", "files-size": "removed-",
}

func (d *draft) summary(parent *table.Snapshot, extra map[string]string) *table.Summary {
	properties := ice.Properties{"taplake.writer": d.table.session.writer.ID, "total-equality-deletes": "0"}
	maps.Copy(properties, extra)
	for name, less := range summaryCounts {
		var before int64
		if parent != nil {
			before, _ = strconv.ParseInt(parent.Summary.Properties["total-"+name], 10, 64) // ours, so it is a number
		}
		properties["total-"+name] = strconv.FormatInt(before+d.added[name]-d.removed[name], 10)
		if n := d.added[name]; n > 0 {
			properties["added-"+name] = strconv.FormatInt(n, 10)
		}
		if n := d.removed[name]; n > 0 {
			properties[less+name] = strconv.FormatInt(n, 10)
		}
	}
	return &table.Summary{Operation: d.operation, Properties: properties}
}

// stage starts to upload the manifest list and metadata that put the draft on top of the current snapshot.
func (d *draft) stage(at int64, extra map[string]string) error {
	t := d.table
	base, parent := t.head.metadata, t.head.metadata.CurrentSnapshot()
	snapshot := &table.Snapshot{
		SnapshotID: d.id, SequenceNumber: base.LastSequenceNumber() + 1, ManifestList: t.metadataPath("list.avro"),
		TimestampMs: at, Summary: d.summary(parent, extra),
		SchemaID: new(base.CurrentSchema().ID),
	}
	if parent != nil {
		snapshot.ParentSnapshotID = &parent.SnapshotID
	}
	var list bytes.Buffer
	err := writeManifestList(&list, snapshot, t.allManifests())
	if err != nil {
		return permanent{err}
	}
	d.next = head{location: nextMetadata(base.Location(), t.head.location), fields: t.head.fields, spec: t.head.spec}
	if d.next.metadata, err = t.withSnapshot(snapshot); err != nil {
		return permanent{err}
	}
	metadata, err := encodeMetadata(d.next.metadata)
	if err == nil {
		err = errors.Join(t.session.uploads.startBytes(snapshot.ManifestList, list.Bytes()), t.session.uploads.startBytes(d.next.location, metadata))
	}
	if err != nil {
		return permanent{err}
	}
	return nil
}

// allManifests is the other writers' manifests as the head has them, and ours as we have them.
func (t *Table) allManifests() []ice.ManifestFile {
	all := slices.DeleteFunc(slices.Clone(t.head.manifests), func(m ice.ManifestFile) bool { return t.holds(m.FilePath()) })
	for _, m := range t.manifests {
		all = append(all, m.listed)
	}
	return all
}

// withSnapshot makes snapshot current, and expires or thins the earlier ones.
func (t *Table) withSnapshot(snapshot *table.Snapshot) (table.Metadata, error) {
	base := thinned(t.head.metadata, snapshot, time.UnixMilli(snapshot.TimestampMs))
	if t.forgets {
		base = past{Metadata: unreferenced{t.head.metadata}}
	}
	builder, err := base.builder(t.head.location)
	if err != nil {
		return nil, err
	}
	properties := ice.Properties{snapshotProperty: strconv.FormatInt(snapshot.SnapshotID, 10), gcProperty: "false"}
	if _, says := keepOf(t.head.metadata); !says && t.keep != nil {
		properties[keepProperty] = keepText(*t.keep)
	}
	err = errors.Join(
		builder.AddSnapshot(snapshot), builder.SetSnapshotRef(table.MainBranch, snapshot.SnapshotID, table.BranchRef),
		builder.SetProperties(properties),
	)
	if err != nil {
		return nil, err
	}
	return builder.Build()
}

// committed makes the draft the table's head, and starts the table on its next commit.
func (d *draft) committed() {
	t := d.table
	for _, m := range d.manifests {
		m.committed(d.next.metadata.LastSequenceNumber())
	}
	d.next.manifests = t.allManifests()
	t.head = d.next
	t.session.lake.noteRows(t.name, t.head)
	t.added, t.compacted, t.dropped, t.fresh = nil, nil, nil, positions{}
}
