package api

import (
	"fmt"
	"math"
	"net/http"
	"strconv"

	"github.com/taplake/taplake/pipeline/control"
)

// LoadsRequest picks a tap's loads.
type LoadsRequest struct {
	TapPath
	Paging
}

// ListLoads lists what became of each load.
var ListLoads = Route[LoadsRequest, Page[Load]]{
	Name: "listLoads", Method: http.MethodGet, Path: tapRoute + "/loads", Needs: Read,
	Summary: "List a tap's loads, the latest first",
	Handle:  listLoads,
}

func listLoads(c *Call, in LoadsRequest) (page Page[Load], err error) {
	after, limit, err := in.bounds()
	if err != nil {
		return page, err
	}
	tap, err := c.findTap(in.TapPath)
	if err != nil {
		return page, err
	}
	filter := control.LoadFilter{Newest: limit + 1}
	if key, err := strconv.ParseInt(after, 16, 64); err == nil {
		filter.Before = math.MaxInt64 - key
	}
	stored, err := c.DB.Loads(c, tap, filter)
	if err != nil {
		return page, err
	}
	loads := make([]Load, len(stored))
	for i, load := range stored {
		loads[i] = loadOf(load)
	}
	return pageOf(in.Paging, loads, func(l Load) string { return fmt.Sprintf("%016x", math.MaxInt64-l.Load) })
}
