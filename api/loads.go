package api

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/stages/publish/catalog"
)

// Load is what became of a load.
type Load struct {
	Load        int64             `json:"load"`
	State       control.LoadState `json:"state" doc:"open, held, dismissed, short or done"`
	Full        bool              `json:"full"`
	Keyless     int64             `json:"keyless" doc:"Its records whose key could not be read"`
	HeldBecause string            `json:"heldBecause,omitempty" doc:"Why it is or was held"`
	WouldDelete int64             `json:"wouldDelete" doc:"While it is held, the rows that confirming it would delete"`
	BeganAt     *time.Time        `json:"beganAt" doc:"When its first message was merged. Null if that is not known"`
	LastAt      *time.Time        `json:"lastAt" doc:"When its latest was, which is its end if it has one"`
	Ruling      control.Ruling    `json:"ruling,omitempty" doc:"While it is held: confirmed, dismissed or superseded, if that is decided and merge has yet to carry it out"`
	control.Counts
}

func loadOf(l control.Load) Load {
	return Load{l.ID, l.State, l.Full, l.Keyless, l.HeldBecause, l.WouldDelete, timeOf(l.FirstTime / 1000), timeOf(l.LastTime / 1000), "", l.Counts}
}

// addRulings gives held loads the rulings that some shard has yet to carry out.
func (c *Call) addRulings(tap control.Tap, loads []Load) error {
	if !slices.ContainsFunc(loads, func(l Load) bool { return l.State == control.LoadHeld }) {
		return nil
	}
	for shard := range tap.Shards {
		rulings, err := c.DB.Loads.Ruled(c, tap.ID, tap.Generation, shard)
		if err != nil {
			return err
		}
		for i := range loads {
			loads[i].Ruling = cmp.Or(loads[i].Ruling, rulings[loads[i].Load])
		}
	}
	return nil
}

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
	Handle:  onTap(ruleOnLoad("load confirm", control.RuledConfirmed)),
}

// DismissLoad releases a held full load without its deletions.
var DismissLoad = Route[LoadPath, Load]{
	Name: "dismissLoad", Method: http.MethodPost, Path: loadRoute + "/dismiss", Needs: Write,
	Summary: "Keep the rows that a held full load did not have, and open them to their readers again",
	Handle:  onTap(ruleOnLoad("load dismiss", control.RuledDismissed)),
}

// AwaitLoad waits for a load.
var AwaitLoad = Route[LoadWait, LoadWaited]{
	Name: "awaitLoad", Method: http.MethodPost, Path: loadRoute + "/wait", Needs: Write,
	Summary: "Wait a few seconds for every stage to be done with a load that has ended",
	Handle:  onTap(awaitLoad),
}

func (c *Call) findLoad(tap control.Tap, id int64) (Load, error) {
	loads, err := c.DB.Loads.List(c, tap, control.LoadFilter{ID: id})
	if err != nil {
		return Load{}, err
	}
	if id <= 0 || len(loads) == 0 {
		return Load{}, NotFound("%s.%s has no load %d", tap.Connection, tap.Name, id)
	}
	found := mapped(loads, loadOf)
	err = c.addRulings(tap, found)
	return found[0], err
}

func ruleOnLoad(action string, ruling control.Ruling) func(*Call, control.Tap, LoadPath) (Load, error) {
	return func(c *Call, tap control.Tap, in LoadPath) (Load, error) {
		load, err := c.findLoad(tap, in.Load)
		if err != nil {
			return load, err
		}
		if load.State != control.LoadHeld {
			return load, Conflict("load %d of %s is %s, not held; `taplake status` lists the held loads", in.Load, in.TapPath, load.State)
		}
		if load.Ruling == ruling { // the caller may not have had the first reply
			return load, nil
		}
		if load.Ruling == "" && !tap.Running() { // the ruling would be carried out whenever it runs again
			return load, Conflict("%s is %s, so load %d stays held; run this again once the tap runs", in.TapPath, stateOf(tap), in.Load)
		}
		act := tap.Act(action, fmt.Sprintf("load %d, which was held with %d rows to delete", in.Load, load.WouldDelete))
		err = c.audited(act, func(tx control.Store) error {
			stands, err := tx.Loads.Rule(c, tap.ID, in.Load, ruling)
			if err == nil && stands != ruling {
				return Conflict("load %d of %s has been %s already", in.Load, in.TapPath, stands)
			}
			return err
		})
		if err != nil {
			return load, err
		}
		c.Notices.Send(c, worker.Notice{Kind: worker.Confirmed, TapID: tap.ID})
		load.Ruling = ruling
		return load, nil
	}
}

