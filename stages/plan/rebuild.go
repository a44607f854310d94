package plan

import (
	"strings"

	"github.com/taplake/taplake/pipeline/plugin"
)

// holdForRebuild deals with a step whose change needs a rebuild: it refuses it.
func (step *Step) holdForRebuild(problems *plugin.Problems) {
	problems.Add(step.at, "the change to %s needs a rebuild of its stored tables (%s: %s); undo it, or apply the plugin as a new connection",
		step.Tap.Name, step.Change.Class, strings.Join(step.Change.Reasons(), "; "))
}
