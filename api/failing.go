package api

import (
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/stages/publish/catalog"
)

// FailingRequest names a row of catalog.quality.
type FailingRequest struct {
	TapPath
	Paging
	Table  string `query:"table" json:"-" doc:"The tap's main table, or one of its child tables"`
	Column string `query:"column" json:"-" doc:"Empty for a rule about more than one column"`
	Check  string `query:"check" json:"-" doc:"Such as dangling_foreign_key or nulled:type"`
}

// ListFailingRows leads from a quality count to its rows.
var ListFailingRows = Route[FailingRequest, Page[catalog.Failure]]{
	Name: "listFailingRows", Method: http.MethodGet, Path: tapRoute + "/failing-rows", Needs: Query, Unfiltered: true,
	Summary: "List the current rows that fail a quality check, with their reasons, the latest first",
	Handle:  onTap(listFailingRows),
}

// failureKey goes into the cursor, and so into URLs. That is why it has only a hash of the row's key.
func failureKey(f catalog.Failure) string {
	var element int64
	setIfGiven(&element, f.Element)
	micros := f.LoadedAt.UnixMicro()
	return fmt.Sprintf("%s%016x%016x", latestFirst(micros), xxh3.HashStringSeed(f.Key, uint64(micros)), element)
}

// latestFirst spells a time so that later ones sort before earlier ones.
func latestFirst(micros int64) string { return fmt.Sprintf("%016x", math.MaxInt64-micros) }

func listFailingRows(c *Call, found control.Tap, in FailingRequest) (none Page[catalog.Failure], err error) {
	page, err := newPageBuilder(in.Paging, failureKey)
	if err != nil {
		return none, err
	}
	if in.Table == "" || in.Check == "" {
		return none, Invalid("name a table and a check, as catalog.quality has them")
	}
	c.comparing.Lock() // a search may keep millions of values in memory
	defer c.comparing.Unlock()
	workspace, err := scope.Read(c, c.DB, c.Taps, c.Workspace, found.Connection)
	if err != nil {
		return none, err
	}
	for _, tap := range workspace.Taps() {
		if tap.ID != found.ID || tap.Plan.Table(in.Table) == nil {
			continue
		}
		search := catalog.FailureSearch{
			Store: c.Lake.Objects, Workspace: workspace, Tap: tap, Of: catalog.Check{Table: in.Table, Column: in.Column, Check: in.Check},
			Wants: func(s scan.Span) bool { return page.wants(latestFirst(s.Greatest), latestFirst(s.Least)+"~") }, Found: page.offer,
		}
		if err := search.Run(c, time.Now()); err != nil {
			return none, err
		}
		return page.page()
	}
	return none, NotFound("%s has no main or child table %q", in.TapPath, in.Table)
}
