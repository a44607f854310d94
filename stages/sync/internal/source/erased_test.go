package source

import (
	"slices"
	"testing"

	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/stages/sync/internal/transport"
)

func keyedByID(kind tableplan.DataKind) *tableplan.Tap {
	return &tableplan.Tap{DataKind: kind, Tables: []tableplan.Table{{MergeKey: []string{"id"}, Columns: []tableplan.Column{{Name: "id", Path: []string{"id"}}}}}}
}

func isErasedKey(key string) bool { return slices.Contains([]string{"41", "42", "quokka"}, key) }

func TestACursorThatIsTheKeyMovesBackPastErasedOnes(t *testing.T) {
	for field, want := range map[string][]int64{"id": {40, 40, 1}, "version": {42, 41, 2}} {
		sent := sightings{list: []sighting{{1, 42}, {2, 40}}}
		b := Bookmark{Watermark: transport.Position{Count: new(int64(42))}, Forgotten: transport.Position{Count: new(int64(41))}, Sent: sent.encode()}
		m := Mark{Field: field, Bookmark: b, Parents: map[string]ParentMark{"p": {Bookmark: b}}}
		changed := m.Forget(keyedByID(tableplan.Event), isErasedKey)
		for _, b := range []Bookmark{m.Bookmark, m.Parents["p"].Bookmark} {
			got := []int64{*b.Watermark.Count, *b.Forgotten.Count, int64(len(sightingsOf(b.Sent)))}
			if !slices.Equal(got, want) || changed != (field == "id") {
				t.Errorf("by %s: got %v, want %v; changed is %t", field, got, want, changed)
			}
		}
	}
}

func TestASingerStateThatHoldsAnErasedKeyIsDropped(t *testing.T) {
	for state, dropped := range map[string]bool{
		`{"bookmarks": {"t": {"replication_key": "id", "replication_key_value": 42}}}`:      true,
		`{"bookmarks": {"t": {"last_pk_fetched": {"ID": "41"}}}}`:                           true,
		`{"bookmarks": {"t": {"partitions": [{"after": "quokka"}]}}}`:                       true,
		`{"seen": {"quokka": true}}`:                                                        true,
		`{"bookmarks": {"t": {"replication_key": "version", "replication_key_value": 42}}}`: false,
		`{"bookmarks": {"t": {"version": 42, "page": "41", "last_id": 43}}}`:                false,
	} {
		m := Mark{Bookmark: Bookmark{State: []byte(state)}}
		if m.Forget(keyedByID(tableplan.Event), isErasedKey) {
			t.Errorf("%s: an event tap would store its events twice", state)
		}
		if changed := m.Forget(keyedByID(tableplan.Snapshot), isErasedKey); changed != dropped || (m.State == nil) != dropped {
			t.Errorf("%s: changed is %t, and the state %s", state, changed, m.State)
		}
	}
}
