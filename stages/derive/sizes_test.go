package derive

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/test/derivetest"
	"github.com/taplake/taplake/test/rig"
)

func TestTrinoBroadcastsOnlyTapsThatAreKnownToBeSmall(t *testing.T) {
	r := newFixture(t, derivetest.Drive)
	r.send("bench.files", `{"id": "a", "owner": "u1"}`)
	var sizes access.Sizes
	small := func(after time.Duration) string {
		w, err := scope.Read(t.Context(), r.DB, r.Env.Taps, workspace)
		r.Must(err)
		var names []string
		for _, tap := range sizes.Small(t.Context(), &iceberg.Lake{DB: r.DB, Objects: r.Files}, w, time.Now().Add(after)) {
			names = append(names, tap.Name)
		}
		return strings.Join(names, " ")
	}
	rig.Same(t, "the small taps", small(0), "files")

	r.send("bench.files", `{"id": "b", "owner": "u1"}`)
	pointer, err := r.DB.Catalog.Get(t.Context(), control.TableName{Catalog: workspace, Namespace: "bench", Name: "files"})
	r.Must(err)
	metadata, err := r.Files.Get(t.Context(), pointer.Metadata)
	r.Must(err)
	r.Must(r.Files.Delete(t.Context(), pointer.Metadata))
	rig.Same(t, "the small taps, while the last count stands", small(0), "files")
	rig.Same(t, "the small taps, when none can be counted", small(time.Hour), "")

	large := fmt.Appendf(nil, `"total-records":"%d"`, limits.BroadcastRows+1)
	r.Must(r.Files.Put(t.Context(), pointer.Metadata, regexp.MustCompile(`"total-records":\s*"\d+"`).ReplaceAll(metadata, large)))
	rig.Same(t, "the small taps, when one has grown", small(time.Hour), "")
}
