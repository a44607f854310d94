//go:build chaos

package chaos

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/taplake/taplake/test/harness"
)

// The places of some columns in the rows of a model's main and child tables.
const (
	keyColumn   = 0
	tagColumn   = 3
	scoreColumn = 4
)

// expectedCatalog works out the catalog's counts from the model's tables.
func expectedCatalog(tables []table) []table {
	const ours = " WHERE schema_name = '" + connection + "'"
	counts := table{name: "providers.catalog.tables" + ours, columns: "table_name, row_count"}
	quality := table{name: "providers.catalog.quality" + ours + " AND failing_rows > 0", columns: "table_name, check_name, failing_rows"}
	for _, t := range tables {
		name, planned := strings.CutPrefix(t.name, "providers."+connection+".")
		if !planned {
			continue
		}
		counts.rows = append(counts.rows, fmt.Sprintf("%s|%d", name, len(t.rows)))
		check, failing := "nulled:type", len(rowsBy(t, scoreColumn)["NULL"])
		if strings.HasSuffix(name, "__tags") {
			check = "repeated_business_key"
			for _, sharing := range rowsBy(t, tagColumn) {
				if len(sharing) > 1 {
					failing += len(sharing)
				}
			}
		}
		if failing > 0 {
			quality.rows = append(quality.rows, fmt.Sprintf("%s|%s|%d", name, check, failing))
		}
	}
	return []table{counts, quality}
}

// rowsBy has the keys of a table's rows by the value of a column.
func rowsBy(t table, column int) map[string][]string {
	keys := map[string][]string{}
	for _, row := range t.rows {
		if values := strings.Split(row, "|"); column < len(values) {
			keys[values[column]] = append(keys[values[column]], values[keyColumn])
		}
	}
	return keys
}

// compareSearch looks for some tags, each of which only current rows may have.
func compareSearch(t *testing.T, c *harness.Cluster, tables []table) {
	want := map[string][]string{}
	for _, child := range tables {
		if name, isChild := strings.CutSuffix(strings.TrimPrefix(child.name, "providers."), "__tags"); isChild {
			for tag, keys := range rowsBy(child, tagColumn) {
				for _, key := range keys {
					want[tag] = append(want[tag], name+" "+key)
				}
			}
		}
	}
	for n := range 50 {
		var got []string
		tag := fmt.Sprint("tag", n)
		for _, line := range harness.Lines(c.Run("search", tag, "--json", "--limit", "1000")) {
			var hit struct{ Table, Key string }
			harness.Check(t, json.Unmarshal([]byte(line), &hit))
			got = append(got, hit.Table+" "+hit.Key)
		}
		harness.SameRows(t, "the hits for "+tag, slices.Sorted(slices.Values(got)), slices.Compact(slices.Sorted(slices.Values(want[tag]))))
	}
}
