//go:build integration

package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/taplake/taplake/test/derivetest"
	"github.com/taplake/taplake/test/harness"
)

const owner, other = "owner@example.com", "other@example.com"

// keyTypes has a key of each type that needs a cast, in JSON Schema and as a value.
var keyTypes = map[string][2]string{
	"text":     {`type: string`, `"it's"`},
	"instants": {`type: string, format: date-time`, `"2026-10-01T12:00:00.000001+02:00"`},
	"days":     {`type: string, format: date`, `"2026-10-01"`},
	"doubles":  {`type: number`, `1e21`},
	"decimals": {`type: string, format: decimal`, `"10.50"`},
}

func vaultPlugin() string {
	plugin := `{slug: vault, taps: [{name: users, schema: {type: object, required: [id], properties: {
		id: {type: string, x-transformDedupKey: true, x-accessPrincipal: user}}}}`
	for tap, key := range keyTypes {
		plugin += fmt.Sprintf(`, {name: %s, schema: {type: object, required: [id], properties: {id: {%s, x-transformDedupKey: true},
			owner: {type: string, x-accessOwner: true}, secret: {type: integer},
			lines: {type: array, items: {type: object, properties: {n: {type: integer}}}}}}}`, tap, key[0])
	}
	return plugin + "]}"
}

func putInVault(c *harness.Cluster, tap, owner string) {
	value := fmt.Sprintf(`{"id": %s, "owner": %q, "secret": 73501, "lines": [{"n": 1}]}`, keyTypes[tap][1], owner)
	c.Produce(c.Topic("vault", tap), harness.Record("key", value))
}

func TestReadersSeeWhatTheyCouldOpenInTheSource(t *testing.T) {
	c := harness.New(t)
	c.StartAPI()
	c.StartWorker("others", harness.Stages(t, "derive")...)
	derive := c.StartWorker("derive", "derive")
	c.Apply(string(derivetest.Docs))
	c.Apply(string(derivetest.Hub))
	trino := c.AnalystTrino()

	// sees checks both engines.
	sees := func(t *testing.T, reader, query string, want ...string) {
		t.Helper()
		harness.SameRows(t, reader+" in DuckDB", c.Column(query, "--as", reader), want)
		harness.SameRows(t, reader+" in Trino", harness.Must(trino.As(strings.ToUpper(reader[:1])+reader[1:]).Try(query)).Get(t), want)
	}
	t.Run("random organisations", func(t *testing.T) {
		org, client := derivetest.NewOrg(3), c.Client()
		for round, count := range []int{200, 50} {
			for _, change := range org.Change(count) {
				record := &kgo.Record{Topic: c.Topic(change.Connection, change.Tap), Key: []byte(change.Key), Value: change.Value}
				harness.Check(t, client.ProduceSync(t.Context(), record).FirstErr())
			}
			c.Wait()
			for _, reader := range derivetest.Readers[2*round : 2*round+2] {
				sees(t, reader, derivetest.Probe, org.Seen(reader)...)
			}
			reader := derivetest.Readers[2*round]
			sees(t, reader, derivetest.ShapesProbe, org.SeenOfShapes(reader)...)
		}
	})
	t.Run("the rules follow new taps, with keys of every type", func(t *testing.T) {
		c.Apply(vaultPlugin())
		c.Produce(c.Topic("vault", "users"), harness.Record("1", `{"id": "`+owner+`"}`), harness.Record("2", `{"id": "`+other+`"}`))
		for tap := range keyTypes {
			putInVault(c, tap, owner)
		}
		c.Wait()
		// Trino may hold rules from before the tap was there, or from before its access was derived.
		harness.Eventually(t, time.Minute, func() error {
			rows, err := trino.As(owner).Try("SELECT 1 FROM providers.vault.text")
			if err == nil && len(rows) == 0 {
				return errors.New("the owner sees no row")
			}
			return err
		})
		for tap := range keyTypes {
			sees(t, owner, "SELECT owner FROM providers.vault."+tap, owner)
		}
		sees(t, other, "SELECT owner FROM providers.vault.text")
		plan := strings.Join(trino.As(owner).Rows("EXPLAIN SELECT owner FROM providers.vault.text"), "\n")
		if !strings.Contains(plan, "SemiJoin") || strings.Contains(plan, "[HASH]") {
			t.Errorf("Trino does not broadcast the reader's keys:\n%s", plan)
		}
	})
	t.Run("readers join by person", func(t *testing.T) {
		for _, plugin := range derivetest.Directories {
			c.Apply(plugin)
		}
		for _, row := range derivetest.DirectoryRows {
			c.Produce(c.Topic(row.Connection, row.Tap), harness.Record(row.Key, string(row.Value)))
			c.Wait()
		}
		c.Run("workspace", "set", "--reader-identity", "on")
		stranger := trino.As("bo@x.test")
		harness.Eventually(t, time.Minute, func() error {
			rows, err := stranger.Try("SELECT 1 FROM providers.identity.accounts")
			if err == nil && len(rows) == 0 {
				return errors.New("the reader sees no account")
			}
			return err
		})
		for reader, want := range derivetest.SeenOfDirectories {
			sees(t, reader, derivetest.DirectoryProbe, want...)
		}
		const everyValue = "SELECT concat_ws(' ', email, name, photo_url, CAST(account_count AS varchar)) FROM providers.identity.people " +
			"WHERE CAST(coalesce(name, '1') AS integer) = 1" // a hidden name would fail this
		sees(t, "bo@x.test", everyValue, "ana@x.test 1")
	})
	t.Run("metadata leaks nothing", func(t *testing.T) { leaksNothing(t, trino) })
	t.Run("a row made private is closed with derive stopped", func(t *testing.T) {
		derive.Stop()
		putInVault(c, "text", other)
		harness.Eventually(t, time.Minute, func() error {
			if got := c.Column("SELECT owner FROM providers.vault.text"); got[0] != other {
				return fmt.Errorf("the owner is %s", got)
			}
			return nil
		})
		const query = "SELECT owner FROM providers.vault.text UNION ALL SELECT parent_pk FROM providers.vault.text__lines ORDER BY 1"
		sees(t, owner, query)
		sees(t, other, query)
		c.StartWorker("derive", "derive")
		c.Wait()
		sees(t, owner, query)
		sees(t, other, query, "it's", other)
	})
}

