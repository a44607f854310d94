package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/parquet"
)

// rowsByWriter counts the live rows of a table's current snapshot.
type rowsByWriter map[string]int64

// walk checks the files of one snapshot that no later snapshot has.
type walk struct {
	*pass
	about
	fields []row.Field
	// decoding runs a few files at a time, and so bounds the memory.
	decoding errgroup.Group
	broken   atomic.Bool

	// rows and deleted are by data file. They are nil unless the rows are counted.
	rows     map[string]int64
	deleted  map[string]*roaring.Bitmap
	deleting sync.Mutex
}

// checkTable checks all of a table's snapshots. It gives the rows of one that a key index knows, if they can be told.
func (p *pass) checkTable(ctx context.Context, t storedTable) (rows rowsByWriter) {
	if p.report.Tables++; t.metadata == "" {
		p.fault(t.about, Missing, "", "the catalog lacks the table")
		return nil
	}
	var metadata table.Metadata
	var fields []row.Field
	if !p.read(ctx, t.about, t.metadata, func(data []byte) (err error) {
		if metadata, err = table.ParseMetadataBytes(data); err == nil {
			fields, err = (&scan.Table{Metadata: metadata}).Fields()
		}
		return err
	}) {
		return nil
	}
	present := &walk{pass: p, about: t.about, fields: fields}
	if !iceberg.WroteCurrent(metadata) {
		p.fault(t.about, Foreign, "", iceberg.ErrForeignSnapshot.Error())
	} else if t.slot != "" || t.withheld {
		present.rows, present.deleted = map[string]int64{}, map[string]*roaring.Bitmap{}
	}
	if current := metadata.CurrentSnapshot(); current != nil {
		present.run(ctx, current.ManifestList)
	}
	past := &walk{pass: p, about: about{"an earlier snapshot of " + t.subject, pastRemedy}, fields: fields}
	for _, snapshot := range slices.Backward(metadata.Snapshots()) {
		p.report.Snapshots++
		past.run(ctx, snapshot.ManifestList)
	}
	return present.live()
}

func (w *walk) live() rowsByWriter {
	if w.rows == nil || w.broken.Load() {
		return nil
	}
	live := rowsByWriter{}
	for file, rows := range w.rows {
		if dead := w.deleted[file]; dead != nil {
			rows -= int64(dead.CardinalityInRange(0, uint64(rows)))
		}
		name, _ := iceberg.ParseFileName(file)
		live[name.Writer] += rows
	}
	return live
}

func (w *walk) run(ctx context.Context, list string) {
	const mostAtOnce = 4
	w.decoding.SetLimit(min(mostAtOnce, runtime.GOMAXPROCS(0)))
	defer func() { _ = w.decoding.Wait() }() // each notes its own fault
	var manifests []ice.ManifestFile
	w.follow(ctx, list, func(data []byte) (err error) {
		manifests, err = ice.ReadManifestList(bytes.NewReader(data))
		return err
	})
	for _, manifest := range manifests {
		w.follow(ctx, manifest.FilePath(), func(data []byte) error { return w.checkEntries(ctx, manifest, data) })
	}
}

// follow decodes a file that names others, unless the pass has done that.
func (w *walk) follow(ctx context.Context, file string, decode func([]byte) error) {
	if ctx.Err() == nil && w.seen.add(file) && !w.read(ctx, w.about, file, decode) {
		w.broken.Store(true)
	}
}

func wrongSize(found, want int64) error { return fmt.Errorf("it has %d bytes of %d", found, want) }

func (w *walk) checkEntries(ctx context.Context, manifest ice.ManifestFile, data []byte) error {
	if int64(len(data)) != manifest.Length() {
		return wrongSize(int64(len(data)), manifest.Length())
	}
	entries, err := ice.NewManifestReader(manifest, bytes.NewReader(data))
	if err != nil {
		return err
	}
	defer entries.Close()
	for ctx.Err() == nil {
		entry, err := entries.ReadEntry()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if entry.Status() != ice.EntryStatusDELETED {
			w.start(ctx, entry.DataFile())
		}
	}
	return nil
}

// start has a data or delete file decoded, unless that was done.
func (w *walk) start(ctx context.Context, described ice.DataFile) {
	file := scan.File{Location: described.FilePath(), Size: described.FileSizeBytes(), Rows: described.Count()}
	fields, each := w.fields, func([]byte) {}
	isData, counted := described.ContentType() == ice.EntryContentData, w.rows != nil
	if !isData {
		fields = scan.DeleteFields
	}
	if counted && isData {
		w.rows[file.Location] += file.Rows // one that is listed twice is read twice
	} else if counted {
		each = w.noteDeleted
	}
	if !w.seen.add(file.Location) {
		return
	}
	if w.count(file.Size); w.whole.has(file.Location) && (isData || !counted) {
		return
	}
	w.decoding.Go(func() error {
		if w.decode(ctx, file, fields, each) {
			w.whole.add(file.Location)
		} else {
			w.broken.Store(true)
		}
		return nil
	})
}

func (w *walk) noteDeleted(data []byte) {
	path, position := row.Cut(data, &scan.DeleteFields[0])
	w.deleting.Lock()
	defer w.deleting.Unlock()
	dead := w.deleted[string(row.BytesOf(path))]
	if dead == nil {
		dead = roaring.New()
		w.deleted[string(row.BytesOf(path))] = dead
	}
	dead.Add(uint32(row.LongOf(position)))
}

// decode reads every value of a Parquet file, and reports whether it has its checksum, and the size and rows that its manifest says.
func (w *walk) decode(ctx context.Context, file scan.File, fields []row.Field, each func([]byte)) bool {
	opened, err := w.lake.Objects.Open(ctx, file.Location, -1)
	if err != nil {
		w.failed(w.about, file.Location, err)
		return false
	}
	defer opened.Close()
	if opened.Size() != file.Size {
		return w.decodes(w.about, file.Location, wrongSize(opened.Size(), file.Size))
	}
	source := &watched{File: opened}
	err = guarded(func() error {
		reader, err := parquet.Open(source)
		if err == nil {
			err = reader.Check()
		}
		if err != nil {
			return err
		}
		var rows int64
		cursor := reader.Rows(ctx, fields)
		for ; rows <= file.Rows && cursor.Next(); rows++ {
			each(cursor.Row())
		}
		if cursor.Err() == nil && rows != file.Rows {
			return fmt.Errorf("it does not have the %d rows that its manifest says", file.Rows)
		}
		return cursor.Err()
	})
	if source.err != nil {
		w.failed(w.about, file.Location, source.err)
		return false
	}
	return w.decodes(w.about, file.Location, err)
}

// watched tells a failure of the warehouse from bytes that do not decode.
type watched struct {
	objects.File
	err error
}

// ReadAt implements io.ReaderAt.
func (f *watched) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) && offset >= 0 {
		f.err = err
	}
	return n, err
}
