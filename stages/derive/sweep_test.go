package derive

import (
	"fmt"
	"time"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// sweepAgrees checks that a reader's sweep of a tap's rows opens just those that a climb from each does. A list is kept for
// as long as its rows stay the same, so that what it remembers is checked too.
func (r *fixture) sweepAgrees(reader *access.Reader, connection, tap string) {
	r.Helper()
	t := reader.Workspace().Connection(connection).Tap(tap)
	var rows []access.Version
	for _, values := range r.Rows(t.Table(t.Plan.Main().Name), t.Plan.Main().MergeKey[0], tableplan.LoadedAtColumn) {
		rows = append(rows, access.Version{Key: fmt.Sprint(values[0]), LoadedAt: values[1].(time.Time).UnixMicro()})
	}
	name := fmt.Sprint(connection, tap, rows)
	if r.lists[name] == nil {
		r.lists[name] = access.NewRowList(connection, tap, rows)
	}
	climbed, err := reader.CanOpen(r.Context(), connection, tap, rows)
	r.Must(err)
	swept, err := reader.OpenAmong(r.Context(), r.lists[name])
	r.Must(err)
	for i, open := range climbed {
		if swept.ContainsInt(i) != open {
			r.Errorf("that %s.%s %v opens is %t by a climb, and not by a sweep", connection, tap, rows[i], open)
		}
	}
}
