package checker

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/taplake/taplake/pipeline/data/checker/internal/tape"
	"github.com/taplake/taplake/pipeline/data/row"
)

// Fields names the fields of the key, in order. There are none if it is a hash of the whole record.
func (r *KeyReader) Fields() (names []string) {
	for _, field := range r.fields {
		names = append(names, strings.Join(field.path, "."))
	}
	return names
}

// Numeric reports whether the key is one number.
func (r *KeyReader) Numeric() bool {
	return len(r.fields) == 1 && slices.Contains([]row.Kind{row.Long, row.Double, row.Decimal}, r.fields[0].kind)
}

// Form says how a key is typed, for whoever has typed something else.
func (r *KeyReader) Form() string {
	switch names := r.Fields(); {
	case len(names) == 0:
		return "a hash of the whole record, as the key column shows it"
	case len(names) > 1:
		return fmt.Sprintf("the values of %s, as in %s", strings.Join(names, " and "), strings.Join(names, "=…,")+"=…")
	case r.fields[0].kind == row.Long:
		return "a value of " + names[0] + ", which is an integer"
	default:
		return fmt.Sprintf("a value of %s, whose type is %s", names[0], r.fields[0].kind)
	}
}

// Spell gives the keys that a person may mean by some text, the likeliest first, or none if it can be no key. A key of
// several fields is their values in order, or name=value for each, or a JSON array or object, or the hash that stands for it.
func (r *KeyReader) Spell(typed string) [][]byte {
	keys := r.SpellExactly(typed)
	for _, form := range []norm.Form{norm.NFC, norm.NFD} { // nobody can see how an accent is written
		if other := form.String(typed); other != typed {
			keys = append(keys, r.SpellExactly(other)...)
		}
	}
	return keys
}

// SpellExactly is Spell without the keys whose accents are written otherwise.
func (r *KeyReader) SpellExactly(typed string) (keys [][]byte) {
	if hash := []byte(strings.ToLower(typed)); r.speller.key.synthetic && isHash(hash) {
		keys = append(keys, hash)
	}
	if len(r.fields) == 1 {
		keys = append(keys, r.spell([]string{typed})...)
	}
	if parts := r.partsOfJSON([]byte(typed)); parts != nil {
		return append(keys, r.spell(parts)...)
	}
	if len(r.fields) < 2 {
		return keys
	}
	for _, separator := range []string{"\t", ",", r.speller.plan.SyntheticKey.Separator, "|", ";", "/", ":"} {
		if parts := strings.Split(typed, separator); separator != "" && len(parts) == len(r.fields) {
			return append(keys, r.spell(r.byName(parts))...)
		}
	}
	return keys
}

// partsOfJSON reads an object that has the key's fields, or for several fields an array of their values. Else it gives nil.
func (r *KeyReader) partsOfJSON(text []byte) (parts []string) {
	var t tape.Tape
	if isObject(text) && t.Parse(text) == nil {
		for _, field := range r.fields {
			v := t.Find(tape.Root, field.path)
			for _, name := range []string{strings.Join(field.path, "."), field.path[len(field.path)-1]} {
				if v == tape.None {
					v = t.Member(tape.Root, name)
				}
			}
			if v == tape.None {
				return nil
			}
			parts = append(parts, partOf(&t, v))
		}
	} else if len(r.fields) > 1 && bytes.HasPrefix(text, []byte("[")) && t.Parse(text) == nil && t.Count(tape.Root) == len(r.fields) {
		for v := range t.Children(tape.Root) {
			parts = append(parts, partOf(&t, v))
		}
	}
	return parts
}

// nullPart stands for a null among the values of a key. No text is this, since it is not UTF-8.
const nullPart = "\xff"

func partOf(t *tape.Tape, v tape.Value) string {
	if t.Kind(v) == tape.Null {
		return nullPart
	}
	return string(t.Text(v))
}

// byName puts values in the order of the fields, if each is given as name=value.
func (r *KeyReader) byName(parts []string) []string {
	names, ordered, given := r.Fields(), make([]string, len(parts)), map[int]bool{}
	for i := range parts {
		parts[i] = strings.TrimSpace(parts[i])
		name, value, _ := strings.Cut(parts[i], "=")
		if at := slices.Index(names, strings.TrimSpace(name)); at >= 0 && name != parts[i] {
			ordered[at], given[at] = strings.TrimSpace(value), true
		}
	}
	if len(given) == len(parts) {
		return ordered
	}
	return parts
}

// mostSpellings bounds the keys that are tried where several fields may each be text or not.
const mostSpellings = 16

// spell gives the keys of the records whose key fields have the given values.
func (r *KeyReader) spell(parts []string) (keys [][]byte) {
	choices := [][]json.RawMessage{nil}
	for i, part := range parts {
		var longer [][]json.RawMessage
		for _, chosen := range choices {
			for _, literal := range literalsOf(part, r.fields[i].kind) {
				longer = append(longer, append(slices.Clip(chosen), literal))
			}
		}
		choices = longer[:min(len(longer), mostSpellings)]
	}
	for _, chosen := range choices {
		standIn := map[string]any{}
		for i, field := range r.fields {
			setMember(standIn, field.path, chosen[i])
		}
		r.speller.undeclared.nextRecord()
		r.speller.verdict.Undeclared = r.speller.verdict.Undeclared[:0]
		if text, err := json.Marshal(standIn); err == nil && r.speller.keyFrom(text, false) {
			keys = append(keys, bytes.Clone(r.speller.verdict.Key))
		}
	}
	return keys
}

func setMember(object map[string]any, path []string, value json.RawMessage) {
	for _, name := range path[:len(path)-1] {
		inner, ok := object[name].(map[string]any)
		if !ok {
			inner = map[string]any{}
			object[name] = inner
		}
		object = inner
	}
	object[path[len(path)-1]] = value
}

// literalsOf is the JSON that a record may have for some text, in a field of a kind.
func literalsOf(text string, kind row.Kind) []json.RawMessage {
	quoted, bare := tape.AppendQuoted(nil, text), strings.TrimSpace(text)
	switch {
	case text == nullPart:
		return []json.RawMessage{[]byte("null")}
	case kind == row.String:
		return []json.RawMessage{quoted}
	case kind == row.Long: // with no exponent, in which a spreadsheet shows a number whose last digits it has lost
		if whole, fraction, _ := strings.Cut(bare, "."); strings.Trim(fraction, "0") == "" && len(fraction) != len("000") {
			if n, err := strconv.ParseInt(whole, 10, 64); err == nil {
				return []json.RawMessage{strconv.AppendInt(nil, n, 10)}
			}
		}
		return nil
	case kind == row.Binary:
		if data, err := hex.DecodeString(strings.ReplaceAll(bare, "-", "")); err == nil {
			return []json.RawMessage{tape.AppendQuoted(nil, base64.StdEncoding.EncodeToString(data)), quoted}
		}
	case kind == row.Boolean:
		bare = strings.ToLower(bare)
	}
	if json.Valid([]byte(bare)) {
		return []json.RawMessage{[]byte(bare), quoted}
	}
	return []json.RawMessage{quoted}
}
