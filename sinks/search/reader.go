package search

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/blevesearch/bleve/v2/index/scorch"
	index "github.com/blevesearch/bleve_index_api"
)

// Reader is one version of an index. It is safe for concurrent use.
type Reader struct {
	snapshot *scorch.IndexSnapshot
	rosters  []*Roster // of each segment
}

// Read opens an index. Its files are mapped into memory, so it needs the cache no longer. Calls for one
// cache must not overlap.
func (c LocalCache) Read(ctx context.Context, files []File) (*Reader, error) {
	return c.readIn(ctx, readingDir, files)
}

func (c LocalCache) readIn(ctx context.Context, name string, files []File) (*Reader, error) {
	dir := filepath.Join(c.Dir, name)
	defer func() { _ = os.RemoveAll(dir) }() // the next call clears it too
	if err := c.populate(ctx, dir, files); err != nil {
		return nil, err
	}
	c.KeepOnly(files)
	opened, err := c.open(dir, nil)
	if err != nil {
		return nil, err
	}
	snapshot, err := opened.Reader()
	if err := errors.Join(err, opened.Close()); err != nil {
		return nil, err
	}
	r := &Reader{snapshot: snapshot.(*scorch.IndexSnapshot)}
	for _, s := range r.snapshot.Segments() {
		r.rosters = append(r.rosters, newRoster(s.Segment(), files))
	}
	return r, nil
}

// Hold keeps the reader open for one more call of Close.
func (r *Reader) Hold() { r.snapshot.AddRef() }

// Close frees the index, once every holder has called it.
func (r *Reader) Close() { _ = r.snapshot.DecRef() } // nothing was written

// Document reads a document, which is empty if the index lacks it.
func (r *Reader) Document(id string) (*Document, error) { return readDocument(r.snapshot, id) }

// Tagged lists the documents that have a tag.
func (r *Reader) Tagged(ctx context.Context, tag string) ([]string, error) {
	return tagged(ctx, r.snapshot, tag)
}

func tagged(ctx context.Context, from index.IndexReader, tag string) (ids []string, err error) {
	postings, err := from.TermFieldReader(ctx, []byte(tag), tagField, false, false, false)
	if err != nil {
		return nil, err
	}
	defer postings.Close()
	for {
		posting, err := postings.Next(nil)
		if posting == nil || err != nil {
			return ids, err
		}
		id, err := from.ExternalID(posting.ID)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
}
