package derive

import (
	"flag"
	"math/rand/v2"
	"testing"

	"github.com/taplake/taplake/test/derivetest"
)

var benchFiles = flag.Int("files", 100_000, "how many files the benchmarks' company has")

// withCompany merges a company's records, and derives none of them.
func withCompany(b testing.TB) (*fixture, derivetest.Company) {
	r, c := newFixture(b, derivetest.Drive), derivetest.Company{Files: *benchFiles, Random: rand.New(rand.NewPCG(1, 0))}
	r.mergeCompany(c)
	return r, c
}

func (r *fixture) mergeCompany(c derivetest.Company) {
	put := func(tap string, count int, record func(int) string) {
		for n := range count {
			r.Put("bench."+tap, "", []byte(record(n)))
		}
	}
	put("files", c.Files, c.File)
	put("groups", c.Groups(), c.Group)
	put("users", c.People(), c.User)
	r.Commit()
}

func BenchmarkFirstDerivation(b *testing.B) {
	for range b.N {
		b.StopTimer()
		r, _ := withCompany(b)
		b.StartTimer()
		r.derive()
	}
}

func BenchmarkTakeover(b *testing.B) {
	r, c := withCompany(b)
	r.derive()
	for b.Loop() {
		b.StopTimer()
		r.Write("bench.users", c.User(0))
		r.restart()
		b.StartTimer()
		r.derive()
	}
}

func BenchmarkOneMembership(b *testing.B) {
	r, c := withCompany(b)
	r.derive()
	for b.Loop() {
		b.StopTimer()
		r.Write("bench.users", c.User(0))
		b.StartTimer()
		r.derive()
	}
}
