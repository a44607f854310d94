//go:build chaos

package chaos

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/taplake/taplake/test/harness"
)

// crew is the workers that faults may strike.
type crew struct {
	t       *testing.T
	cluster *harness.Cluster
	workers []*worker
}

// worker is a place in the crew, which one process after another holds.
type worker struct {
	name, stage string
	*harness.Process
}

func newCrew(t *testing.T, c *harness.Cluster) *crew {
	crew := &crew{t: t, cluster: c}
	for _, stage := range slices.Sorted(maps.Keys(stages)) {
		for i := range stages[stage] {
			crew.workers = append(crew.workers, crew.hire(fmt.Sprint(stage, "-", i), stage))
		}
	}
	crew.revive()
	return crew
}

func (c *crew) hire(name, stage string) *worker {
	return &worker{name, stage, c.cluster.Start(name, "worker", stage)}
}

func (c *crew) restart(w *worker) { *w = *c.hire(w.name, w.stage) }

// revive waits until every worker is ready. As a supervisor would, it starts again those that gave up,
// which a worker may do when it starts during an outage.
func (c *crew) revive() {
	for _, w := range c.workers {
		harness.Eventually(c.t, patience, func() error {
			if w.Ended() {
				c.t.Logf("%s ended, and is started again: %s", w.name, w.Tail(1))
				c.restart(w)
			}
			_, err := harness.Get(w.URL+"/readyz", "")
			return err
		})
	}
}

// dismiss sends SIGTERM, which must end a worker even during an outage.
func (c *crew) dismiss(w *worker) {
	w.Signal(syscall.SIGTERM)
	for deadline := time.Now().Add(patience); !w.Ended(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Errorf("%s still runs %s after SIGTERM", w.name, patience)
			return
		}
	}
}

var crash = regexp.MustCompile(`(?m)^(panic: |fatal error: ).*|a stage panicked.*`)

// stop drains every worker, and fails the test if any process ever crashed by itself.
func (c *crew) stop() {
	for _, w := range c.workers {
		w.Stop()
	}
	for _, log := range harness.Must(filepath.Glob(filepath.Join(c.cluster.Dir, "*.log"))).Get(c.t) {
		if line := crash.Find(harness.Must(os.ReadFile(log)).Get(c.t)); line != nil {
			c.t.Errorf("%s: %s", log, line)
		}
	}
}
