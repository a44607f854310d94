package derive

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/test/derivetest"
	"github.com/taplake/taplake/test/rig"
)

var seeds = flag.Int("seeds", 2, "how many random organisations to try")

func TestRandomOrganisationsAgreeWithTheModel(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, org := newFixture(t, string(derivetest.Docs), string(derivetest.Hub)), derivetest.NewOrg(seed)
			random, opened := rand.New(rand.NewPCG(seed, 1)), 0
			r.merge(org.Change(random.IntN(120))...)
			for range 25 {
				for range 1 + random.IntN(2) {
					r.merge(org.Change(1 + random.IntN(6))...)
				}
				switch random.IntN(24) {
				case 0:
					r.worker.distrust(trustNothing)
				case 1:
					r.memory = 1 // the next worker spills at every commit
					r.restart()
				case 2, 3, 4, 5, 6:
					r.memory = limits.DeriveStateBytes
					r.restart()
				case 7, 8:
					ignored := derivetest.Readers[random.IntN(4):][:random.IntN(3)]
					org.Ignore(ignored...)
					r.ignore(ignored...)
				}
				r.derive()
				if opened += r.agreesWith(org); t.Failed() {
					return
				}
			}
			if opened == 0 {
				t.Error("no reader could ever open a file")
			}
			r.agreesWithAFreshStart("docs.files")
		})
	}
}

// agreesWith compares every reader and row with the model, and counts the files that open.
func (r *fixture) agreesWith(org *derivetest.Org) (opened int) {
	for _, email := range derivetest.Readers {
		reader, err := r.checker.Reader(r.Context(), workspace, email)
		r.Must(err)
		for _, tap := range sampledTaps {
			r.sweepAgrees(reader, "docs", tap)
			for _, key := range derivetest.Keys(tap) {
				got, err := reader.Check(r.Context(), "docs", tap, key)
				r.Must(err)
				if want := org.Level(email, tap, key); got.Level != want || got.Allowed != (want != "none") {
					r.Errorf("%s on %s %s: got %+v, want %s", email, tap, key, got, want)
				}
			}
		}
		opened += len(org.Open(email, "files"))
	}
	r.listsAgree()
	r.whoAgrees(org)
	accounts, personOf := map[string][]string{}, r.personOf()
	for _, account := range slices.Sorted(maps.Keys(personOf)) {
		accounts[personOf[account]] = append(accounts[personOf[account]], account)
	}
	var people, counts []string
	for person, ids := range accounts {
		people, counts = append(people, strings.Join(ids, " ")), append(counts, fmt.Sprint(person, " ", len(ids)))
	}
	rig.SameLines(r, "the result", slices.Sorted(slices.Values(people)), org.People()...)
	rig.SameLines(r, "the result", r.rows(tables.People, "person_id", "account_count"), slices.Sorted(slices.Values(counts))...)
	return opened
}

// agreesWithAFreshStart checks that work from changes has left what reading the taps whole gives, as a scrub of any tap does.
func (r *fixture) agreesWithAFreshStart(tap string) {
	r.Helper()
	lines := func(t *tables.Table) []string {
		if t == tables.Openings { // how a list is cut into parts depends on its past
			return r.listed()
		}
		return r.rows(t)
	}
	before := map[*tables.Table][]string{}
	for _, t := range rowTables {
		before[t] = lines(t)
	}
	r.scrub(tap)
	for _, t := range rowTables {
		rig.SameLines(r, t.Name, before[t], lines(t)...)
	}
}
