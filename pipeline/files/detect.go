package files

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"path"
	"strings"
)

const (
	whitespace = " \t\r\n"
	fence      = "```"
)

// Stem is a file's name without its folder and extensions: "out/people.csv.gz" is "people".
func Stem(name string) string {
	stem, _ := splitExtension(name)
	return stem
}

func splitExtension(name string) (stem, extension string) {
	base := path.Base(strings.ReplaceAll(name, `\`, "/"))
	if strings.EqualFold(path.Ext(base), ".gz") {
		base = strings.TrimSuffix(base, path.Ext(base))
	}
	return strings.TrimSuffix(base, path.Ext(base)), strings.ToLower(path.Ext(base))
}

// detectForm goes by the content, since names often lie. The extension only breaks ties.
func detectForm(name string, head []byte, whole bool, o Options) Form {
	_, extension := splitExtension(name)
	lined := extension == ".jsonl" || extension == ".ndjson"
	tabular := extension == ".csv" || extension == ".tsv"
	head = skipPreamble(head)
	switch {
	case o.Records != "" && (!tabular || startsObject(head)):
		return JSON
	case o.Delimiter != "" || o.HeaderRow > 0:
		return CSV
	case startsSinger(head):
		return Singer
	case startsDocument(head, whole, lined):
		return JSON
	case tabular:
		if startsObject(head) {
			return Lines
		}
		return CSV
	case lined || extension == ".json" || len(head) == 0 || hasObjectLine(head):
		return Lines
	}
	return CSV
}

// skipPreamble passes blank lines, comments and a Markdown code fence.
func skipPreamble(head []byte) []byte {
	for {
		head = bytes.TrimLeft(head, whitespace)
		if !isFence(head) && !bytes.HasPrefix(head, []byte("//")) {
			return head
		}
		_, head = cutLine(head)
	}
}

func isFence(line []byte) bool { return bytes.HasPrefix(line, []byte(fence)) }

func cutLine(text []byte) (line, rest []byte) {
	if i := bytes.IndexAny(text, "\r\n"); i >= 0 {
		return text[:i], text[i+1:]
	}
	return text, nil
}

func startsObject(text []byte) bool {
	rest, ok := bytes.CutPrefix(bytes.TrimLeft(text, whitespace), []byte("{"))
	rest = bytes.TrimLeft(rest, whitespace)
	return ok && (len(rest) == 0 || rest[0] == '"' || rest[0] == '}')
}

// hasObjectLine looks past the first line, which may be the one broken record.
func hasObjectLine(head []byte) bool {
	for range 20 {
		var line []byte
		if line, head = cutLine(head); startsObject(line) {
			return true
		}
	}
	return false
}

// startsDocument tells JSON that spans lines or holds an array from JSON Lines, whose first line
// may be an array or half an object by mistake.
func startsDocument(head []byte, whole, lined bool) bool {
	if len(head) == 0 || head[0] != '[' && head[0] != '{' {
		return false
	}
	line, _ := cutLine(head)
	if len(bytes.TrimSpace(line)) == 1 {
		return true
	}
	decoder := json.NewDecoder(bytes.NewReader(head))
	err := decoder.Decode(new(json.RawMessage))
	end := int(decoder.InputOffset())
	if head[0] == '{' {
		unfinished := !whole && errors.Is(err, io.ErrUnexpectedEOF) && len(line) < len(head)
		return unfinished || err == nil && end > len(line)
	}
	inside := bytes.TrimLeft(head[1:], whitespace)
	ofRecords := bytes.HasPrefix(inside, []byte("{")) || bytes.HasPrefix(inside, []byte("]"))
	if err != nil {
		return ofRecords
	}
	if followed := len(skipPreamble(head[end:])) > 0; followed {
		return ofRecords && !lined
	}
	return ofRecords || !lined
}
