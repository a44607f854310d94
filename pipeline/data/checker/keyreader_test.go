package checker

import (
	"slices"
	"strings"
	"testing"

	"github.com/taplake/taplake/pipeline/data/decode"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

func keyReaderOf(t testing.TB, declarations string) *KeyReader {
	t.Helper()
	r, err := NewKeyReader(planOf(t, declarations))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func spaced(keys [][]byte) string {
	var texts []string
	for _, key := range keys {
		texts = append(texts, string(key))
	}
	return strings.Join(slices.Compact(texts), " ")
}

const (
	textKey     = `schema: {properties: {id: {type: string, pattern: "^x"}, n: $i}}`
	integerKey  = `schema: {properties: {id: $i}}`
	twoFieldKey = `responseExtraction: {primaryKey: k, syntheticPrimaryKey: {fields: [team, user.id]}},
		schema: {properties: {team: $i, user: {type: object, properties: {id: $s}}}}`
)

func TestWhoseAMessageIs(t *testing.T) {
	for declarations, messages := range map[string]map[string]string{
		textKey: {
			`{"id": "a", "friend": "b"}`: "a",
			`key=b {"id": "a"}`:          "a",
			`key=a`:                      "a",
			`{"id": 5}`:                  "5",
			`{"ID": "a"}`:                "a",
			`{"id": "a", "n": `:          "a",
			`{"n": oops, "s": "lost quote, "id": "a\u00e9"}`: "aé",
			`{'id': 'a'}`:                                      "a",
			`{id: a, n: 1}`:                                    "a",
			`[{"id": "a"}, {"id": "b"}]`:                       "a b",
			`{"id": "a"}{"id": "b"}`:                           "a b",
			`"{\"id\": \"a\"}"`:                                "a",
			`{"data": {"id": "a"}}`:                            "a",
			`key=a {"n": 1}`:                                   "a",
			`id=a {"n": 1}`:                                    "a",
			`ana@example.com,Ana,12345678`:                     "ana@example.com",
			`{"n": 1, "id": "cut sho`:                          "",
			`{"owner": {"id": "a"}}`:                           "",
			`{"manager": "ana@example.com"}`:                   "",
			`{"note": "see id: a", "url": "https://x/?id=a"}`:  "",
			`{"n": oops, "id": "b", "to": "ana@example.com"}`:  "b",
			`key=a {"n": oops, "id": "b", "owner": {"id": 1}}`: "b",
		},
		integerKey: {`{"id": "007"}`: "7", `{"x": ?, "id": 7}`: "7", `{"x": ?, "id": 7`: "", `key=7`: "7", `total 12345678901`: ""},
		`source: {topic: x, envelope: debezium}, ` + integerKey: {
			`{"op": "u", "before": {"id": 7}, "after": {"id": 7}, "source": {"lsn": 1}}`:         "7",
			`key={"id":7} {"op": "d", "before": {"id": 7}, "after": null, "source": {"lsn": 2}}`: "7",
			`key={"id":7}`: "7",
			`{"payload": {"source": {"id": 8}, "op": ?, "after": {"id": 7}}}`: "7",
			`{"op": "t", "source": {"lsn": 3}}`:                               "",
		},
		`source: {topic: x}, schema: {properties: {id: {type: string, x-fromMessage: header.user}}}`: {`user=a {"id": "b"}`: "a", `user=a nonsense`: "a"},
	} {
		r := keyReaderOf(t, declarations)
		for line, want := range messages {
			if got := spaced(r.Keys(Sent{Message: messageOf(line), Attached: true})); got != want {
				t.Errorf("%s is of %q, want %q", line, got, want)
			}
		}
	}
	r := keyReaderOf(t, textKey)
	for line, attached := range map[string]bool{`key=a op=load_end load=1 {}`: false, `key=a`: true, `key=a {"n": 1}`: true} {
		if got := r.Keys(Sent{Message: messageOf(line), Attached: attached, OtherKey: attached}); len(got) > 0 {
			t.Errorf("%s is of %q, and should be nobody's", line, got)
		}
	}
}

func TestWhoseAnAvroMessageIs(t *testing.T) {
	r := keyReaderOf(t, `source: {topic: x, format: avro}, schema: {properties: {id: $s, n: $i}}`)
	const key = "ana.maria.de.la.cruz@example.com" // long enough for its length to be a letter
	m := &record.Message{Value: []byte("\x00\x00\x00\x00\x01" + avroText(key) + avroLong(40))}
	w := decode.Writers{Format: tableplan.Avro}
	if got := r.Keys(Sent{Message: m, Writers: w, Attached: true}); !slices.Contains(strings.Fields(spaced(got)), key) {
		t.Errorf("with no schema it is of %q", got)
	}
	w.Value = decode.Definition{Format: tableplan.Avro, Text: `{"type": "record", "name": "R", "fields": [
		{"name": "id", "type": "string"}, {"name": "n", "type": "long"}]}`}.Compile()
	if got := spaced(r.Keys(Sent{Message: m, Writers: w, Attached: true})); got != key {
		t.Errorf("with its schema it is of %q", got)
	}
}

func TestKeysAsPeopleTypeThem(t *testing.T) {
	hash := string(check(checkerOf(t, planOf(t, twoFieldKey), Options{}), `{"team": 7, "user": {"id": "u1"}}`).Key)
	for declarations, typed := range map[string]map[string]string{
		textKey:                             {"a": "a", "007": "007", " a": " a", "e\u0301": "e\u0301 \u00e9", "": "", `{"id": "a"}`: `{"id": "a"} a`},
		integerKey:                          {"7": "7", "007": "7", "+7": "7", " 7.0": "7", "-7": "-7", `{"id": 7}`: "7", "7.5": "", "7.000": "", "1.2E+11": "", "a": ""},
		`schema: {properties: {id: $time}}`: {"2026-01-01T01:00:00+01:00": "2026-01-01T00:00:00Z", "noon": ""},
		twoFieldKey: {
			"7,u1": hash, "7, u1": hash, "7|u1": hash, "user.id=u1,team=7": hash, `[7, "u1"]`: hash, `["7", "u1"]`: hash,
			`{"team": 7, "user": {"id": "u1"}}`: hash, strings.ToUpper(hash): hash, "7": "", "u1,7": "", "7,u1,x": "",
		},
	} {
		r := keyReaderOf(t, declarations)
		for text, want := range typed {
			if got := spaced(r.Spell(text)); got != want {
				t.Errorf("%q is %q, want %q", text, got, want)
			}
		}
	}
	broken := &record.Message{Value: []byte(`{"x": ?, "user": {"id": "u1"}, "team": 7}`)}
	if got := spaced(keyReaderOf(t, twoFieldKey).Keys(Sent{Message: broken})); got != hash {
		t.Errorf("a broken record is of %q", got)
	}
}

func FuzzKeyReader(f *testing.F) {
	readers := []*KeyReader{keyReaderOf(f, textKey), keyReaderOf(f, twoFieldKey), keyReaderOf(f, `source: {topic: x, envelope: debezium}, `+integerKey)}
	for _, seed := range []string{`{"id": "a"`, `[{id: 'a'}]`, `{"team": 7, "user": {"id": "u1"}}`, "\x00\x10abcdefgh", `"{\"id\": \"a\\"`} {
		f.Add([]byte("a"), []byte(seed))
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		for _, r := range readers {
			for _, found := range slices.Concat(r.Spell(string(value)), r.Keys(Sent{Message: &record.Message{Key: key, Value: value}})) {
				if len(found) == 0 {
					t.Errorf("%q has an empty key", value)
				}
			}
		}
	})
}
