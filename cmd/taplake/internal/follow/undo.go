package follow

import (
	"context"
	"fmt"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
	"github.com/taplake/taplake/pipeline/control"
)

// Undo prints what an undo would do or, if it is confirmed, waits for it and prints what it did.
func Undo(ctx context.Context, c *client.Client, u api.UndoReply, asJSON bool) error {
	if err := awaitUndo(ctx, c, &u); err != nil {
		return err
	}
	tap := u.Connection + "." + u.Tap
	switch {
	case u.Confirmed && u.State != api.Undone && u.State != api.UndoWaiting:
		return fmt.Errorf("undo %s is %s: %s; queries still read the tables as they were", u.ID, u.State, u.Message)
	case u.State == api.Undone && u.Message != "":
		return fmt.Errorf("undo %s has not taken back the messages that were still in Kafka: %s; undo them again", u.ID, u.Message)
	case asJSON:
		return output.JSON(u)
	}
	if u.Unnamed > 0 {
		defer output.Warn(fmt.Sprintf("this leaves %s with no load header that had been given the load's number; --between or --offsets picks those",
			counted(u.Unnamed, "message")))
	}
	if u.Confirmed {
		if u.State == api.UndoWaiting {
			defer output.Warn(u.Message)
		}
		defer noteHeld(ctx, c, u.Undo)
		return output.Line("%s: undo %s took back %s", tap, u.ID, undoCounts(u.Undo))
	}
	defer output.Note("Nothing has changed. Add --yes to do it.")
	if u.Backlog > 0 {
		defer output.Note("Kafka holds %s that the tap has yet to take. Those that match would be undone once it has.", counted(u.Backlog, "message"))
	}
	if u.Shared > 0 {
		defer output.Note("An earlier undo has taken back %d of them already.", u.Shared)
	}
	return output.Line("%s: would take back %s", tap, undoCounts(u.Undo))
}

// Revert is Undo for a revert.
func Revert(ctx context.Context, c *client.Client, u api.UndoReply, asJSON bool) error {
	if err := awaitUndo(ctx, c, &u); err != nil {
		return err
	}
	tap := u.Connection + "." + u.Tap
	switch {
	case u.Confirmed && u.State != api.Reverted:
		return fmt.Errorf("undo %s is not reverted: %s; queries still read the tables as they were", u.ID, u.Message)
	case asJSON:
		return output.JSON(u)
	case !u.Confirmed && u.State != api.Reverted:
		defer output.Note("Nothing has changed. Add --yes to do it.")
	}
	if u.Shared > 0 {
		defer output.Note("Another undo still leaves out %d of them.", u.Shared)
	}
	if u.State != api.Reverted {
		return output.Line("%s: would bring back %s", tap, undoCounts(u.Undo))
	}
	defer noteHeld(ctx, c, u.Undo)
	return output.Line("%s: undo %s is reverted, which brought back %s", tap, u.ID, undoCounts(u.Undo))
}

func awaitUndo(ctx context.Context, c *client.Client, u *api.UndoReply) error {
	if !u.Confirmed {
		return nil
	}
	return await(func(marks []api.Mark) (api.Waited, error) {
		reply, err := client.Call(ctx, c, api.AwaitUndo, api.UndoWait{ByID: api.ByID{ID: u.ID}, Marks: marks})
		if u.Undo = reply.Undo; u.State == api.Undone {
			u.Backlog = 0
		}
		return reply.Waited, err
	})
}

// noteHeld warns of recent loads that are held, which an undo or a revert may have brought about. It is only advice, so a failure is passed over.
func noteHeld(ctx context.Context, c *client.Client, u api.Undo) {
	tap := api.TapPath{Connection: u.Connection, Tap: u.Tap}
	page, _ := client.Call(ctx, c, api.ListLoads, api.LoadsRequest{TapPath: tap})
	for _, load := range page.Items {
		if load.State == control.LoadHeld {
			output.Warn(heldAdvice(tap.String(), load))
		}
	}
}

func undoCounts(u api.Undo) string {
	text := counted(u.Messages, "message") + " of " + counted(u.Keys, "key")
	if u.Loads > 0 {
		text += " in " + counted(int64(u.Loads), "load")
	}
	return text + " (" + u.Of + ")"
}

func counted[N int | int64](n N, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}
