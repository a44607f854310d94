package finder

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/sinks/search"
)

// openParts tells a question which parts of an index the reader can open. It is nil if there is no reader.
func (s *searching) openParts(ctx context.Context, src *source) func(*search.Roster) (*roaring.Bitmap, error) {
	if s.Reader == nil {
		return nil
	}
	return func(roster *search.Roster) (*roaring.Bitmap, error) {
		list := roster.Keep(func() any {
			var rows []access.Version
			for key, version := range roster.Parts() {
				rows = append(rows, access.Version{Key: key, LoadedAt: version})
			}
			return access.NewRowList(src.tap.Connection, src.tap.Name, rows)
		})
		return s.Reader.OpenAmong(ctx, list.(*access.RowList))
	}
}
