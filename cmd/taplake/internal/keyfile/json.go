package keyfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/limits"
)

// isJSON tells JSON, even if it is broken, from a list that begins with a GUID in braces or an address in brackets.
func isJSON(text []byte) bool {
	start := bytes.Fields(text[:min(len(text), 1024)])
	opening := string(bytes.Join(start, nil))
	first, _, _ := bytes.Cut(bytes.TrimSpace(text), []byte("\n"))
	return strings.HasPrefix(opening, `{"`) || strings.HasPrefix(opening, "[") &&
		(json.Valid(first) || len(bytes.TrimSpace(first)) == 1 || strings.ContainsAny(string(first), `",{`))
}

func (s Shape) fromJSON(text []byte) (keys []Key, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	for line, counted := 1, 0; len(keys) <= limits.ErasedKeys; {
		start := len(text) - len(bytes.TrimLeft(text[decoder.InputOffset():], " \t\n"))
		line, counted = line+bytes.Count(text[counted:start], []byte("\n")), start
		var value any
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("the JSON that begins on line %d is broken: %w", line, err)
		}
		if keys, err = s.appendJSON(keys, value, line); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

func (s Shape) appendJSON(keys []Key, value any, line int) (_ []Key, err error) {
	switch v := value.(type) {
	case nil:
		return nil, fmt.Errorf("the JSON that begins on line %d has null in place of a key", line)
	case []any:
		if len(s.Fields) > 1 && len(v) == len(s.Fields) && !slices.ContainsFunc(v, s.isWholeKey) {
			return append(keys, Key{jsonText(v), line}), nil
		}
		for i := 0; i < len(v) && err == nil; i++ {
			keys, err = s.appendJSON(keys, v[i], line)
		}
		return keys, err
	case map[string]any:
		if parts := s.partsOf(v); len(parts) == 1 {
			return s.appendJSON(keys, parts[0], line)
		} else if parts != nil {
			return append(keys, Key{jsonText(parts), line}), nil
		}
		for _, only := range v {
			if _, isList := only.([]any); isList && len(v) == 1 {
				return s.appendJSON(keys, only, line)
			}
		}
		return nil, fmt.Errorf("an object in the JSON that begins on line %d lacks %s", line, s.wanted())
	}
	return append(keys, Key{fmt.Sprint(value), line}), nil
}

// isWholeKey reports whether an element of an array is a key of several fields, and not the value of one of them.
func (s Shape) isWholeKey(element any) bool {
	const hashLength = 64
	switch v := element.(type) {
	case []any, map[string]any:
		return true
	case string:
		return len(v) == hashLength || strings.Count(v, ",") == len(s.Fields)-1
	}
	return false
}

// partsOf gives an object's values of the key's fields, or else its one value of the key's column, or nil.
func (s Shape) partsOf(object map[string]any) []any {
	for _, names := range s.namings() {
		var parts []any
		for _, name := range names {
			if value, found := member(object, name); found {
				parts = append(parts, value)
			}
		}
		if len(parts) == len(names) {
			return parts
		}
	}
	return nil
}

func member(object map[string]any, name string) (any, bool) {
	if value, found := object[name]; found {
		return value, true
	}
	outer, inner, _ := strings.Cut(name, ".")
	if nested, ok := object[outer].(map[string]any); ok {
		return member(nested, inner)
	}
	for other, value := range object {
		if sameName(other, name) {
			return value, true
		}
	}
	return nil, false
}
