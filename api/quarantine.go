package api

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/sinks/iceberg/scan"
)

// QuarantineRequest picks refused records.
type QuarantineRequest struct {
	TapPath
	Paging
	Reason string `query:"reason" json:"-" doc:"Only records refused for this reason"`
	Load   int64  `query:"load" json:"-" doc:"Only records of this load"`
}

// Refused is a row of a quarantine table.
type Refused struct {
	Load      int64   `json:"load"`
	Partition int64   `json:"partition"`
	Offset    int64   `json:"offset"`
	Reason    string  `json:"reason"`
	Message   string  `json:"message"`
	Record    *string `json:"record"`
	Truncated bool    `json:"truncated" doc:"The record is only the start of what the table holds"`

	key string
}

// ListQuarantine lists what check refused.
var ListQuarantine = Route[QuarantineRequest, Page[Refused]]{
	Name: "listQuarantine", Method: http.MethodGet, Path: tapRoute + "/quarantine", Needs: Query, Unfiltered: true,
	Summary: "List a tap's refused records, the latest load first",
	Handle:  listQuarantine,
}

func listQuarantine(c *Call, in QuarantineRequest) (Page[Refused], error) {
	refused, err := newPageBuilder(in.Paging, func(r Refused) string { return r.key })
	if err == nil {
		err = c.offerRefused(in, refused)
	}
	if err != nil {
		return Page[Refused]{}, err
	}
	return refused.page()
}

// offerRefused reads only the files whose loads, partitions and offsets can reach the page.
func (c *Call) offerRefused(in QuarantineRequest, page *pageBuilder[Refused]) error {
	tap, err := c.findTap(in.TapPath)
	if err != nil {
		return err
	}
	table, err := c.Lake.Current(c, tap.Quarantine())
	if err != nil {
		return err
	}
	fields, err := table.Fields(tableplan.LoadIDColumn, "source_partition", "source_offset", "reason", "message", "record")
	if err != nil {
		return err
	}
	files, err := table.Plan(c, fields[:3]...)
	if err != nil {
		return err
	}
	slices.SortFunc(files, func(a, b scan.File) int { return cmp.Compare(firstPlace(a), firstPlace(b)) })
	offer := func(v cells) {
		if (in.Load == 0 || v.number(0) == in.Load) && (in.Reason == "" || v.text(3) == in.Reason) {
			page.offer(refusedOf(v))
		}
	}
	for _, file := range files {
		if (in.Load == 0 || file.Spans[0].Has(in.Load)) && page.wants(firstPlace(file), lastPlace(file)) {
			if err := c.eachRow(fields, offer, file); err != nil {
				return err
			}
		}
	}
	return nil
}

// placeOf is the start of the key of a refused record.
func placeOf(load, partition, offset int64) string {
	return fmt.Sprintf("%016x%016x%016x", math.MaxInt64-load, partition, offset)
}

func firstPlace(f scan.File) string {
	return placeOf(f.Spans[0].Greatest, f.Spans[1].Least, f.Spans[2].Least)
}

// lastPlace ends in a character that is above any digit of a key's hash.
func lastPlace(f scan.File) string {
	return placeOf(f.Spans[0].Least, f.Spans[1].Greatest, f.Spans[2].Greatest) + "~"
}

func refusedOf(v cells) Refused {
	r := Refused{Load: v.number(0), Partition: v.number(1), Offset: v.number(2), Reason: v.text(3), Message: v.text(4)}
	if record := row.BytesOf(v.at(5)); record != nil {
		r.Record, r.Truncated = new(string(record[:min(len(record), limits.ListedRecordBytes)])), len(record) > limits.ListedRecordBytes
	}
	// The hash tells apart the refused elements of one message.
	r.key = fmt.Sprintf("%s%016x", placeOf(r.Load, r.Partition, r.Offset), xxh3.Hash(v.row))
	return r
}
