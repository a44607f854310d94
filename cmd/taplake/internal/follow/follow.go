// Package follow waits for the loads, syncs and rebuilds that a verb has set going, and says what came of them.
package follow

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/api/health"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// remindEvery is how often a long wait says what it waits for, where no terminal shows it.
const remindEvery = 30 * time.Second

// reminder says what a wait is for: on a terminal all the time, and anywhere else now and then.
type reminder struct{ last time.Time }

// say shows status on a terminal. Anywhere else it adds detail, since the line stays.
func (r *reminder) say(status, detail string) {
	output.Status(status)
	if !output.IsTerminal(os.Stderr) && time.Since(r.last) >= remindEvery {
		output.Note("%s%s", status, detail)
		r.last = time.Now()
	}
}

// await repeats a wait, each time with the marks of the one before, until it is done.
func await(wait func([]api.Mark) (api.Waited, error)) error {
	waiting := reminder{time.Now()}
	defer output.Status("")
	var marks []api.Mark
	for warned := false; ; {
		waited, err := wait(marks)
		if err != nil || waited.Done {
			return err
		}
		marks = waited.Marks
		var detail string
		if waited.Problem != "" {
			if detail = "; " + output.Printable(waited.Problem); !warned {
				output.Status("")
				output.Warn("the wait goes on, but " + waited.Problem)
				warned = true
			}
		}
		waiting.say(fmt.Sprint("waiting for ", waited.WaitingFor), detail)
	}
}

// Taps returns once every stage is done with what Kafka holds of some taps now.
func Taps(ctx context.Context, c *client.Client, taps api.TapFilter) error {
	return await(func(marks []api.Mark) (api.Waited, error) {
		return client.Call(ctx, c, api.AwaitTaps, api.TapsWait{TapFilter: taps, Marks: marks})
	})
}

// Sync shows a sync's progress until it ends.
func Sync(ctx context.Context, c *client.Client, s api.Sync) (_ api.Sync, err error) {
	pauses := backoff.ExponentialBackOff{InitialInterval: 10 * time.Millisecond, Multiplier: 1.25, MaxInterval: 500 * time.Millisecond}
	waiting := reminder{time.Now()}
	defer output.Status("")
	for {
		if s, err = client.Call(ctx, c, api.GetSync, s.Path()); err != nil || !s.Open() {
			return s, err
		}
		const lead = "; last warning: "
		waiting.say(formatProgress(s), strings.TrimSuffix(lead+s.Warning, lead))
		worker.Sleep(ctx, pauses.NextBackOff())
	}
}

func formatProgress(s api.Sync) string {
	tap := s.Path().String()
	if s.State == control.SyncQueued {
		return tap + ": waiting for a sync worker with a free slot, or for the sync before"
	}
	text := fmt.Sprintf("%s: %d records in %d requests, %.0fs", tap, s.Records, s.Requests, s.Seconds)
	if s.Parents > 0 {
		text += fmt.Sprintf(", %d parents", s.Parents)
	}
	return text
}

// Load returns when every stage is done with a load that has ended, and prints its counts.
func Load(ctx context.Context, c *client.Client, path api.LoadPath) error {
	reply, err := awaitLoad(ctx, c, path)
	if err == nil {
		printLoad(path, reply)
	}
	return err
}

func awaitLoad(ctx context.Context, c *client.Client, path api.LoadPath) (reply api.LoadWaited, err error) {
	err = await(func(marks []api.Mark) (_ api.Waited, err error) {
		reply, err = client.Call(ctx, c, api.AwaitLoad, api.LoadWait{LoadPath: path, Marks: marks})
		return reply.Waited, err
	})
	return reply, err
}

func printLoad(path api.LoadPath, reply api.LoadWaited) {
	load, tap := reply.Load, output.Printable(path.String())
	fmt.Printf("%s: load %d: %s\n", tap, load.Load, Counts(load.Counts))
	if len(reply.Nulled) > 0 {
		output.Note("Rows with a value that failed the check and is null: %s. Their column %s says why.", Largest(reply.Nulled), tableplan.ValidationColumn)
	}
	if load.Quarantined > 0 {
		output.Note("`taplake quarantine list %s` shows what was refused, and why.", tap)
	}
	if load.Erased > 0 {
		output.Note("Records for erased keys are dropped. `taplake erase forget %s KEY` lets a key in again.", tap)
	}
	switch load.State {
	case control.LoadHeld:
		output.Warn(heldAdvice(tap, load))
	case control.LoadDismissed:
		output.Note("The load is dismissed, and deletes nothing.")
	case control.LoadShort:
		output.Warn("the load ended with fewer records than were sent, so it deletes nothing")
	}
}

