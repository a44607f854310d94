package plugin

import (
	"time"

	"github.com/taplake/taplake/pipeline/spec/document"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// Raw says what the tap's raw table keeps.
type Raw struct {
	// Keep drops a message this long after it was superseded. The default is never.
	Keep DurationOrNever `json:"keep,omitempty"`
}

// Retention is how long the tap keeps what it has taken.
func (t *Tap) Retention() tableplan.Retention {
	return tableplan.Retention{Raw: time.Duration(max(t.Raw.Keep, 0)), Events: time.Duration(max(t.Keep, 0))}
}

func (v *validator) retention(at document.Place, tap *Tap) {
	switch {
	case tap.Keep <= 0:
	case tap.Kind() != tableplan.Event:
		v.problems.Add(at.Key("keep"), "drops whole days of events, and is only for a tap whose dataKind is event; "+
			"to drop superseded messages from raw, write it as raw: {keep: ...}")
	case tap.History:
		v.problems.Add(at.Key("keep"), "drops old events, which history would keep for good; remove one of the two")
	}
}
