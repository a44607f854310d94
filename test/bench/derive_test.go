//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/taplake/taplake/test/harness"
	"github.com/taplake/taplake/test/harness/progress"
)

const drivePlugin = `
slug: bench
visibilityModel: record_acl
taps:
  - name: users
    identityDirectory: true
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true, x-transformAccountId: true, x-accessPrincipal: user}
        email: {type: string, x-transformPersonEmail: true, x-accessPrincipalRef: true}
        name: {type: string, x-transformPersonName: true}
        manager: {type: string, x-accessManager: true}
        groups: {type: array, items: {type: string}, x-accessMemberOf: group}
  - name: groups
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true, x-accessPrincipal: group}
        within: {type: string, x-accessMemberOf: group}
  - name: files
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true}
        title: {type: string}
        modified: {type: string, format: date-time, x-transformOrdering: true}
        owner: {type: string, x-accessOwner: true}
        folder: {type: string, x-accessParent: {tap: files}}
        permissions:
          type: array
          x-accessGrants: true
          items:
            type: object
            properties:
              type: {type: string, x-accessKind: {user: user, group: group}}
              who: {type: string, x-accessSubject: true}
              role: {type: string, x-accessLevel: {reader: read, writer: write}}
`

// company has a person for every ten files and a group for every ten people. Each person is in three
// groups, which nest three deep. One file in fifty is a folder, and each has an owner, a parent and a grant.
type company struct {
	files  int
	random *rand.Rand
}

func (c company) people() int { return c.files / 10 }
func (c company) groups() int { return c.files / 100 }

func (c company) user(n int) string {
	group := func() int { return c.random.IntN(c.groups()) }
	return fmt.Sprintf(`{"id": "u%d", "email": "person%[1]d@example.com", "name": "Person %[1]d", "manager": "u%d", "groups": ["g%d", "g%d", "g%d"]}`,
		n, n/8, group(), group(), group())
}

func (c company) group(n int) string {
	if n < c.groups()/100 {
		return fmt.Sprintf(`{"id": "g%d"}`, n)
	}
	return fmt.Sprintf(`{"id": "g%d", "within": "g%d"}`, n, n/10)
}

func (c company) file(n int) string {
	folders := c.files / 50
	folder, grant := fmt.Sprint("f", c.random.IntN(folders)), fmt.Sprintf(`"type": "group", "who": "g%d"`, c.random.IntN(c.groups()))
	if n < folders {
		folder = fmt.Sprint("f", n/10)
	}
	if n%2 == 1 {
		grant = fmt.Sprintf(`"type": "user", "who": "person%d@example.com"`, c.random.IntN(c.people()))
	}
	return fmt.Sprintf(`{"id": "f%d", "title": "Document %x", "modified": "2026-10-01T12:00:00Z", "owner": "u%d", "folder": %q, "permissions": [{%s, "role": "reader"}]}`,
		n, c.random.Uint64(), c.random.IntN(c.people()), folder, grant)
}

func produceEach(b *testing.B, client *kgo.Client, topic string, count int, value func(int) string) int64 {
	var records []*kgo.Record
	for n := range count {
		records = append(records, &kgo.Record{Topic: topic, Key: fmt.Append(nil, n), Value: []byte(value(n))})
		if len(records) == 5000 || n == count-1 {
			harness.Check(b, client.ProduceSync(b.Context(), records...).FirstErr())
			records = nil
		}
	}
	return int64(count)
}

// BenchmarkDerive times check and merge, and then derive, on a million files, 100,000 people and 10,000
// groups. Then it changes single memberships, and counts the files in Trino with and without the rules.
func BenchmarkDerive(b *testing.B) {
	c, org := services(b).Cluster(b), company{size(1_000_000), rand.New(rand.NewPCG(*seed, 0))}
	c.StartAPI()
	c.StartWorker("plan", "plan")
	setup := c.StartWorker("setup", harness.Stages(b, "plan")...)
	c.Apply(drivePlugin)
	setup.Stop()
	client, watch := c.Client(kgo.ProducerBatchCompression(kgo.Lz4Compression())), progress.Open(b, c)
	records := produceEach(b, client, c.Topic("bench", "files"), org.files, org.file) +
		produceEach(b, client, c.Topic("bench", "groups"), org.groups(), org.group) +
		produceEach(b, client, c.Topic("bench", "users"), org.people(), org.user)

	var merge, derive *harness.Process
	derived := func(rows int64) {
		derive.Await(10*time.Minute, func() error { return atLeast(int64(derive.Metric("taplake_records_total", `stage="derive"`)), rows) })
	}
	merging := timed(func() {
		merge = c.StartWorker("merge", "check", "merge", "--commit-every", "1s")
		merge.Await(10*time.Minute, func() error { return atLeast(harness.Must(watch.Committed(b.Context())).Get(b), records) })
	})
	report(b, "check and merge    %5.1f s, %5.1f s of CPU, %d MiB", merging.Seconds(), cpuSeconds(b, merge), peakMiB(b, merge.PID()))
	deriving := timed(func() {
		derive = c.StartWorker("derive", "derive")
		derived(records)
	})
	first := cpuSeconds(b, derive)
	report(b, "first derivation   %5.1f s, %5.1f s of CPU, %d MiB: %.2f times as long",
		deriving.Seconds(), first, peakMiB(b, derive.PID()), deriving.Seconds()/merging.Seconds())

	const changes = 20
	for n := range int64(changes) {
		produceEach(b, client, c.Topic("bench", "users"), 1, org.user)
		derived(records + n + 1)
	}
	each := (cpuSeconds(b, derive) - first) / changes
	report(b, "one person's groups %4.0f ms of CPU: %.2f%% of the first derivation", 1000*each, 100*each/first)
	countInTrino(b, c)
}

func atLeast(got, want int64) error {
	if got < want {
		return fmt.Errorf("%d of %d", got, want)
	}
	return nil
}

func countInTrino(b *testing.B, c *harness.Cluster) {
	const reader, count = "person7@example.com", "SELECT CAST(count(*) AS varchar) FROM providers.bench.files"
	trino := c.AnalystTrino(fullSpeedTrino)
	median := func(user string) (took time.Duration, rows []string) {
		var times []time.Duration
		for range 15 {
			times = append(times, timed(func() { rows = trino.As(user).Rows(count) }))
		}
		return quantile(times[8:], 0.5), rows
	}
	plain, all := median("taplake")
	filtered, open := median(reader)
	report(b, "a count in Trino   %5.2f s for %s rows, and %.2f s for a reader's %s: %.1f times as long",
		plain.Seconds(), all[0], filtered.Seconds(), open[0], filtered.Seconds()/plain.Seconds())
	took := timed(func() { harness.SameRows(b, "the reader's count in DuckDB", c.Column(count, "--as", reader), open) })
	report(b, "the same in DuckDB %5.2f s", took.Seconds())
}
