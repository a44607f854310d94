package api

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/kafka/bus"
	"github.com/taplake/taplake/pipeline/kafka/producer"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/tables/filled"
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

// FilledRequest asks about the fields that a file has no column for.
type FilledRequest struct {
	TapPath
	Fields [][]string `json:"fields" doc:"Each is the path of a declared field, as a list of names"`
}

// Filled names the fields that would be blanked by records which lack them.
type Filled struct {
	Fields []string `json:"fields" doc:"Those in which some stored row has a value, with dots between their names"`
}

// Begun is the number of a new load.
type Begun struct {
	Load int64 `json:"load"`
}

// Records is some or all of a load.
type Records struct {
	LoadPath
	Delete  bool      `query:"delete" json:"-" doc:"The records are tombstones"`
	Framing string    `query:"framing" json:"-" doc:"lines (the default), or lengths: each record after its length in four big-endian bytes, whose top bit marks a tombstone"`
	Version int64     `query:"version" json:"-" doc:"The version of the table that the records belong to, as Singer numbers them"`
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
	Full      bool   `json:"full,omitempty" doc:"The load held every record of the source"`
	Count     int64  `json:"count" doc:"How many records it had"`
	Activates *int64 `json:"activateVersion,omitempty" doc:"The full load activates this version, and deletes only rows of earlier ones"`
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

// FindFilled lets a sender refuse records that would blank a column. Each record replaces its row whole.
var FindFilled = Route[FilledRequest, Filled]{
	Name: "findFilled", Method: http.MethodPost, Path: tapRoute + "/filled-fields", Needs: Write,
	Summary: "Find in which of some fields the stored rows have values",
	Handle: func(c *Call, in FilledRequest) (Filled, error) {
		tap, err := c.findTap(in.TapPath)
		if err != nil {
			return Filled{}, err
		}
		plan, err := c.Taps.Plan(c, tap.ID, tap.PlanVersion)
		if err != nil {
			return Filled{}, err
		}
		in.Fields = slices.DeleteFunc(in.Fields, func(path []string) bool { // every message has those
			return slices.ContainsFunc(plan.FromMessage, func(f tableplan.MessageField) bool { return f.Part.Positional() && slices.Equal(f.Path, path) })
		})
		names, err := filled.Fields(c, c.Lake, tap, plan, in.Fields)
		return Filled{append([]string{}, names...)}, err
	},
}

// BeginLoad numbers a load. A producer may as well pick its own number.
var BeginLoad = Route[TapPath, Begun]{
	Name: "beginLoad", Method: http.MethodPost, Path: tapRoute + "/loads", Needs: Write,
	Summary: "Get a number for a new load, later than any that the tap has had",
	Handle: func(c *Call, in TapPath) (Begun, error) {
		tap, err := c.sendableTap(in)
		if err != nil {
			return Begun{}, err
		}
		load, err := producer.NextLoad(c, c.DB, c.Bus, tap)
		if errors.Is(err, control.ErrLastLoad) {
			err = Conflict("%s: %v", in, err)
		}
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
		if in.Count < 0 || in.Activates != nil && *in.Activates < 0 {
			return None{}, Invalid("neither count nor activateVersion can be negative")
		}
		_, load, err := c.openLoad(in.LoadPath)
		if err != nil {
			return None{}, err
		}
		load.Resume(in.Count)
		return None{}, load.EndAs(c, record.LoadEnd{Full: in.Full, Activates: in.Activates})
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
	if err := c.DB.Loads.Note(c, tap.ID, path.Load); err != nil {
		return tap, nil, err
	}
	load, err := producer.BeginFor(c, c.DB, c.Bus, tap, path.Load)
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
	load.SetVersion(in.Version)
	err = eachFrame(in.Body, in.Framing, func(value []byte, tombstone bool) error {
		if in.Delete || tombstone {
			return load.Delete(c, value)
		}
		return load.Send(c, value)
	})
	if errors.Is(err, producer.ErrTooLarge) {
		err = newError(http.StatusRequestEntityTooLarge, CodeTooLarge, "a record is larger than the %d bytes that the topic %s takes", load.RecordBytes(), tap.Topic)
	}
	if err = errors.Join(err, load.Flush(c)); errors.Is(err, bus.ErrNoTopic) {
		err = Conflict("the topic %s was deleted while the records were sent; was %s dropped?", tap.Topic, in.TapPath)
	}
	return Sent{load.Count() - before}, err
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

// The ways in which a request's body can hold records.
const (
	// FrameLines is a record on each line. Blank lines are skipped.
	FrameLines = "lines"
	// FrameLengths is each record after its length in four bytes, big-endian. It can carry any bytes.
	FrameLengths = "lengths"
)

// tombstoneBit is set in the length of a record that is a tombstone.
const tombstoneBit = 1 << 31

// WriteFrame writes one record as FrameLengths has it.
func WriteFrame(w *bufio.Writer, value []byte, tombstone bool) error {
	length := uint32(len(value))
	if tombstone {
		length |= tombstoneBit
	}
	_, _ = w.Write(binary.BigEndian.AppendUint32(w.AvailableBuffer(), length)) // the next write repeats an error
	_, err := w.Write(value)
	return err
}

const frameBuffer = 256 << 10

// eachFrame visits the records of a body. A value is valid until visit returns.
func eachFrame(body io.Reader, framing string, visit func(value []byte, tombstone bool) error) error {
	source := &failingReader{Reader: body}
	scanner := bufio.NewScanner(source)
	scanner.Buffer(make([]byte, frameBuffer), producer.MaxRecordBytes+4)
	switch framing {
	case "", FrameLines:
		scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
			return bufio.ScanLines(data, atEOF && !source.failed) // half a line is no record
		})
	case FrameLengths:
		scanner.Split(scanLengths)
	default:
		return Invalid("framing is %s or %s, not %q", FrameLines, FrameLengths, framing)
	}
	for scanner.Scan() {
		value, tombstone := scanner.Bytes(), false
		if framing == FrameLengths {
			value, tombstone = value[4:], binary.BigEndian.Uint32(value)&tombstoneBit != 0
		} else if len(bytes.TrimSpace(value)) == 0 {
			continue
		}
		if err := visit(value, tombstone); err != nil {
			return err
		}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return tooLarge("a record", producer.MaxRecordBytes)
	case err != nil:
		return Invalid("the request's body was cut short: %v", err)
	}
	return nil
}

// scanLengths gives each record with its length.
func scanLengths(data []byte, atEOF bool) (advance int, frame []byte, err error) {
	if len(data) >= 4 {
		if end := 4 + int64(binary.BigEndian.Uint32(data)&^tombstoneBit); end <= int64(len(data)) {
			return int(end), slices.Clip(data[:end]), nil
		}
	}
	if atEOF && len(data) > 0 {
		return 0, nil, io.ErrUnexpectedEOF
	}
	return 0, nil, nil
}

// failingReader tells a body that broke off from one that ended, which bufio.Scanner does not.
type failingReader struct {
	io.Reader
	failed bool
}

func (r *failingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.failed = err != nil && !errors.Is(err, io.EOF)
	return n, err
}
