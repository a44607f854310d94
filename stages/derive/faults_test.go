package derive

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/spec/document"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/plan"
	"github.com/taplake/taplake/stages/rebuild"
	"github.com/taplake/taplake/test/derivetest"
	"github.com/taplake/taplake/test/rig"
	"github.com/taplake/taplake/test/rig/lakerig"
)

// history puts an organisation through the real stages, a load at a time, with faults among them.
type history struct {
	*fixture
	org    *derivetest.Org
	random *rand.Rand
	load   int64
	// derived is what the model opened when derive last caught up.
	derived []string
}

func TestReadersSeeNothingMoreUnderFaults(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := newHistory(t, seed)
			events := []func(tap string){h.wholeLoad, h.failingParent, h.heldLoad, h.refusedVersion, h.rebuild, h.lostDerivedFile, h.lostFile}
			opened := 0
			for step := range 3 * len(events) {
				tap := derivetest.Taps()[h.random.IntN(len(derivetest.Taps()))]
				t.Logf("event %d on %s", step%len(events), tap)
				events[step%len(events)](tap)
				if h.sample(); h.random.IntN(3) > 0 { // else derive stays stopped through the next
					h.catchUp()
				}
				if opened += len(h.derived); t.Failed() {
					return
				}
			}
			if opened == 0 {
				t.Error("no reader could ever open a row")
			}
			h.catchUp()
			h.agreesWithAFreshStart("docs.files")
		})
	}
}

func newHistory(t *testing.T, seed uint64) *history {
	h := &history{fixture: newFixture(t), org: derivetest.NewOrg(seed), random: rand.New(rand.NewPCG(seed, 2))}
	h.Start(plan.Name, check.Name, merge.Name, rebuild.Name)
	listed := strings.NewReplacer("    schema:\n", fmt.Sprintf("    dataKind: snapshot\n    deletionSemantics: by_absence\n    shards: %d\n    schema:\n", 1+seed%2))
	for connection, plugin := range map[string][]byte{"docs": derivetest.Docs, "hub": derivetest.Hub} {
		parsed, err := document.Parse([]byte(listed.Replace(string(plugin))), document.Place{})
		h.Must(err)
		h.Apply(connection, string(parsed.JSON()))
	}
	for _, tap := range derivetest.Taps() {
		h.org.ChangeIn(tap, 25, nil)
		h.wholeLoad(tap)
	}
	h.catchUp()
	return h
}

func nameOf(tap string) string { return derivetest.ConnectionOf(tap) + "." + tap }

func parentOf(key string) string { return fmt.Sprint("p", key[len(key)-1]%2) }

// modelled lists what the model opens, as seen does.
func (h *history) modelled() (open []string) {
	for _, email := range derivetest.Readers {
		for _, tap := range sampledTaps {
			for _, key := range h.org.Open(email, tap) {
				open = append(open, lakerig.Line(email, tap, key))
			}
		}
	}
	return open
}

// sample checks that each row which a reader sees was open to them when derive last caught up, or is now.
func (h *history) sample() {
	h.Helper()
	allowed := append(h.modelled(), h.derived...)
	for _, line := range h.seen() {
		if !slices.Contains(allowed, line) {
			h.Errorf("%s opens, and neither the state before nor the state after has that", line)
		}
	}
}

// catchUp samples after each of derive's steps, some of which fail or are a new worker's.
func (h *history) catchUp() {
	h.Helper()
	if h.random.IntN(4) == 0 {
		h.store.FailCall(h.random.IntN(30), rig.After)
		_, _ = h.worker.step(h.Context()) // whether it meets the fault or not, it must open nothing
		h.store.SetRule(nil)
		h.sample()
		h.restart()
	}
	for worked := true; worked; h.sample() {
		var err error
		worked, err = h.worker.step(h.Context())
		h.Must(err)
	}
	h.agreesWith(h.org)
	h.derived = h.modelled()
}

// list sends the rows of a tap that are wanted as one full load. One that is held only for having none is confirmed.
func (h *history) list(tap string, end record.LoadEnd, wanted func(key string) bool) {
	h.load++
	end.Full = true
	var messages []record.Message
	for _, row := range h.org.Listing(tap) {
		if wanted(row.Key) {
			messages = append(messages, rig.Message(string(row.Value), "load="+strconv.FormatInt(h.load, 10), "parent="+parentOf(row.Key)))
		}
	}
	h.Send(nameOf(tap), append(messages, endOf(h.load, end))...)
	if len(messages) == 0 && end.Doubt == "" {
		h.decideLoad(tap, control.RuledConfirmed)
	}
}

