//go:build integration

package integration

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/test/harness"
)

// watchedShop is the schema shop of a test's database, under Debezium's connector.
type watchedShop struct {
	*testing.T
	c       *harness.Cluster
	db      *sql.DB
	rng     *rand.Rand
	connect *harness.Process
	address string // of Connect's API
}

func TestTablesEqualThoseThatDebeziumReportsOn(t *testing.T) {
	c := harness.New(t)
	s := &watchedShop{T: t, c: c, db: c.OpenDatabase(), rng: rand.New(rand.NewPCG(18, 0))}
	s.exec(s.file("shop.sql", nil))
	s.change(300)
	s.startConnect()
	c.Settings["TAPLAKE_COMMIT_EVERY"] = "500ms"
	c.StartAPI()
	startWorker := func() *harness.Process {
		return c.StartWorker("worker", append(harness.Stages(t), "--session-timeout", "3s")...)
	}
	worker := startWorker()
	s.awaitLogged(streaming, 1)
	t.Run("the guide", func(t *testing.T) { followDebeziumGuide(t, s.address) })
	s.change(200)
	s.exec(`TRUNCATE shop.lines`)
	s.change(200)
	s.awaitStreamed()
	s.onboard(3)

	for _, step := range []func(){
		func() { s.exec(`TRUNCATE shop.papers, shop.notes`) },
		s.breakConnection,
		func() {
			s.exec(`ALTER TABLE shop.people ADD COLUMN tier text DEFAULT 'basic'; UPDATE shop.people SET tier = 'gold' WHERE id % 5 = 0`)
			s.awaitStreamed()
			s.onboard(3)
			// The other rows have had no event, so only a snapshot tells of their tier.
			s.exec(`INSERT INTO shop.signals VALUES ('1', 'execute-snapshot', '{"data-collections": ["shop.people"]}')`)
		},
	} {
		s.change(200)
		step()
		s.change(200)
		s.awaitMerging()
		s.change(100)
		worker.Kill()
		worker = startWorker()
	}
	trino := c.Trino("TRINO_JAVA_OPTIONS=-Xmx1g -XX:TieredStopAtLevel=1")
	s.awaitStreamed()
	s.compare(trino, "people", "papers", "notes", "lines")
	for what, query := range map[string]string{
		"placeholders":          `SELECT count(*) FROM raw.shop.papers WHERE from_utf8(value) LIKE '%debezium_unavailable%'`,
		"incremental snapshots": `SELECT count(*) FROM raw.shop.people WHERE from_utf8(value) LIKE '%"snapshot":"incremental"%'`,
	} {
		if trino.Rows(query)[0] == "0" {
			t.Errorf("the connector sent no %s", what)
		}
	}

	c.Run("tap", "scale", "shop.papers", "--shards", "2")
	harness.Eventually(t, 2*time.Minute, func() error {
		latest := harness.Must(c.Rebuilds()).Get(t)[0]
		if latest.State == "PENDING_APPROVAL" {
			c.Run("rebuild", "approve", latest.ID)
		}
		if !latest.Swapped() {
			return fmt.Errorf("the rebuild is %+v", latest)
		}
		return nil
	})
	s.compare(trino, "papers")
}

func (s *watchedShop) exec(statement string) {
	s.Helper()
	harness.Must(s.db.Exec(statement)).Get(s)
}

// file reads a file of the test's data, with each $name replaced if values are given.
func (s *watchedShop) file(name string, values map[string]string) string {
	text := string(harness.Must(os.ReadFile(filepath.Join("testdata", "debezium", name))).Get(s))
	if values == nil {
		return text
	}
	return os.Expand(text, func(name string) string { return values[name] })
}

func (s *watchedShop) startConnect() {
	jars := harness.Must(s.c.Do("classpath", "debezium",
		"org.apache.kafka:connect-runtime:4.1.2", "io.debezium:debezium-connector-postgres:3.7.1.Final", "org.slf4j:slf4j-simple:1.7.36")).Get(s)
	host, port, err := net.SplitHostPort(s.c.Env["POSTGRES_ADDRESS"])
	harness.Check(s, err)
	values := map[string]string{
		"kafka": s.c.Kafka(), "listen": harness.FreeAddress(s), "name": s.c.Name, "host": host, "port": port, "user": s.c.Env["POSTGRES_USER"],
	}
	s.address = values["listen"]
	args := []string{"-Xmx384m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", jars, "org.apache.kafka.connect.cli.ConnectStandalone"}
	for _, name := range []string{"worker.properties", "connector.properties"} {
		args = append(args, s.c.File(name, s.file(name, values)))
	}
	s.Cleanup(func() { dropSlot(s.T, s.db, s.c.Name) })
	s.connect = s.c.Launch("connect", map[string]string{"TZ": "UTC"}, filepath.Join(s.c.Env["SERVICES_CACHE"], "programs", "bin", "java"), args...)
}

