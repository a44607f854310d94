package erasure

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/tables"
)

// A change of key leaves history a deletion of each earlier key. No message stands for such a row, and it has no key of today.

// FormerKeys has the hashes of the earlier keys whose deletions are to leave history, by the ID of the column that has them.
type FormerKeys map[int]map[keyindex.Digest]bool

// FormerFields is the columns of history that ReadFormer takes, given one that may have earlier keys.
func FormerFields(history *tableplan.Table, column row.Field) []row.Field {
	return []row.Field{column, history.Column(history.MergeKey[0]).Field(), history.Column(tableplan.DeletedColumn).Field()}
}

// ReadFormer gives the hash of the first of FormerFields in a row, and reports whether the row may delete an earlier key.
func ReadFormer(data []byte, fields []row.Field) (hash keyindex.Digest, deletes bool) {
	if row.IsNull(data) {
		return hash, false
	}
	keyless := fields[0].ID == fields[1].ID || row.IsNull(row.At(data, fields, 1))
	value, _ := row.Cut(data, &fields[0])
	return keyindex.DigestOf(row.AppendKey(nil, fields[0].Kind, value)), keyless && row.DecodeValue(row.At(data, fields, 2), &fields[2]) == true
}

// findFormerDeletions finds those of the earlier keys that only the wanted records had, and counts them.
func (s *search) findFormerDeletions(ctx context.Context) error {
	history := s.eras[0].HistoryTable()
	if history == nil {
		return nil
	}
	wanted, fields := map[int]map[keyindex.Digest]int{}, history.Fields()
	for era := 1; era < len(s.eras); era++ {
		columns := []int{tables.ColumnOfFormerKey(history, s.eras[era])}
		if fields[columns[0]].Name == history.MergeKey[0] { // its keys may have stood in the column of any later key
			for _, other := range s.eras[1:] {
				columns = append(columns, tables.ColumnOfFormerKey(history, other))
			}
		}
		for _, column := range columns {
			if wanted[column] == nil {
				wanted[column] = map[keyindex.Digest]int{}
			}
			maps.Copy(wanted[column], s.earlier[era])
		}
	}
	s.former = FormerKeys{}
	for _, column := range slices.Sorted(maps.Keys(wanted)) {
		if err := s.findFormerIn(ctx, history, fields[column], wanted[column]); err != nil && !errors.Is(err, objects.ErrNotFound) {
			return err
		}
	}
	return nil
}

func (s *search) findFormerIn(ctx context.Context, history *tableplan.Table, column row.Field, wanted map[keyindex.Digest]int) error {
	fields, isKey := FormerFields(history, column), column.Name == history.MergeKey[0]
	deletions, ofToday := map[keyindex.Digest]int64{}, map[keyindex.Digest]bool{}
	err := scan.Each(ctx, s.lake.Objects, s.metadata[s.nameOf(history.Name)], fields, func(data []byte) error {
		hash, deletes := ReadFormer(data, fields)
		if _, is := wanted[hash]; is && deletes {
			deletions[hash]++
		} else if is && isKey {
			ofToday[hash] = true
		}
		return nil
	})
	found := map[keyindex.Digest]bool{}
	for hash, rows := range deletions {
		if !ofToday[hash] && (!isKey || !s.seen[hash]) {
			found[hash], s.Rows[history.Name] = true, s.Rows[history.Name]+rows
		}
	}
	if len(found) > 0 {
		s.former[column.ID] = found
	}
	return err
}
