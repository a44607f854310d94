package api

import (
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/stages/check"
	"github.com/taplake/taplake/stages/merge"
)

// Mark is what a wait needs of one tap. It is set once, so a producer that never stops cannot make the
// wait endless: first the source's end offsets, and then the commit with which merge passed them.
type Mark struct {
	TapID       string        `json:"tap"`
	Load        int64         `json:"load,omitempty"`
	Incarnation int64         `json:"incarnation,omitempty"`
	Offsets     map[int]int64 `json:"offsets" required:"false"`
	Merged      *TapVersion   `json:"merged,omitempty"`
}

// TapVersion is a state of a tap's tables.
type TapVersion struct {
	Generation int64 `json:"generation"`
	Plan       int64 `json:"plan"`
	Commit     int64 `json:"commit"`
}

func versionOf(tap control.Tap) *TapVersion {
	return &TapVersion{tap.Generation, tap.PlanVersion, tap.CommitSeq}
}

// advance gives the first stage that has not reached a mark, or nil.
func (c *Call) advance(mark *Mark, tap control.Tap) (*Lag, error) {
	if mark.Merged == nil {
		if lag, err := c.mergeBehind(mark, tap); lag != nil || err != nil {
			return lag, err
		}
		now, err := c.DB.Tap(c, tap.ID)
		if err != nil {
			return nil, err
		}
		mark.Merged = versionOf(now)
	}
	tap.Generation, tap.PlanVersion, tap.CommitSeq = mark.Merged.Generation, mark.Merged.Plan, mark.Merged.Commit
	for _, f := range followers {
		if behind, err := f.behind(c, c.Env, tap); behind > 0 || err != nil {
			return &Lag{Stage: f.stage, Records: behind}, err
		}
	}
	return nil, nil
}

func (c *Call) mergeBehind(mark *Mark, tap control.Tap) (*Lag, error) {
	switch path := (TapPath{tap.Connection, tap.Name}); {
	case !tap.Enabled:
		return nil, Conflict("%s was disabled; its records wait in Kafka until `taplake tap enable %[1]s`", path)
	case tap.Stopped != "":
		return nil, Conflict("%s has stopped: %s", path, tap.Stopped)
	}
	if mark.Offsets == nil || mark.Incarnation != tap.Incarnation {
		ends, err := check.Ends(c, c.Env, tap)
		if err != nil {
			return nil, Unavailable("%s.%s: %v", tap.Connection, tap.Name, err)
		}
		mark.Incarnation, mark.Offsets = tap.Incarnation, ends
	}
	shards, err := c.DB.Progress(c, tap)
	if err != nil {
		return nil, err
	}
	lag := &Lag{Stage: merge.Name}
	for partition, end := range mark.Offsets {
		lag.Records += max(0, end-control.Committed(tap, shards, partition))
	}
	if lag.Records > 0 {
		return lag, nil
	}
	if settled, err := c.loadSettled(tap, mark.Load); !settled {
		return lag, err
	}
	return nil, nil
}

// loadSettled reports whether merge has acted on a load's end, and on its confirmation if it has one.
func (c *Call) loadSettled(tap control.Tap, id int64) (bool, error) {
	if id == 0 {
		return true, nil
	}
	load, err := c.findLoad(tap, id)
	if err != nil || load.State == control.LoadOpen {
		return false, err
	}
	for shard := 0; load.State == control.LoadHeld && shard < tap.Shards; shard++ {
		if confirmed, err := c.DB.ConfirmedLoads(c, tap.ID, tap.Generation, shard); err != nil || slices.Contains(confirmed, id) {
			return false, err
		}
	}
	return true, nil
}