func (h *history) wholeLoad(tap string) {
	h.org.ChangeIn(tap, 1+h.random.IntN(4), nil)
	h.org.Release(tap, derivetest.Held|derivetest.Refused|derivetest.Unread)
	h.list(tap, record.LoadEnd{}, func(string) bool { return true })
}

// failingParent changes the rows of one parent, while the other has failed for an hour or for days.
func (h *history) failingParent(tap string) {
	h.wholeLoad(tap)
	h.catchUp()
	healthy := func(key string) bool { return parentOf(key) == "p0" }
	failing := []time.Duration{time.Hour, 48 * time.Hour}[h.random.IntN(2)]
	h.org.ChangeIn(tap, 3, healthy)
	h.list(tap, record.LoadEnd{Unread: []record.Unread{{Parent: "p1", Since: time.Now().Add(-failing).UnixMilli()}}}, healthy)
	for _, key := range derivetest.Keys(tap) {
		if !healthy(key) && failing > time.Hour {
			h.org.Withhold(tap, key, derivetest.Unread)
		}
	}
}

// heldLoad leaves out some rows in a load that is held, which an operator then confirms, dismisses or leaves.
func (h *history) heldLoad(tap string) {
	h.wholeLoad(tap)
	h.catchUp()
	absent := slices.DeleteFunc(derivetest.Keys(tap), func(string) bool { return h.random.IntN(2) == 0 })
	h.list(tap, record.LoadEnd{Doubt: "a test"}, func(key string) bool { return !slices.Contains(absent, key) })
	for _, key := range absent {
		h.org.Withhold(tap, key, derivetest.Held)
	}
	h.catchUp()
	switch h.random.IntN(3) {
	case 0:
		h.decideLoad(tap, control.RuledDismissed)
		h.org.Release(tap, derivetest.Held)
	case 1:
		h.decideLoad(tap, control.RuledConfirmed)
		for _, key := range absent {
			h.org.Delete(tap, key)
		}
	}
}

func (h *history) refusedVersion(tap string) {
	for _, row := range h.org.Listing(tap) {
		if h.random.IntN(3) == 0 {
			h.Send(nameOf(tap), tooDeep(string(row.Value), strconv.FormatInt(h.load, 10)))
			h.org.Withhold(tap, row.Key, derivetest.Refused)
		}
	}
}

func (h *history) rebuild(tap string) {
	before := h.Tap(nameOf(tap))
	requested, err := rebuild.Request(h.Context(), h.Env, before.ID)
	h.Must(err)
	_, err = rebuild.Approve(h.Context(), h.Env, requested.ID, rebuild.Approval{Hash: requested.Hash, AcceptLoss: true})
	h.Must(err)
	rig.Eventually(h, "the swap", func() bool { return h.Tap(nameOf(tap)).Generation > before.Generation })
	for _, line := range h.seen() {
		if strings.Fields(line)[1] == tap {
			h.Errorf("%s opens under the access of the generation before", line)
		}
	}
}

func (h *history) lostDerivedFile(string) {
	h.Lose(tables.All[h.random.IntN(len(tables.All))].In(workspace), lakerig.Part(h.random.IntN(3)))
	h.restart()
}

// lostFile takes a file from a tap that no sample reads, has derive meet that, and mends it with a rebuild.
func (h *history) lostFile(tap string) {
	if slices.Contains(sampledTaps, tap) {
		tap = "users"
	}
	h.Lose(h.Tap(nameOf(tap)).Table(tap), lakerig.Data)
	h.restart()
	h.wholeLoad("groups")
	h.derive()
	h.sample()
	if closed := h.progress().Standings[h.Tap(nameOf(tap)).ID].Closed; closed != control.Unreadable {
		h.Errorf("the tap that lost a file is %q", closed)
	}
	h.derived = append(h.derived, h.modelled()...)
	h.rebuild(tap)
}

func (h *history) decideLoad(tap string, ruling control.Ruling) {
	_, err := h.DB.Loads.Rule(h.Context(), h.Tap(nameOf(tap)).ID, h.load, ruling)
	h.Must(err)
	h.Env.Announce(h.Context(), h.Tap(nameOf(tap)).ID)
	rig.Eventually(h, "merge acts on the decision", func() bool {
		held, err := h.DB.Loads.List(h.Context(), h.Tap(nameOf(tap)), control.LoadFilter{ID: h.load, Held: true})
		return err == nil && len(held) == 0
	})
}
