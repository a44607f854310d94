package result

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/go-faster/jx"
)

// lines prints a JSON object for each row.
type lines struct {
	out  *bufio.Writer
	keys []string
	line jx.Encoder
}

func newLines(w io.Writer) *lines { return &lines{out: bufio.NewWriter(w)} }

// Begin gives a repeated name a suffix, since most readers keep only one value for a key.
func (l *lines) Begin(columns []string) error {
	for _, name := range columns {
		key := name
		for n := 1; slices.Contains(l.keys, key) || key != name && slices.Contains(columns, key); n++ {
			key = fmt.Sprintf("%s_%d", name, n)
		}
		l.keys = append(l.keys, key)
	}
	return nil
}

func (l *lines) Row(values []json.RawMessage) error {
	l.line.Reset()
	l.line.ObjStart()
	for i, value := range values {
		l.line.FieldStart(l.keys[i])
		l.line.Raw(value)
	}
	l.line.ObjEnd()
	_, err := l.out.Write(append(l.line.Bytes(), '\n'))
	return err
}

func (l *lines) End() error { return l.out.Flush() }
