package rebuild_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/taplake/taplake/stages/rebuild/internal/ledger"
	"github.com/taplake/taplake/test/rig"
)

func TestLedgersGiveBackThePartsThatDifferAndLeaveNoFile(t *testing.T) {
	const keys = 20_000
	dir := filepath.Join(t.TempDir(), "not made yet")
	pair := ledger.NewPair(dir)
	defer pair.Close()
	differing := map[ledger.Part]bool{}
	partOf := func(i int) ledger.Part { return ledger.PartOf(fmt.Append(nil, i)) }
	entry := func(i int, word string) string { return fmt.Sprint(i, strings.Repeat(word, 200)) }
	var sides [2]map[string]ledger.Part
	for side := range sides {
		sides[side] = map[string]ledger.Part{}
	}
	for i := range keys {
		sides[0][entry(i, "was")] = partOf(i)
		switch i % 100 {
		case 0:
			differing[partOf(i)] = true
		case 1:
			differing[partOf(i)], sides[1][entry(i, "new")] = true, partOf(i)
		default:
			sides[1][entry(i, "was")] = partOf(i)
		}
	}
	var want, got [2][]string
	for side, l := range []*ledger.Ledger{pair.Before, pair.After} {
		for text, part := range sides[side] {
			if rig.Must(t, l.Add(part, []byte(text))); differing[part] {
				want[side] = append(want[side], fmt.Sprint(part, " ", text))
			}
		}
	}
	rig.Must(t, pair.Differences(t.Context(), func(before, after ledger.Entries) error {
		for side, entries := range []ledger.Entries{before, after} {
			rig.Must(t, entries(func(part ledger.Part, entry []byte) error {
				got[side] = append(got[side], fmt.Sprint(part, " ", string(entry)))
				return nil
			}))
		}
		return nil
	}))
	for side := range sides {
		if slices.Sort(got[side]); !slices.Equal(got[side], slices.Sorted(slices.Values(want[side]))) {
			t.Errorf("side %d gave %d entries, which are not the %d of the parts that differ", side, len(got[side]), len(want[side]))
		}
	}
	files, err := os.ReadDir(dir) // it was made, so the ledgers have spilled
	rig.Must(t, err)
	rig.Same(t, "the files", len(files), 0)
}