// dropSlot drops a slot once its connector has let go. One that is left keeps the server from ever deleting its log.
func dropSlot(t *testing.T, db *sql.DB, name string) {
	harness.Eventually(t, time.Minute, func() error {
		_, err := db.Exec(`SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1`, name)
		return err
	})
}

// streaming is what a connector logs each time that it begins to read the database's log.
const streaming = "Processing messages"

func (s *watchedShop) awaitLogged(text string, times int) {
	s.Helper()
	s.connect.Await(5*time.Minute, func() error {
		if strings.Count(s.connect.Output(), text) < times {
			return fmt.Errorf("the connector has not logged %q %d times", text, times)
		}
		return nil
	})
}

// awaitStreamed waits until Kafka has every change so far. The connector stores an offset only after that.
func (s *watchedShop) awaitStreamed() {
	s.Helper()
	var lsn int64
	harness.Check(s, s.db.QueryRow(`SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint`).Scan(&lsn))
	s.exec(`INSERT INTO shop.lines VALUES (-1, 0, 'mark', 0) ON CONFLICT (id, line) DO UPDATE SET n = lines.n + 1`)
	s.connect.Await(3*time.Minute, func() error {
		var reply struct {
			Offsets []struct{ Offset struct{ LSN int64 } }
		}
		text, err := harness.Get("http://"+s.address+"/connectors/shop/offsets", "")
		if err = errors.Join(err, json.Unmarshal([]byte(text), &reply)); err == nil && (len(reply.Offsets) == 0 || reply.Offsets[0].Offset.LSN < lsn) {
			err = fmt.Errorf("the connector is at %s, before %d", text, lsn)
		}
		return err
	})
}

// awaitMerging waits for the next commit of some shard.
func (s *watchedShop) awaitMerging() {
	s.Helper()
	commits := func() (n int64) {
		harness.Check(s, s.db.QueryRow(`SELECT sum(commit_seq) FROM taps`).Scan(&n))
		return n
	}
	before := commits()
	harness.Eventually(s, 3*time.Minute, func() error {
		if s.change(1); commits() == before {
			return errors.New("nothing is committed")
		}
		return nil
	})
}

// breakConnection makes the connector start again from its stored offset, and so repeat what it has sent since.
func (s *watchedShop) breakConnection() {
	before := strings.Count(s.connect.Output(), streaming)
	s.exec(fmt.Sprintf(`SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = '%s'`, s.c.Name))
	s.awaitLogged(streaming, before+1)
}

// onboard applies what infer makes of the topics, with more shards.
func (s *watchedShop) onboard(shards int) {
	s.Helper()
	inferred := s.c.Run("infer", "--topics", `^`+s.c.Name+`db\.shop\.(people|papers|notes|lines)$`, "--slug", "shop")
	s.c.Apply(strings.ReplaceAll(inferred, `"source": {`, fmt.Sprintf(`"shards": %d, "source": {`, shards)))
	var taps int
	harness.Check(s, s.db.QueryRow(`SELECT count(*) FROM taps WHERE shards = $1`, shards).Scan(&taps))
	if taps != 4 {
		s.Fatalf("%d taps have %d shards, of\n%s", taps, shards, inferred)
	}
}

// shopChanges are statements in which $id and $other are keys and $n is any number. A row of people gets a new bio with
// a new key, since the connector cannot tell the old one; under the full replica identity of notes it can.
var shopChanges = []string{
	`INSERT INTO shop.people SELECT * FROM shop.person($id, $n) ON CONFLICT DO NOTHING`,
	`INSERT INTO shop.people SELECT * FROM shop.person($other, $n) ON CONFLICT DO NOTHING`,
	`UPDATE shop.people SET email = '$n@example.org', balance = -balance, born = born + 1 WHERE id IN ($id, $other)`,
	`UPDATE shop.people SET bio = CASE WHEN $n % 4 > 0 THEN shop.long_text($n) END WHERE id = $id`,
	`UPDATE shop.people SET id = $other, bio = shop.long_text($n) WHERE id = $id AND NOT EXISTS (SELECT FROM shop.people WHERE id = $other)`,
	`DELETE FROM shop.people WHERE id = $id`,

	`INSERT INTO shop.papers SELECT id, $n, shop.long_text($n), convert_to(shop.long_text($n + 1), 'UTF8'),
		jsonb_build_object('text', shop.long_text($n + 2)), ARRAY['a', shop.long_text($n + 3)] FROM unnest(ARRAY[$id, $other]) id ON CONFLICT DO NOTHING`,
	`UPDATE shop.papers SET n = $n WHERE id BETWEEN $id AND $id + 3`,
	`UPDATE shop.papers SET body = shop.long_text($n), tags = tags || '$n'::text WHERE id = $id; UPDATE shop.papers SET n = -n WHERE id = $id`,
	`UPDATE shop.papers SET meta = jsonb_build_object('text', shop.long_text($n)), scan = NULL WHERE id = $id`,
	`DELETE FROM shop.papers WHERE id = $id`,
	`BEGIN; DELETE FROM shop.papers; ROLLBACK`,

	`INSERT INTO shop.notes VALUES ($id, $n, shop.long_text($n)) ON CONFLICT (id) DO UPDATE SET n = $n`,
	`UPDATE shop.notes SET id = $other WHERE id = $id AND NOT EXISTS (SELECT FROM shop.notes WHERE id = $other)`,

	`INSERT INTO shop.lines SELECT $id, line, 's$n', $n FROM generate_series(1, 3) line ON CONFLICT (id, line) DO UPDATE SET n = $n`,
	`UPDATE shop.lines SET line = $n + 10 WHERE id = $id AND line = 2`,
	`DELETE FROM shop.lines WHERE id = $id AND line = 1`,
}

