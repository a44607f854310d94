package source

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/stages/sync/internal/transport"
)

// Forget takes a tap's own erased keys out of its bookmarks, and reports whether there were any. It only ever has the
// next sync read more, so no record is lost.
func (m *Mark) Forget(plan *tableplan.Tap, erased func(key string) bool) (changed bool) {
	f := forgetter{erased: erased, keepsState: plan.DataKind == tableplan.Event && !plan.DeduplicateAcrossLoads}
	if key := keyPaths(plan); len(key) == 1 {
		f.field, f.isCursor = key[0], key[0] == m.Field
	}
	f.bookmark(&m.Bookmark)
	for id, p := range m.Parents {
		f.bookmark(&p.Bookmark)
		m.Parents[id] = p
	}
	return f.changed
}

type forgetter struct {
	erased func(key string) bool
	// field is the one that is the key, if any is, and isCursor says that it is the cursorField too.
	field    string
	isCursor bool
	// keepsState says that a reading from the start would store events twice.
	keepsState bool
	changed    bool
}

func (f *forgetter) bookmark(b *Bookmark) {
	if f.isCursor {
		b.Watermark, b.Forgotten = f.before(b.Watermark), f.before(b.Forgotten)
		sent := sightings{list: slices.DeleteFunc(sightingsOf(b.Sent), func(event sighting) bool { return f.isErased(event.place) })}
		b.Sent = sent.encode()
	}
	if b.State == nil || cmp.Or(b.StateOf, "custom") != "custom" || f.keepsState {
		return
	}
	var state any
	decoder := json.NewDecoder(bytes.NewReader(b.State))
	if decoder.UseNumber(); decoder.Decode(&state) == nil && f.holdsKey(state, false) {
		b.State, b.StateOf, f.changed = nil, "", true // only the Singer tap knows what a part of it means
	}
}

func (f *forgetter) isErased(count int64) bool {
	erased := f.erased(strconv.FormatInt(count, 10))
	f.changed = f.changed || erased
	return erased
}

// before is the greatest count up to a position that is no erased key.
func (f *forgetter) before(p transport.Position) transport.Position {
	for p.Count != nil && f.isErased(*p.Count) {
		p = p.At(*p.Count - 1)
	}
	return p
}

// holdsKey reports whether a value of a Singer state has an erased key in it. A state has many numbers that are no keys,
// so a number counts only where it is named as one.
func (f *forgetter) holdsKey(value any, named bool) bool {
	switch v := value.(type) {
	case json.Number:
		return named && f.erased(v.String())
	case string:
		_, notNumber := strconv.ParseInt(v, 10, 64)
		return (named || notNumber != nil) && f.erased(v)
	case []any:
		return slices.ContainsFunc(v, func(element any) bool { return f.holdsKey(element, named) })
	case map[string]any:
		for name, member := range v {
			field := name
			if name == "replication_key_value" {
				field, _ = v["replication_key"].(string)
			}
			if f.holdsKey(name, false) || f.holdsKey(member, f.field != "" && strings.HasSuffix(strings.ToLower(field), strings.ToLower(f.field))) {
				return true
			}
		}
	}
	return false
}
