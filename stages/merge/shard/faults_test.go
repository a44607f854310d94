package shard

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/objects/objectstest"
)

const changelog = `"dataKind": "changelog"`

// faultRig has a row committed, and a batch that touches every table not yet delivered.
func faultRig(t *testing.T) (*rig, []sent) {
	r := newRig(t, changelog, 1, 1<<20)
	r.send(message(1, `{"id": "a", "v": 1, "kids": [{"n": 1}, {"n": 2}]}`), message(1, `{"id": "b"}`))
	return r, r.produce(0, message(2, `{"id": "a", "v": 2, "kids": [{"n": 3}]}`), message(2, `{"id": "b"}`, "op=delete"), message(2, `{}`))
}

func (r *rig) everything() string {
	return fmt.Sprint(r.rows(r.tap.Table("t"), "id", "v"), r.rows(r.tap.Table("t__kids"), "n"),
		r.rows(r.tap.Raw(), "offset"), r.rows(r.tap.Quarantine(), "source_offset"))
}

const (
	beforeBatch = "[a 1 b null] [1 2] [0 1] []"
	afterBatch  = "[a 2] [3] [0 1 2 3 4] [4]"
)

// survive commits a batch under a fault, which heal ends. Whatever the commit reports, the tables must
// show all of the batch or none, and all of it exactly once after check has sent it again.
func (r *rig) survive(messages []sent, heal func()) {
	r.t.Helper()
	r.deliver(messages)
	err := r.shards[0].Commit(r.t.Context())
	heal()
	if got := r.everything(); got != afterBatch && (err == nil || got != beforeBatch) {
		r.t.Fatalf("after a commit that reported %v, the tables have %s", err, got)
	}
	if err != nil {
		r.crash(0)
	}
	r.deliver(messages)
	r.commit()
	if got, load := r.everything(), r.load(2); got != afterBatch || load.Counts != (control.Counts{Changed: 1, Deleted: 1, Quarantined: 1}) {
		r.t.Fatalf("the tables have %s, and the load %+v", got, load)
	}
	r.send(message(3, `{"id": "a", "v": 3}`))
	r.want("id v", "a 3")
}

// patiences has one with which a commit tries again, and one with which it gives up.
var patiences = []time.Duration{time.Minute, time.Nanosecond}

func TestEachStorageCallOfACommitFails(t *testing.T) {
	for _, patience := range patiences {
		for _, fault := range []objectstest.Fault{objectstest.Before, objectstest.After} {
			t.Run(fmt.Sprint(patience, " ", fault), func(t *testing.T) {
				t.Parallel()
				for call, reached := 0, true; reached; call++ {
					r, messages := faultRig(t)
					store := objectstest.Wrap(r.lake.Objects)
					r.lake.Objects, r.lake.Patience = store, patience
					store.FailCall(call, fault)
					r.survive(messages, func() {
						reached = store.Calls() > call
						store.SetRule(nil)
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
				for call, reached := 1, true; reached; call++ {
					r, messages := faultRig(t)
					r.lake.Patience = patience
					calls := 0
					r.deliver(messages)
					r.lake.DB.Intercept(func(act func() error) error {
						if calls++; calls != call {
							return act()
						}
						if acts {
							return errors.Join(act(), lost)
						}
						return lost
					})
					r.survive(messages, func() { r.lake.DB.Intercept(nil) })
					if reached = calls >= call; !reached && call < 10 {
						t.Fatalf("a commit made only %d calls", call-1)
					}
				}
			})
		}
	}
}

type fullDisk struct{ objects.Store }

func (fullDisk) Put(context.Context, string, ...[]byte) error { return syscall.ENOSPC }

func TestAFullDiskLosesNothing(t *testing.T) {
	r, messages := faultRig(t)
	folder := r.lake.Objects
	r.lake.Objects, r.lake.Patience = fullDisk{folder}, time.Millisecond
	r.deliver(messages)
	if err := r.shards[0].Commit(t.Context()); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the commit reported %v", err)
	}
	r.lake.Objects = folder
	r.crash(0)
	r.survive(messages, func() {})
}

func TestTheEarlierOfTwoWritersIsFencedOff(t *testing.T) {
	r, messages := faultRig(t)
	paused := r.shards[0]
	defer paused.Close()
	r.deliver(messages)

	r.shards[0] = r.open(0)
	if err := paused.Commit(t.Context()); !errors.Is(err, control.ErrFenced) {
		t.Errorf("the earlier writer's commit reported %v", err)
	}
	r.survive(messages, func() {})
}

func TestReplayedBatchesAreTrimmed(t *testing.T) {
	r, messages := faultRig(t)
	r.deliver(messages[:2])
	r.commit()
	r.deliver(messages)
	r.deliver(messages[1:])
	r.commit()
	if got := r.everything(); got != afterBatch {
		t.Errorf("the tables have %s", got)
	}
}

func TestAGapIsNeverSkipped(t *testing.T) {
	r, messages := faultRig(t)
	if err := r.shards[0].Apply(t.Context(), r.check(messages[1:])[0]); !errors.Is(err, ErrGap) {
		t.Fatalf("a batch after a gap gave %v", err)
	}
	r.survive(messages, func() {})
}
