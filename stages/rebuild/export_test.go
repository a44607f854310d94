package rebuild

import (
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
)

// Due is the choice of the rebuild that runs next.
var Due = due

// Stepper gives the stage's step, for a test that stops between two states.
func Stepper(t *testing.T, env *worker.Env, lake *iceberg.Lake) func(tapID string) (time.Duration, error) {
	dir := t.TempDir()
	s := &stage{env, lake, keyindex.NewPool(dir, 1<<20), dir, make(chan struct{}, 1), smallTable}
	t.Cleanup(s.indexes.Close)
	return func(tapID string) (time.Duration, error) { return s.step(t.Context(), tapID) }
}

// TakeAllForLarge has every tap that has two rows rebuilt as a large one is.
func (o *Options) TakeAllForLarge() { o.smallTable = 1 }
