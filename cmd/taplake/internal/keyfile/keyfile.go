// Package keyfile reads a list of keys as people save one: a key on each line, a table with a column of them, or JSON.
//
// An erasure cannot be undone, so it never guesses which of several columns is meant.
package keyfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/data/spelled"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/stages/sync/files"
)

// Shape is how a tap's keys are named: by the fields that make them up, or by the column that holds them whole.
type Shape struct {
	Fields []string
	Column string
}

// Key is one key, as the API takes it.
type Key struct {
	Text string
	Line int
}

// fence is a line that a chat or a ticket puts around a list.
var fence = regexp.MustCompile("(?m)^```.*$")

// Read reads the keys of a file, which may be gzipped. The encoding is for one with no byte-order mark, and may be empty.
func Read(src io.Reader, encoding string, shape Shape) (keys []Key, err error) {
	decoded, err := files.Text(src, encoding)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(decoded, limits.RequestBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > limits.RequestBytes {
		return nil, fmt.Errorf("it is larger than %d MiB; keep only the keys, or split it", limits.RequestBytes>>20)
	}
	text = bytes.ReplaceAll(bytes.ReplaceAll(bytes.TrimRight(text, "\x1a"), []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	if text = fence.ReplaceAll(text, nil); isJSON(text) {
		keys, err = shape.fromJSON(text)
	} else {
		keys, err = shape.fromTable(string(text))
	}
	switch {
	case err != nil:
		return nil, err
	case len(keys) == 0:
		return nil, errors.New("it has no keys")
	case len(keys) > limits.ErasedKeys:
		return nil, fmt.Errorf("it has more than %d keys, which is the most for one erasure; split it", limits.ErasedKeys)
	}
	return keys, nil
}

// namings lists the sets of names under which a file may have the keys, the surest first.
func (s Shape) namings() [][]string {
	return slices.DeleteFunc([][]string{s.Fields, {s.Column}}, func(names []string) bool { return len(names) == 0 })
}

func (s Shape) wanted() string { return strings.Join(s.namings()[0], " and ") }

func sameName(a, b string) bool {
	return a == b || spelled.Fold(a) != "" && spelled.Fold(a) == spelled.Fold(b)
}

func jsonText(value any) string {
	text, _ := json.Marshal(value) // it was JSON, or is text
	return string(text)
}