// Ruling is Load for a held load that has just had its ruling. That stands whatever becomes of the wait, so a wait
// that fails is no error: one would say that nothing will be deleted.
func Ruling(ctx context.Context, c *client.Client, path api.LoadPath, ruled api.Load) error {
	reply, err := awaitLoad(ctx, c, path)
	if err == nil && reply.Load.State == control.LoadDismissed { // its counts are as they were, and say nothing of what was kept
		return output.Line("%s: load %d is dismissed, which keeps %s", path.TapPath, path.Load, counted(ruled.WouldDelete, "row"))
	}
	if err == nil {
		printLoad(path, reply)
		return nil
	}
	if ctx.Err() == nil {
		defer output.Warn(fmt.Sprint("could not wait for that: ", err))
	}
	return output.Line("%s: load %d is %s, which takes effect once the tap runs and merge gets to it", path.TapPath, path.Load, ruled.Ruling)
}

// PendingChange warns that a replay did not use the plan that waits for approval. It is only advice, so a failure is passed over.
func PendingChange(ctx context.Context, c *client.Client, replay api.Rebuild) {
	waiting, _ := client.List(ctx, c, api.ListRebuilds, api.RebuildsRequest{States: []string{string(control.PendingApproval), string(control.Halted)}})
	for _, r := range waiting {
		if r.TapID == replay.TapID {
			output.Note("The rebuild %s is %s, so the replay did not use its plan. It checks the refused records again when it runs.", r.ID, r.State)
		}
	}
}

// Counts spells out what became of records.
func Counts(c control.Counts) string {
	text := fmt.Sprintf("%d new, %d changed, %d unchanged, %d stale, %d deleted, %d quarantined",
		c.New, c.Changed, c.Unchanged, c.Stale, c.Deleted, c.Quarantined)
	if c.Erased > 0 {
		text += fmt.Sprintf(", %d dropped as erased", c.Erased)
	}
	return text
}

func heldAdvice(tap string, load api.Load) string {
	return health.HeldAdvice(tap, load.Load, output.Printable(load.HeldBecause), load.WouldDelete)
}

// shownCounts is how many reasons or undeclared fields are spelled out. `status --json` has them all.
const shownCounts = 10

// Largest spells out the largest counts, with their names.
func Largest(counts map[string]int64) string {
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	var parts []string
	for _, name := range names[:min(len(names), shownCounts)] {
		parts = append(parts, fmt.Sprintf("%s (%d)", name, counts[name]))
	}
	if len(names) > shownCounts {
		parts = append(parts, fmt.Sprintf("and %d more", len(names)-shownCounts))
	}
	return strings.Join(parts, ", ")
}

// Rebuild prints a rebuild's state: at once, or with wait after its swap.
func Rebuild(ctx context.Context, c *client.Client, r api.Rebuild, wait bool) (err error) {
	if wait {
		if r, err = Swap(ctx, c, r); err != nil {
			return err
		}
	}
	if r.State == string(control.PendingApproval) {
		defer output.Note("Queries read the tables as they are until you run: taplake rebuild approve %s", r.ID)
	}
	return output.Line("rebuild %s of %s.%s is %s", r.ID, r.Connection, r.Tap, r.State)
}

// Swap returns once queries read a rebuild's tables, and the later stages have caught up with them.
func Swap(ctx context.Context, c *client.Client, r api.Rebuild) (api.Rebuild, error) {
	err := await(func([]api.Mark) (waited api.Waited, err error) {
		r, err = client.Call(ctx, c, api.AwaitRebuild, api.ByID{ID: r.ID})
		what := strings.TrimSpace(fmt.Sprintf("rebuild %s: %s %s %s", r.ID, r.State, Replayed(r), r.Message))
		return api.Waited{Done: !control.RebuildState(r.State).Runs(), WaitingFor: what}, err
	})
	if err != nil {
		return r, err
	}
	if !control.RebuildState(r.State).Serves() {
		message := r.Message
		if len(r.Losses) > 0 {
			message = fmt.Sprintf("%s (%s)", message, Losses(r))
		}
		return r, fmt.Errorf("rebuild %s is %s: %s; queries still read the tables as they were", r.ID, r.State, message)
	}
	if len(r.Losses) > 0 {
		output.Note("The rebuild lost %s. The raw table still has their records.", Losses(r))
	}
	return r, Taps(ctx, c, api.TapFilter{Connection: r.Connection, Tap: r.Tap})
}

// Losses says what a rebuild's tables lack of the ones before.
func Losses(r api.Rebuild) string {
	var each []string
	for _, loss := range r.Losses {
		each = append(each, loss.String())
	}
	return strings.Join(each, "; ")
}

// Replayed says how far a rebuild has come. It is empty before its start.
func Replayed(r api.Rebuild) string {
	if r.Total == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %d", r.Replayed, r.Total)
}
