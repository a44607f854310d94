package search

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/blevesearch/bleve/v2/index/scorch"
	index "github.com/blevesearch/bleve_index_api"

	"github.com/taplake/taplake/pipeline/limits"
)

// Writer changes an index. Only one goroutine may use it. After any error, close it.
type Writer struct {
	local  LocalCache
	dir    string
	index  *scorch.Scorch
	queue  *index.AnalysisQueue
	stored map[string]File // by name, the segments that are in object storage

	flushed index.IndexReader
	pending map[string]*Document
	tagged  map[string][]string // the IDs of pending documents, by their tags
	weight  int
}

// Write opens a private copy of an index. With no files, it starts an empty one.
func (c LocalCache) Write(ctx context.Context, files []File) (w *Writer, err error) {
	w = &Writer{local: c, dir: filepath.Join(c.Dir, writingDir), pending: map[string]*Document{}, tagged: map[string][]string{}}
	w.remember(files)
	if err := c.populate(ctx, w.dir, files); err != nil {
		return nil, err
	}
	w.queue = index.NewAnalysisQueue(runtime.GOMAXPROCS(0))
	if w.index, err = c.open(w.dir, w.queue); err != nil {
		w.queue.Close()
		return nil, err
	}
	if w.flushed, err = w.index.Reader(); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// Close drops whatever is not saved.
func (w *Writer) Close() (err error) {
	defer w.queue.Close()
	if w.flushed != nil {
		err = w.flushed.Close()
	}
	return errors.Join(err, w.index.Close(), os.RemoveAll(w.dir))
}

// Put replaces the document with d's ID, and keeps d.
func (w *Writer) Put(d *Document) error {
	if old := w.pending[d.ID]; old != nil {
		w.weight -= old.weight()
	}
	return w.hold(d, d.Tags)
}

// Change lets edit change a document, which is empty if it is new. A tag that edit adds goes last.
func (w *Writer) Change(id string, edit func(*Document)) (err error) {
	d := w.pending[id]
	if d != nil {
		w.weight -= d.weight()
	} else if d, err = readDocument(w.flushed, id); err != nil {
		return err
	}
	edit(d)
	return w.hold(d, d.Tags[max(0, len(d.Tags)-1):])
}

func (w *Writer) hold(d *Document, newTags []string) error {
	for _, tag := range newTags {
		if !slices.Contains(w.tagged[tag], d.ID) {
			w.tagged[tag] = append(w.tagged[tag], d.ID)
		}
	}
	// One document that is heavier than a batch would otherwise be indexed again at each change to it.
	if w.pending[d.ID], w.weight = d, w.weight+d.weight(); w.weight-d.weight() < limits.SearchBatchBytes {
		return nil
	}
	return w.flush()
}

// Tagged lists the documents that have a tag, and maybe some that have lost it since the last Save.
func (w *Writer) Tagged(ctx context.Context, tag string) ([]string, error) {
	ids, err := tagged(ctx, w.flushed, tag)
	return append(ids, w.tagged[tag]...), err
}

func (w *Writer) flush() error {
	if len(w.pending) == 0 {
		return nil
	}
	batch := index.NewBatch()
	for id, d := range w.pending {
		if len(d.Parts)+len(d.Tags) == 0 {
			batch.Delete(id)
			continue
		}
		doc, err := d.forIndex()
		if err != nil {
			return err
		}
		batch.Update(doc)
	}
	clear(w.pending)
	clear(w.tagged)
	w.weight = 0
	if err := w.index.Batch(batch); err != nil {
		return fmt.Errorf("write the search index in %s: %w", w.dir, err)
	}
	err := w.flushed.Close()
	if w.flushed = nil; err == nil {
		w.flushed, err = w.index.Reader()
	}
	return err
}

// Save stores the files that are new since the last Save, and lists all that make up the index now.
func (w *Writer) Save(ctx context.Context, to Destination) ([]File, error) {
	if err := w.flush(); err != nil {
		return nil, err
	}
	copied := &snapshot{writer: w, files: map[string]File{}}
	source := w.index.CopyReader()
	if err := errors.Join(source.CopyTo(copied), source.CloseCopyReader()); err != nil {
		return nil, fmt.Errorf("copy the search index in %s: %w", w.dir, err)
	}
	for _, name := range copied.fresh {
		file, err := w.local.store(ctx, to, name, w.staged(name))
		if err != nil {
			return nil, err
		}
		copied.files[name] = file
	}
	files := slices.Collect(maps.Values(copied.files))
	w.remember(files)
	w.local.KeepOnly(files)
	return files, nil
}

func (w *Writer) remember(files []File) {
	w.stored = map[string]File{}
	for _, f := range files {
		if f.Name != rootFile {
			w.stored[f.Name] = f
		}
	}
}

func (w *Writer) staged(name string) string { return filepath.Join(w.dir, name+".copy") }

// snapshot is the folder that bleve copies an index to.
type snapshot struct {
	writer *Writer
	files  map[string]File
	fresh  []string
}

// GetWriter gives nil, at which bleve skips the file, for a segment that is stored already.
func (s *snapshot) GetWriter(path string) (io.WriteCloser, error) {
	name := filepath.Base(path)
	if file, ok := s.writer.stored[name]; ok {
		s.files[name] = file
		return nil, nil
	}
	s.fresh = append(s.fresh, name)
	return os.Create(s.writer.staged(name))
}
