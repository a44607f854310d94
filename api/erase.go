package api

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/worker"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/sinks/erasure"
	"github.com/taplake/taplake/stages/sync"
)

// Keys and emails come only in bodies, since proxies log URLs. No reply and no error quotes one.

// KeysRequest names keys of one tap, which may have left its plugin.
type KeysRequest struct {
	TapPath
	Keys    []string `json:"keys" doc:"Each as text. One of several fields is their values as a JSON array or object, or joined by commas"`
	Confirm bool     `json:"confirm,omitempty" doc:"Without it, nothing changes"`
}

// Erased is what an erasure takes, or would.
type Erased struct {
	ID    string      `json:"id,omitempty" doc:"The erasure to wait for. A preview has none"`
	Taps  []ErasedTap `json:"taps"`
	Notes []string    `json:"notes" doc:"What else the erasure does, and what it leaves"`
}

// ErasedTap is one tap's part of that.
type ErasedTap struct {
	Connection  string           `json:"connection"`
	Tap         string           `json:"tap"`
	Keys        int              `json:"keys"`
	Messages    int64            `json:"messages" doc:"Rows of the raw table"`
	Quarantined int64            `json:"quarantined" doc:"Rows of the quarantine table"`
	Rows        map[string]int64 `json:"rows" doc:"By main, child and history table"`
	Unmatched   []int            `json:"unmatched,omitempty" doc:"The indexes, from 0, of the given keys that no message has. They are kept out all the same"`
	Former      []int            `json:"former,omitempty" doc:"The indexes of those that were taken for a key that the tap had earlier"`
}

// BadKeyDetails are those of the error for text that can be no key.
type BadKeyDetails struct {
	Index int    `json:"index" doc:"From 0"`
	Form  string `json:"form" doc:"What a key is"`
}

// EraseKeys erases keys.
var EraseKeys = Route[KeysRequest, Erased]{
	Name: "eraseKeys", Method: http.MethodPost, Path: tapRoute + "/erasures", Needs: Admin,
	Summary: "Remove every version of some keys for good, and drop their later records",
	Handle: func(c *Call, in KeysRequest) (Erased, error) {
		tap, err := c.tapOfKeys(in)
		if err != nil {
			return Erased{}, err
		}
		return c.erase([]erasure.Request{{TapID: tap.ID, Keys: in.Keys}}, in.Confirm, "")
	},
}

// TapKey says how a tap's keys are given.
type TapKey struct {
	Fields []string `json:"fields" doc:"The fields that make up the key. None if it is a hash of the whole record"`
	Column string   `json:"column"`
}

// GetTapKey tells a client which columns of a file hold the keys.
var GetTapKey = Route[TapPath, TapKey]{
	Name: "getTapKey", Method: http.MethodGet, Path: tapRoute + "/key", Needs: Admin,
	Summary: "Name the fields of a tap's key, even once it has left its plugin",
	Handle: func(c *Call, in TapPath) (TapKey, error) {
		tap, err := c.findKeptTap(in)
		if err != nil {
			return TapKey{}, err
		}
		plan, err := c.DB.Plans.Get(c, tap.ID, tap.PlanVersion)
		if err != nil {
			return TapKey{}, err
		}
		return TapKey{mapped(plan.KeyPaths(), func(path []string) string { return strings.Join(path, ".") }), plan.Main().MergeKey[0]}, nil
	},
}

// findKeptTap is findTap for a tap that may have left its plugin, and whose tables are still kept.
func (c *Call) findKeptTap(path TapPath) (control.Tap, error) {
	tap, missing := c.findTap(path)
	if missing == nil && tap.Name == path.Tap {
		return tap, nil
	}
	retired, err := c.DB.Taps.Retired(c)
	for _, t := range retired {
		if t.Workspace == c.Workspace && t.Connection == path.Connection && t.Name == path.Tap {
			return t, nil
		}
	}
	if err != nil {
		return tap, err
	}
	return tap, missing
}

func (c *Call) tapOfKeys(in KeysRequest) (control.Tap, error) {
	switch {
	case len(in.Keys) == 0:
		return control.Tap{}, Invalid("give at least one key")
	case len(in.Keys) > limits.ErasedKeys:
		return control.Tap{}, Invalid("one request takes at most %d keys, and this has %d", limits.ErasedKeys, len(in.Keys))
	}
	return c.findKeptTap(in.TapPath)
}

