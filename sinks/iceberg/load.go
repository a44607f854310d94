package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg/scan"
)

// ErrForeignSnapshot says that something other than taplake changed a table's rows.
var ErrForeignSnapshot = errors.New("its current snapshot was not written by taplake")

// head is a table's current metadata, as last read or written.
type head struct {
	location  string
	metadata  table.Metadata
	fields    []row.Field
	spec      ice.PartitionSpec
	manifests []ice.ManifestFile // of every writer
}

// refresh brings the head up to date with the catalog.
func (t *Table) refresh(ctx context.Context) error {
	lake := t.session.lake
	pointer, err := lake.DB.Catalog.Get(ctx, t.name)
	if err != nil || pointer.Metadata == t.head.location {
		return err
	}
	metadata, err := lake.readMetadata(ctx, pointer.Metadata)
	if err != nil {
		return err
	}
	if found := metadata.Properties()[layoutProperty]; found != layout && found != bucketLayout {
		return permanent{fmt.Errorf("table %s has layout %q, and this taplake writes layouts %s and %s", t.name, found, layout, bucketLayout)}
	}
	next := head{location: pointer.Metadata, metadata: metadata, spec: metadata.PartitionSpec()}
	if next.fields, err = (&scan.Table{Metadata: metadata}).Fields(); err != nil {
		return permanent{err}
	}
	if currentSnapshot(metadata) != metadata.Properties()[snapshotProperty] {
		return fmt.Errorf("table %s: %w", t.name, ErrForeignSnapshot)
	}
	if snapshot := metadata.CurrentSnapshot(); snapshot != nil {
		list, err := lake.Objects.Get(ctx, snapshot.ManifestList)
		if err != nil {
			return err
		}
		if next.manifests, err = ice.ReadManifestList(bytes.NewReader(list)); err != nil {
			return fmt.Errorf("%s: %w", snapshot.ManifestList, err)
		}
	}
	t.head = next
	return nil
}

// currentSnapshot is what snapshotProperty must be.
func currentSnapshot(metadata table.Metadata) string {
	if snapshot := metadata.CurrentSnapshot(); snapshot != nil {
		return strconv.FormatInt(snapshot.SnapshotID, 10)
	}
	return ""
}

// load finds the files that the session's writer has in the table, and which of their rows are deleted.
func (t *Table) load(ctx context.Context) error {
	if err := t.refresh(ctx); err != nil {
		return err
	}
	var deletes []*deleteFile
	for _, listed := range t.head.manifests {
		if !t.holds(listed.FilePath()) {
			continue
		}
		m := &manifest{listed: listed}
		entries, err := m.read(ctx, t.session.lake)
		if err != nil {
			return err
		}
		t.manifests = append(t.manifests, m)
		for _, entry := range entries {
			described := entry.DataFile()
			f := file{path: described.FilePath(), size: described.FileSizeBytes(), rows: described.Count(), partition: partitionOf(described), manifest: m}
			if described.ContentType() == ice.EntryContentData {
				t.files = append(t.files, &dataFile{file: f})
				m.files = append(m.files, &t.files[len(t.files)-1].file)
			} else {
				deletes = append(deletes, &deleteFile{file: f})
				m.files = append(m.files, &deletes[len(deletes)-1].file)
			}
		}
	}
	if err := t.loadRows(ctx, deletes); err != nil {
		return err
	}
	return t.loadDoomed()
}

func (t *Table) loadRows(ctx context.Context, deletes []*deleteFile) error {
	byPath := make(map[string]*dataFile, len(t.files))
	for _, f := range t.files {
		if err := readSerials(ctx, t.session.lake.Objects, f); err != nil {
			return err
		}
		if byPath[f.path] = f; f.origin == t.session.writer.ID {
			f.origin, t.next = "", max(t.next, f.first+Serial(f.span))
		}
	}
	t.sortFiles()
	slices.SortFunc(deletes, func(a, b *deleteFile) int { return cmp.Compare(b.rows, a.rows) })
	for _, d := range deletes {
		if err := t.session.lake.readDeleteFile(ctx, d, byPath); err != nil {
			return err
		}
		t.deletes[d.partition] = append(t.deletes[d.partition], d)
	}
	return nil
}

func (t *Table) sortFiles() {
	slices.SortFunc(t.files, compareFiles)
}
