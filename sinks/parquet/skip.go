package parquet

import (
	"encoding/json"
	"fmt"
	"slices"
	"sort"
)

// To read a few rows of a large file, a cursor jumps over the pages between them. The footer says where the PLAIN pages
// of each large chunk begin. Those come after all that need the chunk's dictionary, so each can be read by itself.
// Parquet's own offset index would say the same, but engines act on that one, and would read it with every file.

const (
	// pagesKey is the key of a footer that holds, in JSON, the pageStarts of chunks by their chunkName.
	pagesKey = "taplake.pages"
	// listedBytes is the size from which a chunk's pages are listed.
	listedBytes = 1 << 20
	// jumpWindowBytes is how much is read at a time after a jump.
	jumpWindowBytes = 256 << 10
)

// pageStart is a page's first row in its row group, and its distance in bytes from the chunk's first page of data.
type pageStart [2]int64

func chunkName(group, column int) string { return fmt.Sprint(group, ".", column) }

// notePage is told of each page of data, and of how many bytes those before it take.
func (c *chunk) notePage(header pageHeader, offset int64) {
	if header.encoding == encodingPlain {
		c.starts = append(c.starts, pageStart{c.rows, offset})
	}
	c.rows += int64(header.rows)
}

// listPages is the value of pagesKey, or empty.
func (w *Writer) listPages() string {
	listed := map[string][]pageStart{}
	for g, group := range w.groups {
		for i := range group.chunks {
			if c := &group.chunks[i]; c.CompressedSize >= listedBytes {
				listed[chunkName(g, i)] = c.starts
			}
		}
	}
	if len(listed) == 0 {
		return ""
	}
	text, _ := json.Marshal(listed) // it has only numbers
	return string(text)
}

// SkipTo makes the row at a position the next one. That must be after the current row.
func (c *Cursor) SkipTo(position int64) {
	for position >= c.groupEnd && c.err == nil && !c.done {
		c.position = c.groupEnd - 1
		c.startGroup()
	}
	if c.err != nil || c.done || position == c.position+1 {
		return
	}
	if c.pages == nil {
		c.pages = map[string][]pageStart{}
		if text := c.footer.KeyValueMetadata().FindValue(pagesKey); text != nil {
			if err := json.Unmarshal([]byte(*text), &c.pages); err != nil {
				c.err = fmt.Errorf("read %s in the Parquet footer: %w", pagesKey, err)
				return
			}
		}
	}
	first := c.groupEnd - c.footer.RowGroups[c.nextGroup-1].NumRows
	for _, l := range c.leaves {
		l.skipRows(position - first - c.jump(l, c.position+1-first, position-first))
	}
	c.position = position - 1
}

// skipRows passes the entries of some rows, of which the leaf is at the first.
func (l *leaf) skipRows(rows int64) {
	for rows > 0 || l.peek().rep > 0 {
		if l.at == l.end && !l.load() {
			l.cursor.fail(l.path, errShortColumn)
			return
		}
		values := 0
		for ; l.at < l.end && (rows > 0 || l.reps[l.at] > 0); l.at++ {
			if l.reps[l.at] == 0 {
				rows--
			}
			if l.defs[l.at] == l.maxDef {
				values++
			}
		}
		l.values.drop(values)
	}
}

// jump moves a leaf from one row of the group to the page of another, if there is a page between them. It returns
// the row that the leaf is at.
func (c *Cursor) jump(l *leaf, from, to int64) int64 {
	if len(c.pages) == 0 {
		return from
	}
	group := c.nextGroup - 1
	starts := c.pages[chunkName(group, l.index)]
	page := sort.Search(len(starts), func(i int) bool { return starts[i][0] > to }) - 1
	if page < 1 || starts[page-1][0] < from {
		return from
	}
	// arrow-go reads a chunk from its start, so it is given a footer in which the chunk starts at that page.
	footer := *c.footer
	footer.FileMetaData = new(*footer.FileMetaData)
	rowGroup := new(*footer.RowGroups[group])
	footer.RowGroups, rowGroup.Columns = append(footer.RowGroups[:0:0], rowGroup), slices.Clone(rowGroup.Columns)
	rowGroup.Columns[l.index] = new(*rowGroup.Columns[l.index])
	chunk := new(*rowGroup.Columns[l.index].MetaData)
	if chunk.DictionaryPageOffset != nil && *chunk.DictionaryPageOffset > 0 {
		chunk.TotalCompressedSize -= chunk.DataPageOffset - *chunk.DictionaryPageOffset
	}
	chunk.DictionaryPageOffset, rowGroup.Columns[l.index].MetaData = nil, chunk
	chunk.DataPageOffset += starts[page][1]
	chunk.TotalCompressedSize -= starts[page][1]
	l.startChunk(openFile(c.source, &footer, jumpWindowBytes).RowGroup(0))
	return starts[page][0]
}
