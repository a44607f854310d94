//go:build integration

package integration

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/taplake/taplake/test/harness"
)

func keyedOn(key string) string {
	return fmt.Sprintf(`{"slug": "p", "taps": [{"name": "items", "partitions": 1, "shards": 2, "schema": {"type": "object",
		"required": [%q], "properties": {
			"id": {"type": "integer", "x-transformDedupKey": %t}, "code": {"type": "string", "x-transformDedupKey": %t},
			"parts": {"type": "array", "items": {"type": "object", "properties": {"n": {"type": "integer"}}}}}}}]}`, key, key == "id", key == "code")
}

func itemRecords(from, count int) (records []*kgo.Record) {
	for n := from; n < from+count; n++ {
		records = append(records, harness.Record("", fmt.Sprintf(`{"id": %d, "code": "c%d", "parts": [{"n": 1}, {"n": 2}]}`, n, n)))
	}
	return records
}

// The rebuild's worker is killed in every state, while a producer writes and Trino polls.
func TestARebuildUnderLoadShowsNoGapAndLosesNothing(t *testing.T) {
	const first = 20_000
	c := harness.New(t)
	c.Settings["TAPLAKE_COMMIT_EVERY"] = "1s"
	c.StartAPI()
	c.StartWorker("others", harness.Stages(t, "rebuild")...)
	c.Apply(keyedOn("id"))
	tap := textTap{t, c, "items", c.Topic("p", "items")}
	c.Produce(tap.topic, itemRecords(0, first)...)
	c.Wait()
	tap.deleteBelow(first)
	trino := c.Trino()

	ctx, stop := context.WithCancel(t.Context())
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	sent := first
	background.Go(func() { sent = keepProducing(ctx, t, c.Client(kgo.DefaultProduceTopic(tap.topic)), first) })
	background.Go(func() { keepPolling(ctx, t, trino, first) })

	startWorker := func() *harness.Process { return c.StartWorker("rebuild", "rebuild", "--session-timeout", "3s") }
	worker := startWorker()
	c.Apply(keyedOn("code"))
	db := c.OpenDatabase()
	var id string
	harness.Check(t, db.QueryRow(`SELECT id FROM rebuilds WHERE state = 'PENDING_APPROVAL'`).Scan(&id))
	worker.Kill()
	c.Run("rebuild", "approve", id)
	for _, step := range []struct{ state, next string }{
		{"APPROVED", "BUILDING"}, {"BUILDING", "READY"}, {"READY", "SWAPPED"}, {"SWAPPED", "CLEANED"},
	} {
		harness.Must(db.Exec(`ALTER TABLE rebuilds ADD CONSTRAINT stay CHECK (state <> '` + step.next + `' AND failures = 0)`)).Get(t)
		worker = startWorker()
		awaitRebuild(t, db, step.state)
		worker.Kill()
		harness.Must(db.Exec(`ALTER TABLE rebuilds DROP CONSTRAINT stay`)).Get(t)
	}
	startWorker()
	awaitRebuild(t, db, "CLEANED")

	stop()
	background.Wait()
	c.Wait()
	harness.SameRows(t, "the tables", trino.Rows(`SELECT count(*), count(DISTINCT code), (SELECT count(*) FROM providers.p.items__parts
		WHERE parent_pk LIKE 'c%'), (SELECT count(*) FROM raw.p.items) FROM providers.p.items`), []string{fmt.Sprintf("%d|%[1]d|%d|%[1]d", sent, 2*sent)})
}

// awaitRebuild looks often, since a state may be over in a moment. The constraint keeps the next one from
// coming, and the attempts that fail on it from being counted, so the state comes again and again.
func awaitRebuild(t *testing.T, db *sql.DB, want string) {
	t.Helper()
	var state, message string
	for deadline := time.Now().Add(2 * time.Minute); state != want; time.Sleep(5 * time.Millisecond) {
		harness.Check(t, db.QueryRow(`SELECT state, message FROM rebuilds`).Scan(&state, &message))
		if time.Now().After(deadline) {
			t.Fatalf("the rebuild is %s (%s), want %s", state, message, want)
		}
	}
}

// keepProducing returns how many records there are in all.
func keepProducing(ctx context.Context, t *testing.T, client *kgo.Client, next int) int {
	const each = 20
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if err := client.ProduceSync(t.Context(), itemRecords(next, each)...).FirstErr(); err != nil {
			t.Error(err)
			break
		}
		next += each
	}
	return next
}

// keepPolling fails the test if a query fails, or if a table ever has fewer rows than it had before.
func keepPolling(ctx context.Context, t *testing.T, trino *harness.Trino, first int) {
	seen := map[string]int{"items": first, "items__parts": 2 * first}
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		for table, before := range seen {
			rows, err := trino.Try("SELECT count(*) FROM providers.p." + table)
			if err == nil {
				seen[table], err = strconv.Atoi(rows[0])
			}
			if err != nil || seen[table] < before {
				t.Errorf("%s had %d rows, and then %d: %v", table, before, seen[table], err)
				return
			}
		}
	}
}
