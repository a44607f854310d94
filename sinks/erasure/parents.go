package erasure

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/sinks/keyindex"
)

// Sync names the parent of a child tap's records by a path of keys. Those records are not the erased key's, so they stay,
// and sync must go on telling their parent from the others. It then does so by a hash, as it does for a long key.

// Veil gives a parent's path with a hash in place of each key that hides picks. That is told how deep the key is, from 0.
func Veil(path string, hides func(depth int, key string) bool) string {
	steps := strings.Split(path, "/")
	for depth, step := range steps {
		escaped, _, _ := strings.Cut(step, "#") // a hash follows where two parents have one key
		if key, err := url.PathUnescape(escaped); err == nil && key != "" && hides(depth, key) {
			steps[depth] = fmt.Sprintf("#%016x%s", xxh3.HashString(key), step[len(escaped):])
		}
	}
	return strings.Join(steps, "/")
}

// VeilAll gives a parent's path with a hash for each of its keys.
func VeilAll(path string) string { return Veil(path, func(int, string) bool { return true }) }

// HasTyped reports whether the list has a key, given as a person would type it.
func (l *List) HasTyped(text string) bool {
	for i := 0; !l.Empty() && i < len(l.eras); i++ {
		for _, key := range l.eras[i].reader.Spell(text) {
			if l.eras[i].erasures[keyindex.DigestOf(key)] != 0 {
				return true
			}
		}
	}
	return false
}
