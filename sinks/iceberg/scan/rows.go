package scan

import (
	"context"
	"fmt"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/parquet"
)

// Cursor steps through live rows. It has one data file open at a time, reads each delete file once,
// and holds a bit for each row of the files that those have named and that are still to come.
type Cursor struct {
	ctx     context.Context
	store   objects.Store
	fields  []row.Field
	files   []File             // still to be opened
	deleted map[string]*bitmap // for each of files
	applied map[string]bool    // the delete files that were read

	file    File
	dead    *bitmap
	source  objects.File
	current *parquet.Cursor
	err     error
}

// Rows reads the live rows of the current snapshot, projected by field ID. Close the cursor.
func (t *Table) Rows(ctx context.Context, fields []row.Field) *Cursor {
	files, err := t.Plan(ctx)
	c := Read(ctx, t.store, files, fields)
	c.err = err
	return c
}

// Read is Rows for chosen files, in the order given.
func Read(ctx context.Context, store objects.Store, files []File, fields []row.Field) *Cursor {
	c := &Cursor{ctx: ctx, store: store, fields: fields, files: files, deleted: map[string]*bitmap{}, applied: map[string]bool{}}
	for _, file := range files {
		c.deleted[file.Location] = &bitmap{rows: file.Rows}
	}
	return c
}

// Next moves to the next live row. It returns false at the end, and after an error.
func (c *Cursor) Next() bool {
	for c.err == nil {
		switch {
		case c.current == nil && len(c.files) == 0:
			return false
		case c.current == nil:
			c.err = c.openNext()
		case !c.current.Next():
			c.err = inFile(c.file, c.current.Err())
			c.closeFile()
		case !c.dead.has(c.current.Position()):
			return true
		}
	}
	return false
}

// Row is the current row, valid until the next call of Next.
func (c *Cursor) Row() []byte { return c.current.Row() }

// File is the data file of the current row.
func (c *Cursor) File() File { return c.file }

// Position is the current row's place in its file.
func (c *Cursor) Position() int64 { return c.current.Position() }

// Err is the error that ended the cursor, if any.
func (c *Cursor) Err() error { return c.err }

// Close ends the cursor.
func (c *Cursor) Close() {
	c.closeFile()
	c.files = nil
}

func (c *Cursor) closeFile() {
	if c.current != nil {
		c.current.Close()
		_ = c.source.Close() // it was only read
		c.current = nil
	}
}

func (c *Cursor) openNext() (err error) {
	c.file, c.files = c.files[0], c.files[1:]
	for _, deletes := range c.file.Deletes {
		if err := c.apply(deletes); err != nil {
			return err
		}
	}
	c.dead = c.deleted[c.file.Location]
	delete(c.deleted, c.file.Location)
	if c.dead == nil {
		return fmt.Errorf("%s is listed twice", c.file.Location)
	}
	if c.dead.count == 0 || c.dead.count < c.file.Rows {
		c.source, c.current, err = open(c.ctx, c.store, c.file, c.fields)
	}
	return err
}

func open(ctx context.Context, store objects.Store, file File, fields []row.Field) (objects.File, *parquet.Cursor, error) {
	source, err := store.Open(ctx, file.Location, file.Size)
	if err != nil {
		return nil, nil, err
	}
	reader, err := parquet.Open(source)
	if err != nil {
		_ = source.Close() // it was only read
		return nil, nil, inFile(file, err)
	}
	return source, reader.Rows(ctx, fields), nil
}

// apply marks the rows that a delete file names, in every file that is still to come.
func (c *Cursor) apply(deletes File) error {
	if c.applied[deletes.Location] {
		return nil
	}
	c.applied[deletes.Location] = true
	return eachDelete(c.ctx, c.store, deletes, func(location []byte, position int64) {
		if dead := c.deleted[string(location)]; dead != nil {
			dead.add(position)
		}
	})
}

func inFile(file File, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", file.Location, err)
}

// bitmap is the deleted positions of one data file.
type bitmap struct {
	rows, count int64
	words       []uint64
}

func (b *bitmap) has(position int64) bool {
	return position/64 < int64(len(b.words)) && b.words[position/64]&(1<<(position%64)) != 0
}

func (b *bitmap) add(position int64) {
	if position < 0 || position >= b.rows || b.has(position) {
		return
	}
	if b.words == nil {
		b.words = make([]uint64, (b.rows+63)/64)
	}
	b.words[position/64] |= 1 << (position % 64)
	b.count++
}
