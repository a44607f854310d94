package erasetest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
)

// Stack is a taplake that runs with a short grace period.
type Stack struct {
	Grace time.Duration
	// Run runs a command that must succeed, and gives what it printed.
	Run func(args ...string) string
	// Each visits all that taplake keeps.
	Each func(Visit)
	// Holders has a pattern for each kind of place, beyond the warehouse and the caches, in which the search must find the key at first.
	Holders []string
}

// The key sorts after all others, so that it is a bound in footers and manifests. Its records have the word, and one that
// comes after the erasure has lateWord. No other record repeats a part of these, which compression might hide.
const (
	key      = "zq7quokka9x"
	word     = "zv3wombat8k"
	lateWord = "zj5numbat2w"
)

const plugin = `{"slug": "crm", "taps": [{"name": "users", "identityDirectory": true, "history": true, "shards": 2, "partitions": 2, "schema": {
	"type": "object", "required": ["id", "v"], "properties": {
		"id": {"type": "string", "x-transformDedupKey": true, "x-transformAccountId": true, "x-accessPrincipal": "user"},
		"v": {"type": "integer", "x-transformOrdering": true}, "day": {"type": "string", "format": "date", "x-transformPartitionDate": true},
		"email": {"type": "string", "x-transformPersonEmail": true, "x-accessPrincipalRef": true, "x-semantic-role": "business_key"},
		"plan": {"type": "string"}, "bio": {"type": "string", "x-transformEmbed": true},
		"notes": {"type": "array", "items": {"type": "object", "properties": {"text": {"type": "string"}}}}}}}]}`

// holders is the places that every stack has.
var holders = []string{
	`/crm/users-\w+/data/`, `/crm/users-\w+/metadata/.*avro`, `/users__notes-`, `/users__history-`, `/raw/.*/data/`, `/quarantine/.*/data/`,
	`/identity/accounts-`, `/access/principals-`, `/state/.*\.search$`, `/state/publish/search/`,
}

// user is a record. Most share their plan, which so has a dictionary.
func user(id string, version int, text string) string {
	return fmt.Sprintf(`{"id": %q, "v": %d, "day": "2026-01-01", "email": "%[1]s@example.com", "plan": %[3]q, "bio": "likes %[3]s", "notes": [{"text": %[3]q}]}`,
		id, version, text)
}

// refused is a record of the key that goes to quarantine, since it has no day.
func refused(text string) string { return fmt.Sprintf(`{"id": %q, "v": 1, "bio": %q}`, key, text) }

// Erase fills a tap, erases one key, and fails the test if any byte of that outlasts the erasure.
func Erase(t *testing.T, s Stack) {
	dir := t.TempDir()
	file := func(name string, lines ...string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	send := func(records ...string) { s.Run("send", "crm.users", file("users.jsonl", records...)) }
	s.Run("apply", file("crm.json", plugin))
	first := []string{user(key, 1, word), refused(word)}
	for i := range 200 {
		first = append(first, user(fmt.Sprint("u", i), 1, "otters"))
	}
	send(first...)
	s.Run("quarantine", "replay", "crm.users") // a rebuild, after which raw has files of shards that are gone
	send(user(key, 2, word), user("u0", 2, "otters"))
	s.Run("status", "--wait")
	if hits := s.Run("search", word); !strings.Contains(hits, key) { // which also fills the API's cache
		t.Fatalf("search gave %q", hits)
	}

	digest := sha256.Sum256([]byte(key)) // key logs have its first half
	found := s.find(t, key, word, string(digest[:16]))
	missed := slices.DeleteFunc(slices.Concat(holders, s.Holders), func(pattern string) bool {
		return slices.ContainsFunc(found, regexp.MustCompile(pattern).MatchString)
	})
	if len(missed) > 0 {
		t.Errorf("before the erasure, the search finds the key in %d places, but in none like %q", len(found), missed)
	}

	s.Run("erase", "crm.users", key, "--yes")
	send(user(key, 3, lateWord), refused(lateWord))
	s.awaitGone(t)
	if found := s.find(t, word, string(digest[:16])); len(found) > 0 {
		t.Fatalf("the erasure is said to be complete, but it is still in\n%s", strings.Join(found, "\n"))
	}
	await(t, func() string { return strings.Join(s.find(t, key, lateWord), "\n") })

	send(user("u200", 1, "otters"))
	s.Run("status", "--wait")
	if hits := strings.Count(s.Run("search", "otters", "--limit", "500", "--json"), "\n"); hits != 201 {
		t.Errorf("search finds %d of the 201 other users", hits)
	}
	s.Run("verify")
}

// find lists the places that have any of some texts.
func (s Stack) find(t *testing.T, texts ...string) (places []string) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(64<<20))
	if err != nil {
		t.Fatal(err)
	}
	defer decoder.Close()
	search := searcher{zstd: decoder}
	for _, text := range texts {
		search.needles = append(search.needles, []byte(text))
	}
	s.Each(func(place string, data []byte) {
		if search.finds([]byte(place), 0) || search.finds(data, 3) {
			places = append(places, place)
		}
	})
	return places
}

func (s Stack) awaitGone(t *testing.T) {
	var status struct {
		RemovedAt, GoneAt    time.Time
		Waiting, BeyondReach []string
	}
	await(t, func() string {
		text := s.Run("erase", "status", "--json")
		if err := json.Unmarshal([]byte(text), &status); err != nil {
			t.Fatal(err)
		}
		if status.GoneAt.IsZero() {
			return text
		}
		return ""
	})
	took := status.GoneAt.Sub(status.RemovedAt)
	if t.Logf("the last byte went after %s, with a grace period of %s", took, s.Grace); took < s.Grace {
		t.Error("that is too soon for a query which began before the erasure")
	}
	if len(status.Waiting) > 0 || !strings.Contains(strings.Join(status.BeyondReach, " "), "backups") {
		t.Errorf("the status is %+v", status)
	}
}

// await ends the test unless nothing comes to be left.
func await(t *testing.T, left func() string) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(250 * time.Millisecond) {
		text := left()
		if text == "" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("this is still left:\n%s", text)
		}
	}
}