// leaksNothing asks, as a reader who cannot open the only row of vault.text, for all that Trino knows of the table.
func leaksNothing(t *testing.T, trino *harness.Trino) {
	operator := trino.As("taplake")
	snapshots := operator.Rows(`SELECT snapshot_id FROM providers.vault."text$snapshots" ORDER BY committed_at`)
	denied := []string{
		fmt.Sprintf("SELECT * FROM TABLE(providers.system.table_changes('vault', 'text', %s, %[1]s))", snapshots[0]),
		"CREATE VIEW providers.vault.v AS SELECT * FROM providers.vault.text", "DELETE FROM providers.vault.text",
	}
	for _, suffix := range []string{"files", "partitions", "manifests", "snapshots", "history", "properties", "refs"} {
		denied = append(denied, `SELECT * FROM providers.vault."text$`+suffix+`"`)
	}
	for _, query := range denied {
		if rows, err := trino.As(other).Try(query); err == nil || !strings.Contains(err.Error(), "Access Denied") {
			t.Errorf("%s gave %v, %v", query, rows, err)
		}
	}
	for _, query := range []string{
		"SHOW STATS FOR providers.vault.text", "SHOW STATS FOR (SELECT * FROM providers.vault.text)", "EXPLAIN SELECT * FROM providers.vault.text",
		"SELECT 1 FROM providers.vault.text WHERE CAST('x' || CAST(secret AS varchar) AS integer) = 1",
		"SELECT max(secret) FROM providers.vault.text", "SELECT * FROM providers.vault.text FOR VERSION AS OF " + snapshots[len(snapshots)-1],
	} {
		if rows, err := trino.As(other).Try(query); err != nil || strings.Contains(fmt.Sprint(rows), "73501") {
			t.Errorf("%s gave %v, %v", query, rows, err)
		}
	}
	if rows, err := trino.As("no-email").Try("SELECT * FROM providers.vault.text"); err == nil {
		t.Errorf("a user who is no reader got %v", rows)
	}
	harness.SameRows(t, "the operator's view", operator.Rows("SELECT secret FROM providers.vault.text"), []string{"73501"})
}
