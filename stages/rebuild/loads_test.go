package rebuild

import (
	"fmt"
	"slices"
	"testing"

	"github.com/taplake/taplake/pipeline/batch"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/record"
)

func TestLoadEventsKeepTheirOrderAcrossRounds(t *testing.T) {
	var e loadEvents
	confirmed := control.Load{ID: 1, State: control.LoadDone, EndedAt: 5, ConfirmedAt: 9}
	e.follow([]control.Load{{ID: 3, State: control.LoadOpen}, {ID: 2, State: control.LoadDone, EndedAt: 9}, confirmed})
	e.open = []openEnd{{End: batch.End{Load: 3}}}
	e.schedule(2, record.LoadEnd{})
	e.follow([]control.Load{{ID: 3, State: control.LoadDone, EndedAt: 9}})
	e.schedule(1, record.LoadEnd{}) // only the first round told of it
	e.follow([]control.Load{confirmed})

	var got []string
	for _, event := range e.due {
		got = append(got, fmt.Sprintf("%d at %d, end %t", event.load, event.at, event.end != nil))
	}
	want := []string{"1 at 5, end true", "2 at 9, end true", "3 at 9, end true", "1 at 9, end false"}
	if !slices.Equal(got, want) || len(e.open) > 0 {
		t.Errorf("got %q with %d open, want %q", got, len(e.open), want)
	}
}
