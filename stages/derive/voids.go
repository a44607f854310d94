package derive

import (
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
)

// writeVoids replaces a row's rows in access.voided. Most rows have none, and a first round need not say so, since it
// ends by dropping all that it has not written.
func (d *rowDeriver) writeVoids(out *tables.Writer, t *scope.Tap, r *facts.Row) {
	voids := r.Voids
	if r.Withheld == string(control.Stale) || r.Withheld == string(control.Unfilled) {
		voids = nil // that holds for every row of the tap, and its standing says so
	}
	for _, parent := range r.Parents {
		if parent.UnlessOwnGrants && r.Restricted && !r.Closed {
			on := facts.Resource{Tap: t.Name, Key: r.Key}
			voids = append(voids, facts.Void{What: facts.VoidParent, On: on, Target: parent.Token(), Reason: "the row's own grants replace it"})
		}
	}
	if len(voids) == 0 && !d.started {
		return
	}
	out.Begin(tables.Voided, t.Connection, t.Name, r.Source)
	for _, v := range voids {
		var subject string
		if v.Subject.Kind != "" {
			subject = v.Subject.Token()
		}
		out.Row().Text(v.What, v.On.Tap, v.On.Key, subject, v.Target, v.Reason, r.Withheld)
	}
	out.End()
}