// erase finds what some requests take and, if it is confirmed, stores them as one erasure. why goes into the audit log.
func (c *Call) erase(requests []erasure.Request, confirm bool, why string) (Erased, error) {
	for {
		reply, findings, err := c.findErased(requests)
		if err != nil || !confirm {
			return reply, err
		}
		reply.ID, err = erasure.Store(c, c.Lake, findings, func(tx control.Store, id string) (err error) {
			for i := 0; i < len(findings) && err == nil; i++ {
				f := findings[i]
				err = tx.Audit.Add(c, f.Tap.Act("erase", fmt.Sprintf("erasure %s: %s with %s%s", id, counted(f.Keys, "key"), counted(f.Messages, "message"), why)))
			}
			return err
		})
		if errors.Is(err, erasure.ErrChanged) {
			continue // a rebuild has swapped
		} else if err != nil {
			return Erased{}, err
		}
		for _, f := range findings {
			c.Announce(c, f.Tap.ID)
			c.Notices.Send(c, worker.Notice{Kind: worker.Erasing, TapID: f.Tap.ID})
			if err := c.veilMarks(f.Tap); err != nil { // the erasure is stored all the same, and the next sync does this too
				c.Log.Warn("could not take erased keys out of a sync's mark", zap.Error(err))
			}
		}
		return reply, nil
	}
}

// tapsBelow lists the taps whose records are read under a tap's, and gives their plugin.
func (c *Call) tapsBelow(tap control.Tap) ([]control.Tap, *plugin.Plugin, error) {
	connection, err := c.serving(tap.ConnectionID)
	if err != nil {
		return nil, nil, err
	}
	taps, err := c.DB.Taps.List(c, c.Workspace)
	return slices.DeleteFunc(taps, func(t control.Tap) bool {
		return t.ConnectionID != tap.ConnectionID || !slices.Contains(sync.Above(connection.plugin, t.Name), tap.Name)
	}), connection.plugin, err
}

// veilMarks takes a tap's erased keys out of its own sync's mark, and out of those of the taps below it.
func (c *Call) veilMarks(tap control.Tap) error {
	below, p, err := c.tapsBelow(tap)
	if err != nil {
		return err
	}
	for _, t := range append(below, tap) {
		err = errors.Join(err, sync.VeilErased(c, c.Lake, t, p))
	}
	return err
}

func (c *Call) findErased(requests []erasure.Request) (reply Erased, findings []*erasure.Findings, _ error) {
	for _, request := range requests {
		f, err := erasure.Find(c, c.Lake, request)
		if bad, ok := errors.AsType[*erasure.BadKey](err); ok {
			return reply, nil, &Error{Status: http.StatusBadRequest, Code: CodeInvalid, Message: bad.Error(), Details: BadKeyDetails(*bad)}
		} else if err != nil {
			return reply, nil, err
		}
		notes, err := c.erasureNotes(f.Tap, requests)
		if err != nil {
			return reply, nil, err
		}
		findings, reply.Notes = append(findings, f), append(reply.Notes, notes...)
		reply.Taps = append(reply.Taps, ErasedTap{f.Tap.Connection, f.Tap.Name, f.Keys, f.Messages, f.Quarantined, f.Rows, f.Unmatched, f.Former})
	}
	reply.Notes = append(reply.Notes, "An erasure cannot be undone, and it expires the earlier snapshots of each table of these taps.")
	return reply, findings, nil
}

