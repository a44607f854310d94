package keyindex

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"strconv"
	"testing"
)

type memoryFiles map[string][]byte

func (m memoryFiles) PutState(_ context.Context, _ string, parts ...[]byte) (string, error) {
	location := strconv.Itoa(len(m))
	m[location] = bytes.Join(parts, nil)
	return location, nil
}

func (m memoryFiles) GetState(_ context.Context, location string) ([]byte, error) {
	if data, ok := m[location]; ok {
		return data, nil
	}
	return nil, fs.ErrNotExist
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func all([]byte) bool { return true }

func holds(t *testing.T, x *Index, want map[Digest][]byte) {
	t.Helper()
	visited := 0
	must(t, x.Each(func(key Digest, value []byte) error {
		if visited++; !bytes.Equal(value, want[key]) {
			return fmt.Errorf("Each gave %x for %x", value, key)
		}
		return nil
	}))
	for key, value := range want {
		if got, err := x.Get(key); err != nil || !bytes.Equal(got, value) {
			t.Fatalf("Get gave %x for %x, %v", got, key, err)
		}
	}
	if got, err := x.Get(DigestOf([]byte("never put"))); visited != len(want) || got != nil || err != nil {
		t.Fatalf("%d keys, want %d; an unknown one gave %x, %v", visited, len(want), got, err)
	}
}

func TestAnIndexIsAMapWhereverItsEntriesAre(t *testing.T) {
	puts := 2500
	if testing.Short() { // under the race detector, Pebble checks its invariants at every step
		puts = 250
	}
	for _, limit := range []int64{256 << 10, 1 << 30} {
		pool, files, want := NewPool(t.TempDir(), limit), memoryFiles{}, map[Digest][]byte{}
		defer pool.Close()
		rng := rand.New(rand.NewPCG(uint64(limit), 0))
		x, _ := pool.Open("s", "")
		var log Log
		for round := range 60 {
			for i := range puts {
				key, value := DigestOf(fmt.Append(nil, rng.IntN(12000))), bytes.Repeat([]byte{byte(rng.Int())}, 30+rng.IntN(3))
				if i == round {
					value = bytes.Repeat(value, 300*round+1) // some are larger than a chunk
				}
				if got, err := x.Get(key); err != nil || !bytes.Equal(got, want[key]) { // perhaps during a spill
					t.Fatalf("Get gave %x for %x, %v", got, key, err)
				}
				if want[key] == nil {
					log.Keys++
				}
				x.Put(key, value)
				want[key] = value
			}
			var err error
			log, err = x.Save(t.Context(), files, log, all)
			must(t, errors.Join(err, x.Shrink()))
		}
		holds(t, x, want)
		if spilled := x.disk != nil; spilled != (limit < 1<<30) || len(log.Segments) > 2*joinSegments || log.Keys != int64(len(want)) {
			t.Errorf("limit %d: spilled is %t, and the log has %d segments and %d keys", limit, spilled, len(log.Segments), log.Keys)
		}
		must(t, x.Close())

		x, _ = pool.Open("s", "")
		must(t, x.Restore(t.Context(), files, log))
		holds(t, x, want)
		must(t, x.Close())
	}
}

func TestAnIndexGoesOnFromSegmentsThatItKeepsInPlace(t *testing.T) {
	pool, files, want := NewPool(t.TempDir(), 1<<30), memoryFiles{}, map[Digest][]byte{}
	defer pool.Close()
	var log Log
	// With its key and length, the last entry of a segment ends near the end of a chunk, at it, or far beyond.
	for round, length := range []int{chunkBytes - 20, chunkBytes - 19, chunkBytes - 18, 3 * chunkBytes, 1, 1} {
		x, _ := pool.Open("s", "")
		must(t, x.Restore(t.Context(), files, log))
		holds(t, x, want)
		put := func(n, length int) {
			key := DigestOf(fmt.Append(nil, n))
			want[key] = bytes.Repeat([]byte{byte(round)}, length)
			x.Put(key, want[key])
		}
		const entryBytes, entries = 64, chunkBytes / 64
		for n := range entries { // half of them replace a value of the same length
			put(round*entries/2+n, entryBytes-digestBytes-1)
		}
		put(-1-round, length)
		holds(t, x, want)
		var err error
		log.Keys = int64(len(want))
		log, err = x.Save(t.Context(), files, log, all)
		must(t, errors.Join(err, x.Close()))
	}
}

func TestSmallSavesShareAFile(t *testing.T) {
	pool, files, want := NewPool(t.TempDir(), 1<<20), memoryFiles{}, map[Digest][]byte{}
	defer pool.Close()
	pool.TailBytes = 200
	var log Log
	for round := range 300 {
		x, _ := pool.Open("s", "")
		must(t, x.Restore(t.Context(), files, log))
		holds(t, x, want)
		key, value := Digest{byte(round % 7)}, fmt.Append(nil, round)
		x.Put(key, value)
		before := bytes.Clone(log.Tail)
		next, err := x.Save(t.Context(), files, log, all)
		must(t, errors.Join(err, x.Close()))
		if !bytes.Equal(log.Tail, before) || len(next.Tail) > pool.TailBytes {
			t.Fatalf("round %d changed the tail of the last commit, or left one of %d bytes", round, len(next.Tail))
		}
		if round%5 > 0 { // or else the commit fails
			log, want[key] = next, value
		}
	}
	if len(files) == 0 || len(files) > 50 {
		t.Errorf("300 saves wrote %d files", len(files))
	}
}

func TestAParkedIndexOpensOnlyUnderItsStamp(t *testing.T) {
	pool := NewPool(t.TempDir(), 1)
	defer pool.Close()
	want := map[Digest][]byte{{1}: {1}, {2}: {2}}
	x, _ := pool.Open("s", "")
	x.Put(Digest{1}, []byte{1})
	must(t, x.Shrink())
	x.Put(Digest{2}, []byte{2})
	must(t, x.Park("one"))

	x, found := pool.Open("s", "one")
	if !found {
		t.Fatal("the parked index was not found")
	}
	holds(t, x, want)
	must(t, x.Park("two"))

	for _, stamp := range []string{"three", "two"} {
		if x, found = pool.Open("s", stamp); found {
			t.Errorf("stamp %s opened an index that is out of date", stamp)
		}
		must(t, x.Close())
	}
}

func TestADamagedSegmentIsNoticed(t *testing.T) {
	pool, files := NewPool(t.TempDir(), 1<<20), memoryFiles{}
	defer pool.Close()
	x, _ := pool.Open("s", "")
	defer x.Close()
	x.Put(Digest{1}, []byte{1})
	log, err := x.Save(t.Context(), files, Log{}, all)
	must(t, err)
	files[log.Segments[0].Location][len(segmentHeader)] ^= 1
	if err := x.Restore(t.Context(), files, log); !errors.Is(err, ErrLogLost) {
		t.Errorf("got %v", err)
	}
}

// BenchmarkUpsert looks up and stores keys of which three in ten were seen before, with a commit now and then.
func BenchmarkUpsert(b *testing.B) {
	for name, limit := range map[string]int64{"memory": 1 << 34, "spilling": 32 << 20} {
		b.Run(name, func(b *testing.B) {
			pool, rng := NewPool(b.TempDir(), limit), rand.New(rand.NewPCG(1, 1))
			defer pool.Close()
			x, _ := pool.Open("s", "")
			defer x.Close()
			var key []byte
			value, keys := make([]byte, 48), 1
			b.ReportAllocs()
			for i := 1; b.Loop(); i++ {
				n := keys
				if rng.IntN(10) < 3 {
					n = rng.IntN(keys)
				} else {
					keys++
				}
				key = strconv.AppendInt(key[:0], int64(n), 10)
				digest := DigestOf(key)
				if _, err := x.Get(digest); err != nil {
					b.Fatal(err)
				}
				if x.Put(digest, value); i%100_000 == 0 {
					x.memory.markCommitted()
					must(b, x.Shrink())
				}
			}
		})
	}
}
