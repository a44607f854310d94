package follow

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
)

// Erasure prints what an erasure of some keys takes. Unless it is a preview, it first waits for the rows to leave queries.
func Erasure(ctx context.Context, c *client.Client, e api.Erased, keys []string, asJSON bool) error {
	verb := "would erase"
	if e.ID != "" {
		err := await(func(marks []api.Mark) (api.Waited, error) {
			return client.Call(ctx, c, api.AwaitErasure, api.ErasureWait{ByID: api.ByID{ID: e.ID}, Marks: marks})
		})
		if ctx.Err() != nil {
			output.Note("The erasure %s is stored, and goes on.", e.ID)
		}
		if err != nil {
			return err
		}
		verb = "erased"
	}
	if asJSON {
		return output.JSON(e)
	}
	for _, tap := range e.Taps {
		parts := []string{counted(tap.Messages, "message") + " in raw"}
		for _, table := range slices.Sorted(maps.Keys(tap.Rows)) {
			parts = append(parts, counted(tap.Rows[table], "row")+" in "+table)
		}
		if tap.Quarantined > 0 {
			parts = append(parts, counted(tap.Quarantined, "row")+" in quarantine")
		}
		if err := output.Line("%s.%s: %s %s: %s", tap.Connection, tap.Tap, verb, counted(tap.Keys, "key"), strings.Join(parts, ", ")); err != nil {
			return err
		}
		if len(tap.Unmatched) > 0 {
			output.Warn("no message has " + someKeys(keys, tap.Unmatched) + "; the erasure keeps out any that comes later")
		}
		if len(tap.Former) > 0 {
			output.Warn("the counts have the records that had " + someKeys(keys, tap.Former) + " before the tap's key was changed")
		}
	}
	for _, note := range e.Notes {
		output.Note("%s", note)
	}
	if e.ID == "" {
		output.Note("Nothing was changed. Add --yes to erase.")
		return nil
	}
	return output.Line("The rows have left queries. `taplake erase status %s` says when their last byte has gone.", e.ID)
}

// someKeys names the first few of the keys with some indexes.
func someKeys(keys []string, indexes []int) string {
	const shown = 5
	var quoted []string
	for _, index := range indexes[:min(len(indexes), shown)] {
		quoted = append(quoted, strconv.Quote(keys[index]))
	}
	switch {
	case len(indexes) == 1:
		return "the key " + quoted[0]
	case len(indexes) > shown:
		return fmt.Sprintf("the keys %s and %d more", strings.Join(quoted, ", "), len(indexes)-shown)
	}
	return "the keys " + strings.Join(quoted, ", ")
}

// PrintForgotten prints what letting some keys in again has done, or would do.
func PrintForgotten(f api.Forgotten, keys []string, asJSON bool) error {
	if asJSON {
		return output.JSON(f)
	}
	if len(f.Unmatched) > 0 {
		output.Warn("no erasure lists " + someKeys(keys, f.Unmatched))
	}
	if f.Done {
		return output.Line("let in %s again", counted(f.Keys, "key"))
	}
	defer output.Note("Nothing was changed. Add --yes to do it.")
	return output.Line("would let in %s again", counted(f.Keys, "key"))
}

// PrintErasures prints how far some erasures have come.
func PrintErasures(all []api.Erasure, asJSON bool) error {
	if asJSON {
		return output.List(all, true, nil, nil)
	}
	if len(all) == 0 {
		output.Note("There are no erasures.")
	}
	for i, e := range all {
		if i > 0 {
			fmt.Println()
		}
		fmt.Printf("%s: %s\n", e.ID, e.State)
		say := func(name, text string) { fmt.Printf("  %-13s %s\n", name, output.Printable(text)) }
		say("requested", e.RequestedAt.Format(time.RFC3339))
		for _, p := range e.Taps {
			say("tap", fmt.Sprintf("%s.%s: %s with %s; %d kept out, %s dropped since",
				p.Connection, p.Tap, counted(p.Keys, "key"), counted(p.Messages, "message"), p.Listed, counted(p.Dropped, "record")))
			if p.Failure != "" {
				say("failure", p.Failure)
			}
		}
		if e.RemovedAt != nil {
			say("rows removed", e.RemovedAt.Format(time.RFC3339))
		}
		if e.GoneAt != nil {
			say("last byte", e.GoneAt.Format(time.RFC3339))
		}
		for _, text := range e.Waiting {
			say("waiting", text)
		}
		for _, text := range e.BeyondReach {
			say("beyond reach", text)
		}
	}
	return nil
}