// erasureNotes says what an erasure means for a tap's rebuilds, and where else its messages are.
func (c *Call) erasureNotes(tap control.Tap, requests []erasure.Request) (notes []string, err error) {
	path := TapPath{tap.Connection, tap.Name}
	rebuilds, err := c.DB.Rebuilds.OfTap(c, tap.ID)
	if err != nil {
		return nil, err
	}
	if r := rebuilds.Find(func(r *control.Rebuild) bool { return r.Generation > 0 && (r.State.Runs() || r.State.Waits()) }); r != nil {
		notes = append(notes, fmt.Sprintf("The rebuild %s of %s starts over.", r.ID, path))
	}
	below, _, err := c.tapsBelow(tap)
	if err != nil {
		return nil, err
	}
	for _, child := range below {
		notes = append(notes, fmt.Sprintf("%s.%s keeps the records that it has read under these keys, until you erase them by their own.", child.Connection, child.Name))
	}
	if !tap.Attached {
		return notes, nil
	}
	notes = append(notes, fmt.Sprintf("The attached topic %s keeps its messages.", tap.Topic))
	taps, err := c.DB.Taps.List(c, c.Workspace)
	for _, other := range taps {
		if other.Topic == tap.Topic && !slices.ContainsFunc(requests, func(r erasure.Request) bool { return r.TapID == other.ID }) {
			notes = append(notes, fmt.Sprintf("%s.%s reads that topic too, and keeps what it has taken until you erase there as well.", other.Connection, other.Name))
		}
	}
	return notes, err
}

// Forgotten is what letting keys in again does, or would.
type Forgotten struct {
	Done      bool  `json:"done" doc:"False for a preview"`
	Keys      int64 `json:"keys" doc:"Those that leave the list"`
	Unmatched []int `json:"unmatched,omitempty" doc:"The indexes, from 0, of the given keys that are not on it"`
}

// ForgetKeys takes keys off a tap's list.
var ForgetKeys = Route[KeysRequest, Forgotten]{
	Name: "forgetErasedKeys", Method: http.MethodPost, Path: tapRoute + "/erasures/forget", Needs: Admin,
	Summary: "Let records for some erased keys in again. Nothing that was erased or dropped comes back",
	Handle:  forgetKeys,
}

func forgetKeys(c *Call, in KeysRequest) (Forgotten, error) {
	tap, err := c.tapOfKeys(in)
	if err != nil {
		return Forgotten{}, err
	}
	for {
		change, err := erasure.ForgetKeys(c, c.Lake, tap, in.Keys)
		if err != nil {
			return Forgotten{}, conflictIfPending(err)
		}
		if in.Confirm && change.Keys > 0 {
			err = c.audited(tap.Act("erase forget", counted(change.Keys, "key")), func(tx control.Store) error { return change.Apply(c, tx) })
			c.Announce(c, tap.ID)
		}
		if !errors.Is(err, erasure.ErrChanged) {
			return Forgotten{in.Confirm, change.Keys, change.Unmatched}, err
		}
	}
}

// ForgetErasure takes all the keys of an erasure off their lists.
var ForgetErasure = Route[ConfirmByID, Forgotten]{
	Name: "forgetErasure", Method: http.MethodPost, Path: erasureRoute + "/forget", Needs: Admin,
	Summary: "Let records for an erasure's keys in again, unless another erasure has them too",
	Handle:  forgetErasure,
}

func forgetErasure(c *Call, in ConfirmByID) (reply Forgotten, err error) {
	parts, err := c.findErasure(in.ID)
	if err != nil {
		return reply, err
	}
	parts = slices.DeleteFunc(parts, func(e control.Erasure) bool { return e.Listed == 0 })
	slices.SortFunc(parts, func(a, b control.Erasure) int { return strings.Compare(a.TapID, b.TapID) }) // for the order of locks
	changes := make([]*erasure.Relisting, len(parts))
	for i, e := range parts {
		if changes[i], err = erasure.ForgetErasure(e); err != nil {
			return Forgotten{}, conflictIfPending(err)
		}
		reply.Keys += e.Listed
	}
	if reply.Done = in.Confirm; !in.Confirm {
		return reply, nil
	}
	defer c.Announce(c, "")
	return reply, c.DB.Update(c, func(tx control.Store) error {
		for i, e := range parts {
			if err := changes[i].Apply(c, tx); err != nil {
				return err
			}
			act := c.entry("erase forget", e.Connection+"."+e.Tap, fmt.Sprintf("erasure %s: %s", e.ID, counted(e.Listed, "key")))
			if err := tx.Audit.Add(c, act); err != nil {
				return err
			}
		}
		return nil
	})
}

func conflictIfPending(err error) error {
	if errors.Is(err, erasure.ErrPending) {
		return Conflict("%v", err)
	}
	return err
}
