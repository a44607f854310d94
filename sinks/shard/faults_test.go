package shard_test

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/shard"
	"github.com/taplake/taplake/test/rig"
	"github.com/taplake/taplake/test/rig/lakerig"
)

const changelog = `"dataKind": "changelog"`

// faultFixture has a row committed, and a batch that touches every table not yet delivered. Its commit also
// moves the tail of the key log from the database to a file.
func faultFixture(t *testing.T) (*fixture, []lakerig.Placed) {
	r := newFixture(t, changelog, 1, 1<<20)
	r.send(message(1, `{"id": "a", "v": 1, "kids": [{"n": 1}, {"n": 2}]}`), message(1, `{"id": "b"}`))
	rig.Same(t, "files of the key log", len(r.tap.Open[0].KeyLog()), 0)
	return r, r.tap.Place(0, message(2, `{"id": "a", "v": 2, "kids": [{"n": 3}]}`), message(2, `{"id": "b"}`, "op=delete"), message(2, `{}`))
}

func (r *fixture) everything() string {
	return fmt.Sprint(r.Lines(r.tap.Table("t"), "id", "v"), r.Lines(r.tap.Table("t__kids"), "n"),
		r.Lines(r.tap.Raw(), "offset"), r.Lines(r.tap.Quarantine(), "source_offset"))
}

const (
	beforeBatch = "[a 1 b <nil>] [1 2] [0 1] []"
	afterBatch  = "[a 2] [3] [0 1 2 3 4] [4]"
)

// survive commits a batch under a fault, which heal ends. Whatever the commit reports, the tables must
// show all of the batch or none, and all of it exactly once after check has sent it again.
func (r *fixture) survive(messages []lakerig.Placed, heal func()) {
	r.Helper()
	r.tap.Deliver(messages)
	err := r.tap.Open[0].Commit(r.Context())
	heal()
	if got := r.everything(); got != afterBatch && (err == nil || got != beforeBatch) {
		r.Fatalf("after a commit that reported %v, the tables have %s", err, got)
	}
	if err != nil {
		r.crash(0)
	}
	r.tap.Deliver(messages)
	r.Commit()
	if got, load := r.everything(), r.load(2); got != afterBatch || load.Counts != (control.Counts{Changed: 1, Deleted: 1, Quarantined: 1}) {
		r.Fatalf("the tables have %s, and the load %+v", got, load)
	}
	rig.Same(r, "files of the key log", len(r.tap.Open[0].KeyLog()), 1)
	r.send(message(3, `{"id": "a", "v": 3}`))
	r.crash(0)
	r.send(message(4, `{"id": "a", "v": 2}`)) // which only the tail knows to be late
	r.want("id v", "a 3")
}

// patiences has one with which a commit tries again, and one with which it gives up.
var patiences = []time.Duration{time.Minute, time.Nanosecond}

// stride is how far apart the calls are that are made to fail.
func stride() int {
	if testing.Short() {
		return 5
	}
	return 1
}

func TestEachStorageCallOfACommitFails(t *testing.T) {
	for _, patience := range patiences {
		for _, fault := range []rig.Fault{rig.Before, rig.After} {
			t.Run(fmt.Sprint(patience, " ", fault), func(t *testing.T) {
				t.Parallel()
				for call, reached := 0, true; reached; call += stride() {
					r, messages := faultFixture(t)
					r.Lake.Patience = patience
					r.Files.FailCall(call, fault)
					r.survive(messages, func() {
						reached = r.Files.Calls() > call
						r.Files.SetRule(nil)
					})
					if !reached && call < 10 {
						t.Fatalf("a commit made only %d calls", call)
					}
				}
			})
		}
	}
}

func TestEachDatabaseCallOfACommitFails(t *testing.T) {
	lost := errors.New("connection lost")
	for _, patience := range patiences {
		for _, acts := range []bool{false, true} {
			t.Run(fmt.Sprint(patience, " acts=", acts), func(t *testing.T) {
				t.Parallel()
				for call, reached := 1, true; reached; call += stride() {
					r, messages := faultFixture(t)
					r.Lake.Patience = patience
					calls := 0
					r.tap.Deliver(messages)
					r.DB.Intercept(func(act func() error) error {
						if calls++; calls != call {
							return act()
						}
						if acts {
							return errors.Join(act(), lost)
						}
						return lost
					})
					r.survive(messages, func() { r.DB.Intercept(nil) })
					if reached = calls >= call; !reached && call < 10 {
						t.Fatalf("a commit made only %d calls", call-1)
					}
				}
			})
		}
	}
}

func TestASmallCommitStoresOnlyWhatIcebergNeeds(t *testing.T) {
	r := newFixture(t, changelog, 1, 1<<20)
	r.send(message(1, `{"id": "a", "v": 1, "kids": [{"n": 1}]}`))
	r.tap.Deliver(r.tap.Place(0, message(2, `{"id": "a", "v": 2, "kids": [{"n": 2}]}`)))
	r.Files.SetRule(nil)
	r.Must(r.tap.Open[0].Commit(t.Context()))
	const updated, appended = 6, 4 // data, its manifest, their list and the metadata; and deletes with theirs
	rig.Same(t, "calls to the store", r.Files.Calls(), 2*updated+appended)
}

type fullDisk struct{ objects.Store }

func (fullDisk) Put(context.Context, string, ...[]byte) error { return syscall.ENOSPC }

func TestAFullDiskLosesNothing(t *testing.T) {
	r, messages := faultFixture(t)
	folder := r.Lake.Objects
	r.Lake.Objects, r.Lake.Patience = fullDisk{folder}, time.Millisecond
	r.tap.Deliver(messages)
	if err := r.tap.Open[0].Commit(t.Context()); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the commit reported %v", err)
	}
	r.Lake.Objects = folder
	r.crash(0)
	r.survive(messages, func() {})
}

func TestTheEarlierOfTwoWritersIsFencedOff(t *testing.T) {
	r, messages := faultFixture(t)
	paused := r.tap.Open[0]
	defer paused.Close()
	r.tap.Deliver(messages)

	r.tap.Open[0] = r.tap.OpenShard(0)
	if err := paused.Commit(t.Context()); !errors.Is(err, control.ErrFenced) {
		t.Errorf("the earlier writer's commit reported %v", err)
	}
	r.survive(messages, func() {})
}

func TestReplayedBatchesAreTrimmed(t *testing.T) {
	r, messages := faultFixture(t)
	r.tap.Deliver(messages[:2])
	r.Commit()
	r.tap.Deliver(messages)
	r.tap.Deliver(messages[1:])
	r.Commit()
	if got := r.everything(); got != afterBatch {
		t.Errorf("the tables have %s", got)
	}
}

func TestAGapIsNeverSkipped(t *testing.T) {
	r, messages := faultFixture(t)
	if err := r.tap.Open[0].Apply(t.Context(), r.tap.Check(messages[1:])[0]); !errors.Is(err, shard.ErrGap) {
		t.Fatalf("a batch after a gap gave %v", err)
	}
	r.survive(messages, func() {})
}
