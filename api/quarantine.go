package api

import (
	"fmt"
	"math"
	"net/http"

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
	return pageOfScan(in.Paging, func(r Refused) string { return r.key }, func(offer func(Refused)) error {
		return c.eachRefused(in.TapPath, func(r Refused) {
			if (in.Reason == "" || r.Reason == in.Reason) && (in.Load == 0 || r.Load == in.Load) {
				offer(r)
			}
		})
	})
}

func (c *Call) eachRefused(path TapPath, visit func(Refused)) error {
	tap, err := c.findTap(path)
	if err != nil {
		return err
	}
	pointer, err := c.DB.Pointer(c, tap.Quarantine())
	if err != nil {
		return err
	}
	table, err := scan.Load(c, c.Lake.Objects, pointer.Metadata)
	if err != nil {
		return err
	}
	fields, err := table.Fields(tableplan.LoadIDColumn, "source_partition", "source_offset", "reason", "message", "record")
	if err != nil {
		return err
	}
	rows := table.Rows(c, fields)
	defer rows.Close()
	for rows.Next() {
		visit(refusedOf(rows.Row(), fields))
	}
	return rows.Err()
}

func refusedOf(values []byte, fields []row.Field) Refused {
	number := func(i int) int64 { return row.LongOf(row.At(values, fields, i)) }
	text := func(i int) []byte { return row.BytesOf(row.At(values, fields, i)) }
	r := Refused{Load: number(0), Partition: number(1), Offset: number(2), Reason: string(text(3)), Message: string(text(4))}
	if record := text(5); record != nil {
		r.Record, r.Truncated = new(string(record[:min(len(record), limits.ListedRecordBytes)])), len(record) > limits.ListedRecordBytes
	}
	// The hash tells apart the refused elements of one message.
	r.key = fmt.Sprintf("%016x%08x%016x%016x", math.MaxInt64-r.Load, r.Partition, r.Offset, xxh3.Hash(values))
	return r
}
