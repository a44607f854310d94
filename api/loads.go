package api

import (
	"net/http"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/worker"
)

// Load is what became of a load.
type Load struct {
	Load    int64             `json:"load"`
	State   control.LoadState `json:"state" doc:"open, held, short or done"`
	Full    bool              `json:"full"`
	Keyless int64             `json:"keyless" doc:"Its records whose key could not be read"`
	control.Counts
}

func loadOf(l control.Load) Load { return Load{l.ID, l.State, l.Full, l.Keyless, l.Counts} }

// LoadWait is a wait for a load that has ended.
type LoadWait struct {
	LoadPath
	Marks []Mark `json:"marks,omitempty" doc:"From the reply before, to go on waiting"`
}

// LoadWaited is how far a wait for a load has come.
type LoadWaited struct {
	Waited
	Load   Load             `json:"load"`
	Nulled map[string]int64 `json:"nulled,omitempty" doc:"By table, the rows of the load in which a value failed the check"`
}

// ConfirmLoad releases a held full load.
var ConfirmLoad = Route[LoadPath, Load]{
	Name: "confirmLoad", Method: http.MethodPost, Path: loadRoute + "/confirm", Needs: Write,
	Summary: "Let a held full load delete the rows that it did not have",
	Handle:  confirmLoad,
}

// AwaitLoad waits for a load.
var AwaitLoad = Route[LoadWait, LoadWaited]{
	Name: "awaitLoad", Method: http.MethodPost, Path: loadRoute + "/wait", Needs: Write,
	Summary: "Wait a few seconds for every stage to be done with a load that has ended",
	Handle:  awaitLoad,
}

func (c *Call) findLoad(tap control.Tap, id int64) (Load, error) {
	loads, err := c.DB.Loads(c, tap, control.LoadFilter{ID: id})
	if err != nil {
		return Load{}, err
	}
	if id <= 0 || len(loads) == 0 {
		return Load{}, NotFound("%s.%s has no load %d", tap.Connection, tap.Name, id)
	}
	return loadOf(loads[0]), nil
}

func confirmLoad(c *Call, in LoadPath) (Load, error) {
	tap, err := c.findTap(in.TapPath)
	if err != nil {
		return Load{}, err
	}
	load, err := c.findLoad(tap, in.Load)
	if err != nil {
		return load, err
	}
	if load.State != control.LoadHeld {
		return load, Conflict("load %d of %s is %s, not held; `taplake status` lists the held loads", in.Load, in.TapPath, load.State)
	}
	if err := c.DB.ConfirmLoad(c, tap.ID, in.Load); err != nil {
		return load, err
	}
	c.Notices.Send(c, worker.Notice{Kind: worker.Confirmed, TapID: tap.ID})
	return load, nil
}

func awaitLoad(c *Call, in LoadWait) (out LoadWaited, err error) {
	tap, err := c.findTap(in.TapPath)
	if err != nil {
		return out, err
	}
	if len(in.Marks) != 1 || in.Marks[0].TapID != tap.ID {
		in.Marks = []Mark{{TapID: tap.ID, Load: in.Load}}
	}
	if out.Waited, err = c.wait(in.Marks); err != nil || !out.Done {
		return out, err
	}
	if tap, err = c.tapByID(tap.ID); err != nil { // a rebuild may have swapped meanwhile
		return out, err
	}
	if out.Load, err = c.findLoad(tap, in.Load); err != nil || out.Load.New+out.Load.Changed == 0 {
		return out, err
	}
	if out.Nulled, err = c.nulledRows(tap, in.Load); err != nil {
		c.Log.Warn("could not count a load's nulled values", zap.Error(err)) // the load is done all the same
	}
	return out, nil
}
