//go:build chaos

package chaos

import (
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"time"
)

// fault is something that goes wrong. It strikes, and after it has lasted it is mended.
type fault struct {
	kind, target string
	lasts        time.Duration
	strike, mend func()
}

func between(rng *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(rng.Int64N(int64(most-least)))
}

// kill is kill -9. One time in three the worker comes back without its local state.
func (s *storm) kill(w *worker) fault {
	forget := s.rng.IntN(3) == 0
	return fault{"kill -9", w.name, between(s.rng, 0, 2*time.Second), w.Kill, func() {
		if forget {
			if err := os.RemoveAll(w.Data); err != nil {
				s.t.Error(err)
			}
		}
		s.crew.restart(w)
	}}
}

// pause lasts until the group has given the worker's work to others, and then lets it go on where it was.
func (s *storm) pause(w *worker) fault {
	return fault{"SIGSTOP", w.name, sessionTimeout + between(s.rng, time.Second, 4*time.Second),
		func() { w.Signal(syscall.SIGSTOP) }, func() { w.Signal(syscall.SIGCONT) }}
}

// join adds a worker of w's stage, which later leaves again.
func (s *storm) join(w *worker) fault {
	var guest *worker
	return fault{"join", w.stage, between(s.rng, 3*time.Second, 6*time.Second),
		func() { guest = s.crew.hire(fmt.Sprint(w.name, "-guest"), w.stage) }, func() { s.crew.dismiss(guest) }}
}

// outage takes a service away: it crashes and starts again, or it hangs with its connections open.
func (s *storm) outage(service string, crash bool) fault {
	do := func(command string) func() {
		return func() {
			if _, err := s.cluster.Do(command, service); err != nil {
				s.t.Error(err)
			}
		}
	}
	if crash {
		return fault{service + " outage", "crash", between(s.rng, 0, 2*time.Second), do("crash"), do("start")}
	}
	return fault{service + " outage", "hang", between(s.rng, time.Second, 2*sessionTimeout), do("pause"), do("resume")}
}

// round is faults that overlap. It ends with an outage of Kafka or PostgreSQL, because both are needed
// to show that records are in flight when a fault strikes.
func (s *storm) round(number int, size size) (faults []fault) {
	rounds := 2 * size.outages
	victims := s.rng.Perm(len(s.crew.workers))
	kinds := []func(*worker) fault{s.kill, s.pause, s.join}
	planned := len(kinds) * size.workerFaults
	for n := planned * number / rounds; n < planned*(number+1)/rounds; n++ {
		faults = append(faults, kinds[n%len(kinds)](s.crew.workers[victims[len(faults)]]))
	}
	// Of each four rounds, two lose MinIO: one beside Kafka, and one beside PostgreSQL.
	if number%4 == 0 || number%4 == 3 {
		faults = append(faults, s.outage("minio", number%8 == 0 || number%8 == 7))
	}
	s.rng.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return append(faults, s.outage([]string{"postgres", "kafka"}[number%2], number%4 < 2))
}
