package parquet

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/taplake/taplake/pipeline/data/row"
)

// expectWithout takes a share of a file's rows out, and holds the copy to a file that was written without them.
func expectWithout(t *testing.T, fields []row.Field, rows [][]any, data []byte, share float64) {
	t.Helper()
	var gone []uint32
	var kept [][]any
	for g, i := seeded(len(rows)), 0; i < len(rows); i++ {
		if g.Float64() < share || i == len(rows)/2 {
			gone = append(gone, uint32(i))
		} else {
			kept = append(kept, rows[i])
		}
	}
	copied, err := open(t, data).Without(t.Context(), gone, nil)
	if err != nil {
		t.Fatal(err)
	}
	data = bytes.Join(copied.Parts, nil)
	expectRows(t, data, fields, kept)
	expectArrowRows(t, data, fields, kept)
	written, _ := write(t, fields, Options{}, kept...)
	for i, want := range written.Columns {
		got := copied.Columns[i]
		if got.Size = want.Size; want.Lower == nil {
			got.Kind = want.Kind // a string with no value passes for JSON
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("the copy has %+v, want %+v", got, want)
		}
	}
}

func TestACopyWithoutRowsIsAsIfTheyWereNeverWritten(t *testing.T) {
	for seed := range 56 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			fields, rows, data := randomFile(t, seed)
			expectWithout(t, fields, rows, data, []float64{0, 0.001, 0.5, 0.999, 0}[seed%5])
		})
	}
	rows, data := carriedFile(t)
	for _, share := range []float64{0.002, 0.99} {
		expectWithout(t, carriedFields, rows, data, share)
	}
}

func TestARowThatWentIsInNoDictionaryAndNoBound(t *testing.T) {
	fields := oneColumn(row.String)
	rows := append(slices.Repeat([][]any{{"a"}, {"b"}, {nil}}, 20), []any{"quokka"})
	_, data := write(t, fields, Options{}, rows...)
	copied, err := open(t, data).Without(t.Context(), []uint32{60}, nil)
	if err != nil {
		t.Fatal(err)
	}
	// A dictionary this small does not compress, so it shows in the file as the bound does.
	if before, after := bytes.Count(data, []byte("quokka")), bytes.Count(bytes.Join(copied.Parts, nil), []byte("quokka")); before < 2 || after > 0 {
		t.Errorf("the value was there %d times, and is %d times", before, after)
	}
}

func TestTextKeepsItsBoundsUnlessTheyGoWithARow(t *testing.T) {
	keepsItsBounds(t, "zebra")
	keepsItsBounds(t, string(bytes.Repeat([]byte{'z'}, boundBytes-1))+"\x7f, which takes another byte once it is raised")
}

func keepsItsBounds(t *testing.T, greatest string) {
	const count = 4000
	fields, g := oneColumn(row.String), seeded(1)
	rows := make([][]any, count)
	for i := range rows {
		rows[i] = []any{fmt.Sprintf("m%x%s", g.Uint64(), bytes.Repeat([]byte{'.'}, 600))}
	}
	rows[1000], rows[3000] = []any{"aardvark"}, []any{greatest}
	_, data := write(t, fields, Options{}, rows...)
	for _, gone := range []int{5, 1000, 1001, 3000} {
		copied, err := open(t, data).Without(t.Context(), []uint32{uint32(gone)}, nil)
		if err != nil {
			t.Fatal(err)
		}
		written, _ := write(t, fields, Options{}, slices.Delete(slices.Clone(rows), gone, gone+1)...)
		if got, want := copied.Columns[0], written.Columns[0]; !bytes.Equal(got.Lower, want.Lower) || !bytes.Equal(got.Upper, want.Upper) {
			t.Errorf("without row %d the bounds are %q and %q, want %q and %q", gone, got.Lower, got.Upper, want.Lower, want.Upper)
		}
	}
}
