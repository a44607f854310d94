//go:build cgo && unix

package match

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
)

// replay is what a decoder makes of the finder's result. It also holds that to zstd's limits.
func replay(t *testing.T, f *Finder) (text []byte) {
	t.Helper()
	literals, blockStart := f.Literals, 0
	for _, s := range f.Sequences {
		text, literals = append(text, literals[:s.Literals]...), literals[s.Literals:]
		if s.Match == 0 {
			if size := len(text) - blockStart; size == 0 || size > blockBytes || s.Offset != 0 {
				t.Fatalf("a block of %d bytes ends with %+v", size, s)
			}
			blockStart = len(text)
			continue
		}
		if s.Match < leastMatch || s.Offset == 0 || int(s.Offset) > len(text) {
			t.Fatalf("%+v at byte %d", s, len(text))
		}
		for range s.Match {
			text = append(text, text[len(text)-int(s.Offset)])
		}
	}
	if len(literals) > 0 || blockStart != len(text) {
		t.Fatalf("%d literals are left, and the last block ends at %d of %d", len(literals), blockStart, len(text))
	}
	return text
}

func FuzzFind(f *testing.F) {
	for _, seed := range []string{``, `"`, `x`, `{"id":"a long value","name":"another"}`, `"""""""x"`, "\x00\"\x00\x00\x00\x00\x00\x00\x00"} {
		for _, times := range []uint16{1, 40, 50_000} {
			f.Add([]byte(seed), times, []byte(`"end"`))
		}
	}
	var finder Finder
	f.Fuzz(func(t *testing.T, part []byte, times uint16, end []byte) {
		text := append(bytes.Repeat(part, min(int(times), 3*blockBytes/max(len(part), 1))), end...)
		mustSpell(t, &finder, text)
	})
}

func mustSpell(t *testing.T, f *Finder, text []byte) {
	t.Helper()
	for _, anchors := range []Anchors{Quotes, Words} {
		if f.Find(text, anchors); !bytes.Equal(replay(t, f), text) {
			t.Fatalf("with anchors %d, the sequences spell another text than the %d bytes", anchors, len(text))
		}
		found := slices.Clone(f.Sequences)
		if f.find(text, anchors, false); !slices.Equal(f.Sequences, found) || !bytes.Equal(replay(t, f), text) {
			t.Fatalf("with anchors %d, the search for any processor splits %d bytes in another way", anchors, len(text))
		}
	}
}

// Nothing but its own reasoning keeps the C code within the text, so here a step outside is a fault.
func TestNoByteOutsideTheTextIsRead(t *testing.T) {
	page := syscall.Getpagesize()
	inside := (2*blockBytes/page + 2) * page
	memory, err := syscall.Mmap(-1, 0, inside+2*page, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Munmap(memory) })
	text := memory[page : page+inside]
	if err := syscall.Mprotect(text, syscall.PROT_READ|syscall.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	var f Finder
	r := rand.New(rand.NewPCG(1, 2))
	for _, parts := range [][]string{{`"`}, {` "ab`}, {` "abcdefg`, ` "abcdefh`, `"`, `x`}} {
		for at := 0; at < len(text); {
			at += copy(text[at:], parts[r.IntN(len(parts))])
		}
		for size := range 600 {
			mustSpell(t, &f, text[:size])
			mustSpell(t, &f, text[len(text)-size:])
		}
		for size := blockBytes - 70; size < blockBytes+200; size += 7 {
			mustSpell(t, &f, text[len(text)-size:])
		}
		mustSpell(t, &f, text)
	}
}

func TestWordsAreFoundAgain(t *testing.T) {
	const words = 1000
	var text []byte
	r := rand.New(rand.NewPCG(1, 2))
	for range 50 * words {
		text = fmt.Appendf(text, " %08x", r.Uint32N(words)*0x9e3779b9)
	}
	var f Finder
	if f.Find(text, Words); !bytes.Equal(replay(t, &f), text) || len(f.Literals) > len(text)/10 {
		t.Errorf("the sequences spell another text, or leave %d of its %d bytes literal", len(f.Literals), len(text))
	}
}

func TestRepeatsAreFoundFarBack(t *testing.T) {
	const users = 5000
	var text []byte
	for i := range uint64(4 * users) {
		text = fmt.Appendf(text, `{"user":{"id":"%016x","mail":"%016x"},"about":"%200s"}`, i%users*0x9e3779b97f4a7c15, i%users*0xc2b2ae3d27d4eb4f, "")
	}
	var f Finder
	if f.Find(text, Quotes); !bytes.Equal(replay(t, &f), text) {
		t.Fatal("the sequences spell another text")
	}
	if once := users * 32; len(f.Literals) > once*3/2 {
		t.Errorf("%d literal bytes, where the users have %d", len(f.Literals), once)
	}
}
