package result

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func excerptOf(t rapid.TB, bounds Bounds, columns []string, rows [][]json.RawMessage) (excerpt Excerpt) {
	var out bytes.Buffer
	x := NewExcerpter(&out, bounds)
	_ = x.Begin(columns)
	for _, values := range rows {
		_ = x.Row(values)
	}
	if err := x.End(); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(out.Bytes(), &excerpt); err != nil {
		t.Fatal(err)
	}
	return excerpt
}

func TestAnExcerptKeepsItsBoundsAndNamesEachCut(t *testing.T) {
	text := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat(rapid.SampledFrom([]string{"a", "<é", "\"\n", "\x01", "東😀", "\u2028"}).Draw(t, "unit"), rapid.IntRange(0, 3000).Draw(t, "times"))
	})
	value := rapid.OneOf(rapid.Just(json.RawMessage("-12345678901234567890123456789.123456789")), rapid.Map(text, jsonString),
		rapid.Map(text, func(s string) json.RawMessage { return fmt.Appendf(nil, `[{"a":%s}]`, jsonString(s)) }))
	rapid.Check(t, func(t *rapid.T) {
		bounds := Bounds{Rows: rapid.IntRange(1, 8).Draw(t, "rows"), Bytes: rapid.IntRange(200, 20_000).Draw(t, "bytes"), Named: rapid.Bool().Draw(t, "named")}
		columns := []string{"a", "b", "c", "d"}[:rapid.IntRange(1, 4).Draw(t, "columns")]
		rows := rapid.SliceOfN(rapid.SliceOfN(value, len(columns), len(columns)), 0, 10).Draw(t, "values")
		got := excerptOf(t, bounds, columns, rows)
		size, shortened := len(got.Columns)*len(`"a",`), []string(nil)
		for i, raw := range got.Rows {
			size += len(raw) + len(",")
			var values []json.RawMessage
			var named map[string]json.RawMessage
			if json.Unmarshal(raw, &named) == nil {
				for _, name := range got.Columns {
					values = append(values, named[name])
				}
			} else if err := json.Unmarshal(raw, &values); err != nil || bounds.Named {
				t.Fatalf("row %d is %s", i, raw)
			}
			for j, v := range values {
				if bytes.Equal(v, rows[i][j]) {
					continue
				}
				shown, _ := plain(v)
				whole, _ := plain(rows[i][j])
				if start, marked := strings.CutSuffix(shown, CutMark); !marked || !strings.HasPrefix(whole, start) || whole[0] == '-' {
					t.Fatalf("%s became %s", rows[i][j], v)
				}
				shortened = append(shortened, columns[j])
			}
		}
		slices.Sort(shortened)
		if size > bounds.Bytes || len(got.Rows) > bounds.Rows || len(got.Rows) < min(len(rows), 1) || got.MoreRows != (len(got.Rows) < len(rows)) ||
			len(got.Columns)+got.MoreColumns != len(columns) || !slices.Equal(got.Shortened, slices.Compact(shortened)) {
			t.Fatalf("%d of %d rows in %d bytes, with more: %t, %d, and cuts in %v for %v", len(got.Rows), len(rows), size, got.MoreRows, got.MoreColumns, got.Shortened, shortened)
		}
	})
}

func TestOneHugeValueLeavesTheOthersWhole(t *testing.T) {
	got := excerptOf(t, Bounds{Rows: 10, Bytes: 10_000}, []string{"body", strings.Repeat("n", 9000)},
		[][]json.RawMessage{{jsonString(strings.Repeat("x", 1<<20)), []byte("1")}, {jsonString("short"), []byte("2")}})
	if len(got.Rows) != 2 || len(got.Rows[0]) < 9000 || string(got.Rows[1]) != `["short",2]` || len(got.Columns[1]) > nameBytes || len(got.Shortened) != 2 {
		t.Errorf("got %d rows, the first of %d bytes, with %d columns cut", len(got.Rows), len(got.Rows[0]), len(got.Shortened))
	}
}
