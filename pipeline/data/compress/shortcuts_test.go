//go:build cgo

package compress

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/taplake/taplake/pipeline/data/compress/match"
)

// This is what fails if a newer libzstd renumbers a parameter.
func TestShortcutsWriteFramesOfAnyPage(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	largest := bytes.Repeat(records(r), 50)[:1<<match.WindowBits]
	all := [][]byte{records(r), logs(r), noise(r), bytes.Repeat([]byte{'"'}, 1<<20), make([]byte, 1<<20), largest}
	for size := 127<<10 - 40; size < 127<<10+40; size++ { // around the end of a block
		all = append(all, largest[:size])
	}
	for _, shortcut := range []shortcut{skim, atQuotes, atWords} {
		for i, page := range all {
			frame, ok := shortcut(nil, page)
			if !ok {
				t.Fatalf("page %d was declined", i)
			}
			mustSpell(t, frame, page)
		}
	}
	if _, ok := atQuotes(nil, append(largest, '!')); ok {
		t.Error("a page beyond the window was not declined")
	}
}

func TestAShortcutIsTakenOnlyWhileItPays(t *testing.T) {
	r, series := rand.New(rand.NewPCG(1, 2)), Series{JSON: true}
	for i, step := range []struct {
		pages pages
		count int
		taken bool
	}{{records, 2, true}, {logs, 2, false}, {records, trialEvery + 1, true}} {
		for range step.count {
			series.Zstd(nil, step.pages(r))
		}
		if taken := series.taken != nil; taken != step.taken {
			t.Errorf("after step %d, taken is %v", i, taken)
		}
	}
}
