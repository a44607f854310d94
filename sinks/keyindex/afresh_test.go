package keyindex

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

func TestAnIndexThatIsWrittenAfreshHasNoByteOfWhatWent(t *testing.T) {
	dir, files := t.TempDir(), memoryFiles{}
	pool := NewPool(dir, 1) // so that it spills
	defer pool.Close()
	x, _ := pool.Open("tap.g1.s0", "")
	gone, want, log := DigestOf([]byte("gone")), map[Digest][]byte{}, Log{}
	var err error
	for i := range 3 {
		key := DigestOf([]byte(strconv.Itoa(i)))
		want[key] = []byte{1}
		x.Put(key, want[key])
		x.Put(gone, []byte("quokka"+strconv.Itoa(i)))
		log, err = x.Save(t.Context(), files, log, all)
		must(t, err)
		must(t, x.Shrink())
	}
	log, err = x.Afresh(t.Context(), files, func(key Digest, _ []byte) bool { return key != gone })
	must(t, err)
	holds(t, x, want)
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if data, _ := os.ReadFile(path); !entry.IsDir() && bytes.Contains(data, []byte("quokka")) {
			t.Errorf("%s still has the entry", path)
		}
		return nil
	}))
	if left := pool.Leftovers(); len(left) > 0 {
		t.Errorf("an open index is taken for left over: %v", left)
	}

	must(t, x.Park("stamp"))
	left := pool.Leftovers()
	if len(left) != 1 {
		t.Fatalf("the leftovers are %v, want the parked index", left)
	}
	must(t, left[0].Remove())
	x, parked := pool.Open("tap.g1.s0", "stamp")
	defer x.Close()
	if parked {
		t.Error("the parked index was not removed")
	}
	must(t, x.Restore(t.Context(), files, log))
	holds(t, x, want)
}
