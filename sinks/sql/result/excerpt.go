package result

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"sort"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

// Bounds asks for only the start of an answer.
type Bounds struct {
	// Rows is the most rows, and Bytes the most JSON that they and the names of the columns come to.
	Rows, Bytes int
	// Named has each row be an object, not an array.
	Named bool
}

// Excerpt is as much of an answer as its Bounds allow.
type Excerpt struct {
	Columns []string          `json:"columns"`
	Rows    []json.RawMessage `json:"rows"`
	// MoreRows says that rows were left out, and MoreColumns how many columns were.
	MoreRows    bool `json:"moreRows"`
	MoreColumns int  `json:"moreColumns"`
	// Shortened names the columns in which a value, or the name itself, now ends with CutMark.
	Shortened []string `json:"shortened"`
	Notices   []string `json:"notices"`
}

// CutMark ends text that was cut.
const CutMark = "…[cut]"

const (
	nameBytes = 512
	// leastValueBytes holds any number or time, so those are never cut.
	leastValueBytes = 64
	// usefulValueBytes is how much of a long value is worth more than further rows are.
	usefulValueBytes = 2 << 10
)

// Excerpter is the Writer that writes an Excerpt as JSON. Long values share the room evenly: all are cut
// to the one greatest length at which the rows fit.
type Excerpter struct {
	out    io.Writer
	bounds Bounds

	notices     []string
	columns     []string
	shortened   []bool
	moreColumns int
	rows        [][]json.RawMessage
	moreRows    bool
	// room is what the names leave for the rows, and frame what a row takes besides its values.
	room, frame int
	used        int // by the rows, with their values cut to usefulValueBytes
}

// NewExcerpter makes an Excerpter, which writes nothing before End.
func NewExcerpter(out io.Writer, bounds Bounds) *Excerpter {
	return &Excerpter{out: out, bounds: bounds, room: bounds.Bytes, frame: len("[],")}
}

// Notice keeps a notice.
func (x *Excerpter) Notice(text string) { x.notices = append(x.notices, text) }

// Begin keeps as many columns as leave room for one row.
func (x *Excerpter) Begin(columns []string) error {
	for i, whole := range columns {
		name := Shorten(whole, nameBytes)
		size := len(jsonString(name)) + len(":")
		room, frame := x.room-size, x.frame+len(",")
		if x.bounds.Named {
			frame += size
		}
		if frame+(i+1)*leastValueBytes > room {
			x.moreColumns = len(columns) - i
			break
		}
		x.room, x.frame = room, frame
		x.columns, x.shortened = append(x.columns, name), append(x.shortened, name != whole)
	}
	return nil
}

// Row keeps a row, unless the excerpt is full.
func (x *Excerpter) Row(values []json.RawMessage) error {
	values = values[:len(x.columns)]
	x.used += x.size(values, usefulValueBytes)
	if x.moreRows = len(x.rows) == x.bounds.Rows || len(x.rows) > 0 && x.used > x.room; x.moreRows {
		return nil
	}
	kept := make([]json.RawMessage, len(values))
	for i, value := range values {
		kept[i] = bytes.Clone(shortenValue(value, 2*x.bounds.Bytes)) // which is still too long, so End notes the cut
	}
	x.rows = append(x.rows, kept)
	return nil
}

// size is that of a row whose values are cut to a length.
func (x *Excerpter) size(values []json.RawMessage, length int) int {
	size := x.frame
	for _, value := range values {
		size += min(len(value), length)
	}
	return size
}

// End writes the excerpt.
func (x *Excerpter) End() error {
	length := sort.Search(x.room, func(fits int) bool {
		total := 0
		for _, values := range x.rows {
			total += x.size(values, fits+1)
		}
		return total > x.room
	})
	excerpt := Excerpt{Columns: x.columns, Rows: []json.RawMessage{}, MoreRows: x.moreRows, MoreColumns: x.moreColumns, Notices: x.notices}
	for _, values := range x.rows {
		for i, value := range values {
			x.shortened[i] = x.shortened[i] || len(value) > length
			values[i] = shortenValue(value, length)
		}
		excerpt.Rows = append(excerpt.Rows, x.encode(values))
	}
	for i, name := range x.columns {
		if x.shortened[i] && !slices.Contains(excerpt.Shortened, name) {
			excerpt.Shortened = append(excerpt.Shortened, name)
		}
	}
	encoder := json.NewEncoder(x.out)
	encoder.SetEscapeHTML(false) // which would make the values longer
	return encoder.Encode(excerpt)
}

func (x *Excerpter) encode(values []json.RawMessage) json.RawMessage {
	var e jx.Encoder
	if x.bounds.Named {
		e.Obj(func(e *jx.Encoder) {
			for i, value := range values {
				e.FieldStart(x.columns[i])
				e.Raw(value)
			}
		})
	} else {
		e.Arr(func(e *jx.Encoder) {
			for _, value := range values {
				e.Raw(value)
			}
		})
	}
	return e.Bytes()
}

// shortenValue cuts a value to so many bytes. A list or a struct that is cut becomes the text of the start of its JSON.
func shortenValue(value json.RawMessage, most int) json.RawMessage {
	if len(value) <= most {
		return value
	}
	text, _ := plain(value)
	return jsonString(Shorten(text, most))
}

// Shorten cuts text so that it takes at most so many bytes as a JSON string, and ends what it has cut with CutMark.
func Shorten(text string, most int) string {
	size, end := len(`""`), 0
	for i, r := range text {
		if size+len(CutMark) <= most {
			end = i
		}
		switch {
		case r == '"' || r == '\\' || r == '\n' || r == '\r' || r == '\t':
			size += len(`\n`)
		case r < ' ' || r == utf8.RuneError || r == '\u2028' || r == '\u2029':
			size += len(`\u0000`)
		default:
			size += utf8.RuneLen(r)
		}
		if size > most {
			return text[:end] + CutMark
		}
	}
	return text
}

func jsonString(text string) json.RawMessage {
	var e jx.Encoder
	e.Str(text)
	return e.Bytes()
}
