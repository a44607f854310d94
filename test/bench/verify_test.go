//go:build bench

package bench

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/test/harness"
)

const (
	scanMain = `SELECT count(*), sum(crc32(to_utf8(id || title || body || creator__email))),
		sum(date_diff('millisecond', TIMESTAMP '2026-01-01 00:00:00 UTC', updated_at)), count(estimate) FROM providers.bench.issues`
	scanChild = `SELECT count(*), sum(crc32(to_utf8(parent_pk || cast(ordinal AS varchar) || name))) FROM providers.bench.issues__labels`
	scanRaw   = `SELECT count(*), sum(crc32("value")) FROM `
)

// expectation is a query of one row, and the numbers that it must return.
type expectation struct {
	name, query string
	want        []int64
}

func (s *issues) mainTable() []expectation {
	total := s.total()
	return []expectation{{"main", scanMain, total.main[:]}}
}

func (s *issues) withChildAndRaw(raw string) []expectation {
	total := s.total()
	return append(s.mainTable(), expectation{"child", scanChild, total.child[:]}, expectation{"raw", scanRaw + raw, []int64{s.sent, s.rawChecksum}})
}

func (s *issues) peerTables() []expectation { return s.withChildAndRaw("providers.bench.issues_raw") }

func (s *issues) taplakeTables() []expectation {
	return append(s.withChildAndRaw("raw.bench.issues"),
		expectation{"reasons", "SELECT count(_parable_validation) FROM providers.bench.issues", []int64{s.total().invalid}},
		expectation{"quarantine", "SELECT count(*) FROM providers.quarantine.bench__issues", []int64{s.keyless}})
}

// wrongTables names the expectations that do not hold.
func wrongTables(trino *harness.Trino, expectations []expectation) (wrong []string) {
	for _, e := range expectations {
		want := strings.ReplaceAll(strings.Trim(fmt.Sprint(e.want), "[]"), " ", "|")
		if !slices.Equal(trino.Rows(e.query), []string{want}) {
			wrong = append(wrong, e.name)
		}
	}
	return wrong
}

func scanTime(trino *harness.Trino) time.Duration {
	return timed(func() { trino.Rows(scanMain) })
}

// warmScanTime is the best of three.
func warmScanTime(trino *harness.Trino) time.Duration {
	return min(scanTime(trino), scanTime(trino), scanTime(trino))
}
