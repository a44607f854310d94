package api

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/taplake/taplake/pipeline/bus"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/producer"
	"github.com/taplake/taplake/pipeline/tableplan"
)

const loadRoute = tapRoute + "/loads/{load}"

// LoadPath names a load in a route's path.
type LoadPath struct {
	TapPath
	Load int64 `path:"load" json:"-"`
}

// SendTargetRequest names where files are to be sent.
type SendTargetRequest struct {
	Connection string `path:"connection" json:"-"`
	Tap        string `query:"tap" json:"-" doc:"The tap, if the files do not say"`
}

// SendTarget is what a reader of files needs to know.
type SendTarget struct {
	Taps []string       `json:"taps" doc:"The connection's taps"`
	Tap  string         `json:"tap,omitempty" doc:"The tap that was asked for, as the plugin spells it"`
	Plan *tableplan.Tap `json:"plan,omitempty" doc:"Its plan, which types the cells of a CSV file"`
}

// Begun is the number of a new load.
type Begun struct {
	Load int64 `json:"load"`
}

// Records is some or all of a load.
type Records struct {
	LoadPath
	Delete  bool      `query:"delete" json:"-" doc:"The records are tombstones"`
	Framing string    `query:"framing" json:"-" doc:"lines (the default), or lengths: each record after its length in four big-endian bytes"`
	Seq     int64     `query:"seq" json:"-" doc:"The first record's place in the load. The default is after every record that the topic has had"`
	Body    io.Reader `stream:"application/octet-stream" json:"-" doc:"The records"`
}

// Sent counts the records that Kafka acknowledged.
type Sent struct {
	Records int64 `json:"records"`
}

// LoadEnd ends a load.
type LoadEnd struct {
	LoadPath
	Full  bool  `json:"full,omitempty" doc:"The load held every record of the source"`
	Count int64 `json:"count" doc:"How many records it had"`
}

// GetSendTarget says what files can be sent to.
var GetSendTarget = Route[SendTargetRequest, SendTarget]{
	Name: "getSendTarget", Method: http.MethodGet, Path: "/api/connections/{connection}/send-target", Needs: Write,
	Summary: "Get what is needed to read files for a connection",
	Handle: func(c *Call, in SendTargetRequest) (target SendTarget, err error) {
		taps, err := c.findTaps(TapFilter{Connection: in.Connection})
		if target.Taps = tapNames(taps); err != nil || in.Tap == "" {
			return target, err
		}
		tap, err := c.sendableTap(TapPath(in))
		if err != nil {
			return target, err
		}
		target.Tap = tap.Name
		target.Plan, err = c.Taps.Plan(c, tap.ID, tap.PlanVersion)
		return target, err
	},
}

// BeginLoad numbers a load. A producer may as well pick its own number.
var BeginLoad = Route[TapPath, Begun]{
	Name: "beginLoad", Method: http.MethodPost, Path: tapRoute + "/loads", Needs: Write,
	Summary: "Get a number for a new load, later than any given before",
	Handle: func(c *Call, in TapPath) (Begun, error) {
		tap, err := c.sendableTap(in)
		if err != nil {
			return Begun{}, err
		}
		load, err := c.DB.NextLoad(c, tap.ID, time.Now())
		return Begun{load}, err
	},
}

// SendRecords produces records to a tap's topic.
var SendRecords = Route[Records, Sent]{
	Name: "sendRecords", Method: http.MethodPost, Path: loadRoute + "/records", Needs: Write,
	Summary: "Stream records of a load to the tap's topic",
	Handle:  sendRecords,
}

// EndLoad sends a load's end.
var EndLoad = Route[LoadEnd, None]{
	Name: "endLoad", Method: http.MethodPost, Path: loadRoute + "/end", Needs: Write,
	Summary: "End a load whose records were all acknowledged",
	Handle: func(c *Call, in LoadEnd) (None, error) {
		if in.Count < 0 {
			return None{}, Invalid("count cannot be negative")
		}
		_, load, err := c.openLoad(in.LoadPath)
		if err != nil {
			return None{}, err
		}
		load.Resume(in.Count)
		return None{}, load.End(c, in.Full)
	},
}

func (c *Call) sendableTap(path TapPath) (control.Tap, error) {
	tap, err := c.findTap(path)
	switch {
	case err != nil:
	case !tap.Enabled:
		err = Conflict("%s is disabled; `taplake tap enable %[1]s` enables it", path)
	case tap.Attached:
		err = Conflict("%s reads the attached topic %s, which taplake never writes to; produce to that topic instead", path, tap.Topic)
	}
	return tap, err
}

func (c *Call) openLoad(path LoadPath) (control.Tap, *producer.Load, error) {
	if path.Load <= 0 {
		return control.Tap{}, nil, Invalid("a load is a positive number, not %d", path.Load)
	}
	tap, err := c.sendableTap(path.TapPath)
	if err != nil {
		return tap, nil, err
	}
	load, err := producer.Begin(c, c.Bus, tap.Topic, path.Load)
	if errors.Is(err, bus.ErrNoTopic) {
		err = Conflict("the topic %s was deleted; `taplake tap skip-gap %s` creates it again", tap.Topic, path.TapPath)
	}
	return tap, load, err
}

func sendRecords(c *Call, in Records) (Sent, error) {
	tap, load, err := c.openLoad(in.LoadPath)
	if err != nil {
		return Sent{}, err
	}
	before := in.Seq - 1
	if in.Seq <= 0 {
		if before, err = c.messagesEver(tap); err != nil {
			return Sent{}, err
		}
	}
	load.Resume(before)
	add := load.Send
	if in.Delete {
		add = load.Delete
	}
	err = eachFrame(in.Body, in.Framing, func(value []byte) error { return add(c, value) })
	if errors.Is(err, producer.ErrTooLarge) {
		err = tooLarge("a record", producer.MaxRecordBytes)
	}
	return Sent{load.Count() - before}, errors.Join(err, load.Flush(c))
}

// messagesEver is at least the place of any record that was sent before, so that of two requests for one
// load the later wins a tie.
func (c *Call) messagesEver(tap control.Tap) (total int64, err error) {
	ends, err := c.Bus.HighWatermarks(c, tap.Topic)
	for _, end := range ends {
		total += end
	}
	return total, err
}