func (s *watchedShop) change(count int) {
	s.Helper()
	for range count {
		values := map[string]int{"id": s.rng.IntN(60), "other": s.rng.IntN(60), "n": s.rng.IntN(1_000_000)}
		s.exec(os.Expand(shopChanges[s.rng.IntN(len(shopChanges))], func(name string) string { return fmt.Sprint(values[name]) }))
	}
}

// spelling is a value as text, in PostgreSQL's dialect and in Trino's.
type spelling [2]string

func plainly(value string) spelling {
	return spelling{"CAST(" + value + " AS varchar)", "CAST(" + value + " AS varchar)"}
}

func digested(postgres, trino string) spelling {
	return spelling{"md5(" + postgres + ")", "lower(to_hex(md5(" + trino + ")))"}
}

func instant(postgres, trino string) spelling {
	return spelling{"to_char(" + postgres + ", 'YYYY-MM-DD HH24:MI:SS.US')", "CAST(CAST(" + trino + " AT TIME ZONE 'UTC' AS timestamp(6)) AS varchar)"}
}

var shopColumns = map[string][]spelling{
	"people": {
		plainly("id"), plainly("email"), plainly("small"), plainly("big"), plainly("CAST(balance AS decimal(20, 4))"),
		plainly("CAST(ratio AS decimal(20, 6))"), plainly("CAST(weight * 8 AS bigint)"), plainly("active"), plainly("born"),
		instant("seen", "seen"), instant("seen_ms", "seen_ms"), instant("changed AT TIME ZONE 'UTC'", "changed"),
		{"to_char(opens, 'HH24:MI:SS.US')", "CAST(CAST(opens AS time(6)) AS varchar)"}, plainly("uid"), plainly("mood"),
		{"prefs->>'n'", "json_extract_scalar(prefs, '$.n')"}, digested("avatar", "avatar"),
		{"array_to_string(scores, ',', 'none')", "array_join(scores, ',', 'none')"}, digested("bio", "to_utf8(bio)"), plainly("tier"),
	},
	"papers": {
		plainly("id"), plainly("n"), digested("body", "to_utf8(body)"), digested("scan", "scan"),
		digested("meta->>'text'", "to_utf8(json_extract_scalar(meta, '$.text'))"), digested("array_to_string(tags, ',')", "to_utf8(array_join(tags, ','))"),
	},
	"notes": {plainly("id"), plainly("n"), digested("body", "to_utf8(body)")},
	"lines": {plainly("id"), plainly("line"), plainly("sku"), plainly("n")},
}

// compare fails the test unless Trino has the rows of PostgreSQL, with no reason against any and none quarantined.
func (s *watchedShop) compare(trino *harness.Trino, tables ...string) {
	s.Helper()
	s.c.Wait()
	for _, table := range tables {
		var rows [2]string
		for dialect := range rows {
			var cells []string
			for _, column := range shopColumns[table] {
				cells = append(cells, "coalesce("+column[dialect]+", 'NULL')")
			}
			rows[dialect] = strings.Join(cells, " || '|' || ")
		}
		var all string
		harness.Check(s, s.db.QueryRow(fmt.Sprintf(`SELECT string_agg(%s, E'\n') FROM shop.%s`, rows[0], table)).Scan(&all))
		got, err := trino.Try(fmt.Sprintf(`SELECT %s || if(_parable_validation IS NULL, '', json_format(CAST(_parable_validation AS json))) FROM providers.shop.%s
			UNION ALL SELECT message FROM providers.quarantine.shop__%[2]s`, rows[1], table))
		if err != nil {
			s.Error(err)
		}
		harness.SameRows(s, table, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(harness.Lines(all))))
	}
}
