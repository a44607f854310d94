package assistant

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/taplake/taplake/api/finder"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/sinks/sql/result"
)

const (
	noteBytes = 1 << 10
	// contentBytes leaves a reply room for its notes and its cursor.
	contentBytes = limits.ToolReplyBytes - 8*noteBytes
)

// Remarks is what a reply says of itself. It comes first, in case a client cuts the reply again.
type Remarks struct {
	Truncated  bool     `json:"truncated,omitempty"`
	Notes      []string `json:"notes,omitempty"`
	NextCursor string   `json:"nextCursor,omitempty"`
}

// Note adds some sentences as one note, if there are any.
func (r *Remarks) Note(sentences ...string) {
	if text := strings.TrimSpace(strings.Join(sentences, "\n")); text != "" {
		r.Notes = append(r.Notes, result.Shorten(text, noteBytes))
	}
}

func (r *Remarks) cut(format string, args ...any) {
	r.Truncated = true
	r.Note(fmt.Sprintf(format, args...))
}

func (r *Remarks) goOn(what, cursor string) {
	r.NextCursor = cursor
	r.cut("The list was cut, and there are more %s. Call again with nextCursor as the cursor.", what)
}

// shorten cuts text that is shown with others of its kind. The mark at its end says which was cut.
func (r *Remarks) shorten(text string, most int) string {
	const note = "Long text was cut, and ends with " + result.CutMark + ". A query reads it whole; descriptions are in catalog.tables and catalog.columns."
	short := result.Shorten(text, most)
	if short != text && !slices.Contains(r.Notes, note) {
		r.cut("%s", note)
	}
	return short
}

// Encode gives the text of a reply.
func Encode(reply any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(reply)
	return strings.TrimSuffix(text.String(), "\n"), err
}

// Hits is the reply of Search.
type Hits struct {
	Remarks
	Hits []finder.Hit `json:"hits"`
}

// HitsOf makes the reply for a page of at most limits.ToolHits. The pending tables were not searched.
func HitsOf(hits []finder.Hit, next *string, pending []string) *Hits {
	const textBytes = contentBytes / limits.ToolHits * 2 / 5 // for the key and for the snippet
	reply := &Hits{Hits: []finder.Hit{}}
	for _, hit := range hits {
		hit.Key, hit.Snippet = reply.shorten(hit.Key, textBytes), reply.shorten(hit.Snippet, textBytes)
		reply.Hits = append(reply.Hits, hit)
	}
	if next != nil {
		reply.goOn("hits", *next)
	}
	if len(pending) > 0 {
		reply.Note("These tables were not searched, as their index is being built: " + strings.Join(pending, ", "))
	}
	return reply
}

// Rows is the reply of Query and of GetRow.
type Rows struct {
	Remarks
	Columns []string          `json:"columns,omitempty"`
	Rows    []json.RawMessage `json:"rows"`
}

// RowBounds is how much of an answer fits in a reply.
func RowBounds(named bool) *result.Bounds {
	return &result.Bounds{Rows: limits.ToolRows, Bytes: contentBytes, Named: named}
}

// RowsOf makes the reply for an answer.
func RowsOf(x result.Excerpt) *Rows {
	reply := &Rows{Columns: x.Columns, Rows: x.Rows}
	reply.Note(x.Notices...)
	if x.MoreRows {
		reply.cut("The answer was cut after %d rows, and has more. In a query, filter, aggregate, take fewer columns, "+
			"or go on with ORDER BY and OFFSET.", len(x.Rows))
	}
	if x.MoreColumns > 0 {
		reply.cut("The last %d columns were cut. In a query, name those that you need.", x.MoreColumns)
	}
	if len(x.Shortened) > 0 {
		reply.cut("Long values were cut, and end with %s. A query reads on with substr(text, start, length), or list[from:to]. They are in: %s",
			result.CutMark, strings.Join(x.Shortened, ", "))
	}
	return reply
}

// pager picks the items of a list that come after a cursor and fit in one reply.
type pager struct {
	skip, seen, room int
	full             bool
}

func newPager(cursor string) (*pager, error) {
	skip, err := strconv.Atoi(cursor)
	if cursor != "" && (err != nil || skip < 0) {
		return nil, sql.Refuse("the cursor is not one that this tool returned")
	}
	return &pager{skip: skip, room: contentBytes}, nil
}

// wants reports whether the next item may be on the page, and passes over it if it comes before.
func (p *pager) wants() bool {
	if p.seen < p.skip {
		p.seen++
		return false
	}
	return !p.full
}

// fits takes the room for an item, if there is enough.
func (p *pager) fits(item any) bool {
	text, _ := Encode(item) // it has only text and numbers
	if p.room -= len(text) + len(","); p.room < 0 && p.seen > p.skip {
		p.full = true
		return false
	}
	p.seen++
	return true
}

func (p *pager) end(r *Remarks, what string) {
	if p.full {
		r.goOn(what, strconv.Itoa(p.seen))
	}
}