func awaitLoad(c *Call, tap control.Tap, in LoadWait) (out LoadWaited, err error) {
	if len(in.Marks) != 1 || in.Marks[0].TapID != tap.ID {
		in.Marks = []Mark{{TapID: tap.ID, Load: in.Load, Embeddings: &EmbeddingsMark{}}}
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

// LoadsRequest picks a tap's loads.
type LoadsRequest struct {
	TapPath
	Paging
}

// ListLoads lists what became of each load.
var ListLoads = Route[LoadsRequest, Page[Load]]{
	Name: "listLoads", Method: http.MethodGet, Path: tapRoute + "/loads", Needs: Read,
	Summary: "List a tap's loads, the latest first",
	Handle:  onTap(listLoads),
}

func listLoads(c *Call, tap control.Tap, in LoadsRequest) (page Page[Load], err error) {
	after, limit, err := in.bounds()
	if err != nil {
		return page, err
	}
	filter := control.LoadFilter{Newest: limit + 1}
	if key, err := strconv.ParseInt(after, 16, 64); err == nil {
		filter.Before = math.MaxInt64 - key
	}
	stored, err := c.DB.Loads.List(c, tap, filter)
	if err != nil {
		return page, err
	}
	loads := mapped(stored, loadOf)
	if err := c.addRulings(tap, loads); err != nil {
		return page, err
	}
	return pageOf(in.Paging, loads, func(l Load) string { return fmt.Sprintf("%016x", math.MaxInt64-l.Load) })
}

// nulledRows counts, by table, the current rows of a load that have a reason. Publish must be done with
// the load: its counts say which tables have such rows at all, so no clean table is read.
func (c *Call) nulledRows(tap control.Tap, load int64) (map[string]int64, error) {
	plan, err := c.Taps.Plan(c, tap.ID, tap.PlanVersion)
	if err != nil {
		return nil, err
	}
	checks, err := catalog.Qualities.Read(c, c.Lake, c.Workspace, catalog.Name{SchemaName: tap.Connection})
	if err != nil {
		return nil, err
	}
	counts := map[string]int64{}
	for _, table := range plan.Tables {
		nulls := func(q catalog.Quality) bool {
			return q.TableName == table.Name && q.CountsNulled()
		}
		if slices.ContainsFunc(checks, nulls) {
			if counts[table.Name], err = c.countNulled(tap.Table(table.Name), load); err != nil {
				return nil, err
			}
		}
	}
	maps.DeleteFunc(counts, func(_ string, rows int64) bool { return rows == 0 })
	return counts, nil
}

func (c *Call) countNulled(name control.TableName, load int64) (rows int64, err error) {
	table, err := c.Lake.Current(c, name)
	if err != nil {
		return 0, err
	}
	fields, err := table.Fields(tableplan.LoadIDColumn, tableplan.ValidationColumn)
	if err != nil {
		return 0, err
	}
	files, err := table.Plan(c, fields[:1]...)
	if err != nil {
		return 0, err
	}
	files = slices.DeleteFunc(files, func(file scan.File) bool { return !file.Spans[0].Has(load) })
	err = c.eachRow(fields, func(v cells) {
		if v.number(0) == load && !row.IsNull(v.at(1)) {
			rows++
		}
	}, files...)
	return rows, err
}
