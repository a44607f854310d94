package infer

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
)

// singerSchema is a stream's SCHEMA messages, merged. The last one's key and bookmark count.
type singerSchema struct {
	schema         object
	key, bookmarks []string
}

func (s *stream) addSchema(line []byte) error {
	message := parseObject(line)
	if !bytes.HasPrefix(bytes.TrimSpace(message.get("schema")), []byte("{")) {
		return errors.New("the SCHEMA message has no schema object")
	}
	schema := parseObject(message.get("schema"))
	key := message.texts("key_properties")
	if key == nil {
		key = schema.texts("key_properties") // where some taps put it
	}
	if schema = schema.without("key_properties"); s.singer != nil {
		schema = mergeSchemas(s.singer.schema, schema)
	}
	s.singer = &singerSchema{schema: schema, key: key, bookmarks: message.texts("bookmark_properties")}
	return nil
}

// mergeSchemas gives a schema that takes what either takes, and has the fields of both.
func mergeSchemas(old, next object) object {
	var merged object
	for _, m := range next {
		switch before := old.get(m.name); {
		case sameJSON(before, m.value) || slices.Contains([]string{"title", "description", "$schema"}, m.name):
			merged = append(merged, m)
		case m.name == "type" && before != nil:
			merged = append(merged, member{m.name, list(union(old.texts("type"), next.texts("type"))...)})
		case m.name == "items" && before != nil:
			merged = append(merged, member{m.name, mergeValues(before, m.value)})
		case m.name == "required":
			both := slices.DeleteFunc(next.texts(m.name), func(name string) bool { return !slices.Contains(old.texts(m.name), name) })
			merged = append(merged, member{m.name, list(both...)})
		}
	}
	for _, name := range []string{"properties", "definitions", "$defs"} {
		if members := mergeMembers(parseObject(old.get(name)), parseObject(next.get(name))); members != nil {
			merged = merged.with(name, members.json())
		}
	}
	return merged
}

func mergeMembers(old, next object) object {
	for _, m := range next {
		if before := old.get(m.name); before != nil {
			m.value = mergeValues(before, m.value)
		}
		old = old.with(m.name, m.value)
	}
	return old
}

func mergeValues(old, next json.RawMessage) json.RawMessage {
	if sameJSON(old, next) {
		return next
	}
	return mergeSchemas(parseObject(old), parseObject(next)).json()
}

func sameJSON(a, b json.RawMessage) bool {
	var x, y bytes.Buffer
	return json.Compact(&x, a) == nil && json.Compact(&y, b) == nil && bytes.Equal(x.Bytes(), y.Bytes())
}

func union(a, b []string) []string {
	for _, name := range b {
		if !slices.Contains(a, name) {
			a = append(a, name)
		}
	}
	return a
}
