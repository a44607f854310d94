package scan_test

import (
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/test/rig"
	"github.com/taplake/taplake/test/rig/lakerig"
)

var issues = control.TableName{Catalog: "main", Namespace: "tracker", Name: "issues"}

// withDeletes has three files of two writers: one partly deleted, one whole and one wholly deleted.
func withDeletes(t *testing.T) (lake *lakerig.Rig, live []int64) {
	lake = lakerig.WithoutKafka(t)
	a, b := lake.Create(issues, "a"), lake.Create(issues, "b")
	first := a.Add(1, 2, 3, 4)
	b.Add(5, 6)
	third := a.Add(7, 8)
	a.Table.Remove(first + 1)
	a.Add()
	a.Table.Remove(first + 3)
	a.Table.Replace(third, 2)
	a.Add()
	return lake, []int64{1, 3, 5, 6}
}

func TestRowsAreTheLiveOnesInCommitOrder(t *testing.T) {
	lake, live := withDeletes(t)
	table := lake.Table(issues)
	if ids, err := lakerig.IDs(table.Rows(t.Context(), lakerig.Fields)); err != nil || !slices.Equal(ids, live) {
		t.Errorf("got %v, %v; want %v", ids, err, live)
	}
	files, err := table.Plan(t.Context())
	rig.Must(t, err)
	rows := scan.Read(t.Context(), lake.Files, files[:1], lakerig.Fields)
	defer rows.Close()
	var positions []int64
	for rows.Next() && rows.File().Location == files[0].Location {
		positions = append(positions, rows.Position())
	}
	if !slices.Equal(positions, []int64{0, 2}) {
		t.Errorf("the first file has live rows at %v, %v", positions, rows.Err())
	}
}

func TestAnEmptyTableHasFieldsAndNoRows(t *testing.T) {
	lake := lakerig.WithoutKafka(t)
	lake.Create(issues, "a")
	table := lake.Table(issues)
	if ids, err := lakerig.IDs(table.Rows(t.Context(), lakerig.Fields)); err != nil || len(ids) > 0 {
		t.Errorf("got %v, %v", ids, err)
	}
	if fields, err := table.Fields(); err != nil || !reflect.DeepEqual(fields, lakerig.Fields) {
		t.Errorf("got %+v, %v", fields, err)
	}
	if fields, err := table.Fields("tags"); err != nil || !reflect.DeepEqual(fields, lakerig.Fields[1:]) {
		t.Errorf("got %+v, %v", fields, err)
	}
	if _, err := table.Fields("colour"); err == nil || !strings.Contains(err.Error(), "no column colour") {
		t.Errorf("an unknown column gave %v", err)
	}
}

func TestNoFailedReadPassesForTheEnd(t *testing.T) {
	lake, live := withDeletes(t)
	table, err := lake.Lake.Current(t.Context(), issues)
	rig.Must(t, err)
	for call := 0; ; call++ {
		lake.Files.FailCall(call, rig.Before)
		ids, err := lakerig.IDs(table.Rows(t.Context(), lakerig.Fields))
		if err == nil && !slices.Equal(ids, live) || err != nil && !errors.Is(err, rig.ErrInjected) {
			t.Errorf("with call %d failing, got %v, %v", call, ids, err)
		}
		if lake.Files.Calls() <= call {
			return
		}
	}
}

func TestRowsThatAreReadAheadComeInOrderUpToAFailure(t *testing.T) {
	lake, _ := withDeletes(t)
	files, err := lake.Table(issues).Plan(t.Context())
	rig.Must(t, err)
	errEnough := errors.New("enough")
	read := func(last scan.Selection, stopAt int64) (got [][3]int64, err error) {
		selections := []scan.Selection{{File: files[0], Positions: roaring.BitmapOf(1, 3)}, {File: files[1]}, last}
		err = scan.EachAhead(t.Context(), lake.Files, selections, lakerig.Fields, func(i int, position int64, data []byte) error {
			if row.LongOf(data) == stopAt {
				return errEnough
			}
			got = append(got, [3]int64{int64(i), position, row.LongOf(data)})
			return nil
		})
		return got, err
	}
	all := [][3]int64{{0, 1, 2}, {0, 3, 4}, {1, 0, 5}, {1, 1, 6}, {2, 0, 7}, {2, 1, 8}}
	for _, c := range []struct {
		last   scan.Selection
		stopAt int64
		rows   int
		err    error
	}{
		{scan.Selection{File: files[2]}, 0, 6, nil},
		{scan.Selection{File: files[2]}, 5, 2, errEnough},
		{scan.Selection{File: files[2], Positions: roaring.BitmapOf(0, 2)}, 0, 5, io.ErrUnexpectedEOF},
		{scan.Selection{File: scan.File{Location: files[2].Location + ".gone", Size: files[2].Size}}, 0, 4, objects.ErrNotFound},
	} {
		if got, err := read(c.last, c.stopAt); !slices.Equal(got, all[:c.rows]) || !errors.Is(err, c.err) {
			t.Errorf("got %v, %v; want %v, %v", got, err, all[:c.rows], c.err)
		}
	}
}

func TestRowsThatAreLargerThanAllThatIsReadAheadStillCome(t *testing.T) {
	lake := lakerig.WithoutKafka(t)
	w := lake.Create(issues, "a")
	for id, size := range []int{9 << 20, 9 << 20, 17 << 20} {
		w.Table.Append(row.Append(nil, lakerig.Fields, int64(id), []any{strings.Repeat("x", size)}))
	}
	w.Add(3)
	files, err := lake.Table(issues).Plan(t.Context())
	rig.Must(t, err)
	var selections []scan.Selection
	for _, f := range files {
		selections = append(selections, scan.Selection{File: f})
	}
	var got [][2]int64
	rig.Must(t, scan.EachAhead(t.Context(), lake.Files, selections, lakerig.Fields, func(_ int, _ int64, data []byte) error {
		got = append(got, [2]int64{row.LongOf(data), int64(len(data) >> 20)})
		return nil
	}))
	rig.Same(t, "each row's ID and MiB", got, [][2]int64{{0, 9}, {1, 9}, {2, 17}, {3, 0}})
}
