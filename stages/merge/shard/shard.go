// Package shard merges the checked records of one shard of a tap into its tables. It knows nothing
// of Kafka: its owner gives it batches and tells it when to commit.
package shard

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/taplake/taplake/pipeline/batch"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/stages/merge/keyindex"
)

// Config says which shard to open.
type Config struct {
	Lake    *iceberg.Lake
	Indexes *keyindex.Pool
	Tap     control.Tap
	Number  int
	// Building says that Tap is a generation that does not serve yet, and takes its records from Replay.
	Building bool
}

// Shard is an open shard. Only one goroutine may use it. After any error but ErrGap, close it and
// open it again: it then starts from its last commit.
type Shard struct {
	Config
	plan    *tableplan.Tap // the serving one when the shard was opened; all of a generation merge alike
	session *iceberg.Session
	index   *keyindex.Index
	state   state

	tables          []*target // by slot; nil for one that is no longer planned
	layout          []*target // the slots of the plan version that rows now come in, by its order of tables
	version         int64
	quarantine, raw *iceberg.Table

	loads  loads
	events eventDeletes

	dirty    bool // something is not committed
	urgent   bool // and should not wait
	loadedAt int64

	key     keyState
	scratch [3][]byte
}

// target is a main or child table.
type target struct {
	*iceberg.Table
	slot int
}

// stateFormat is the version of state, and of the keyState in its log.
const stateFormat = 1

// state commits with the tables.
type state struct {
	Format   int              `json:"format"`
	Stamp    string           `json:"stamp"` // new at each commit
	Progress control.Progress `json:"progress"`
	Keys     keyindex.Log     `json:"keys"`
	// Tables gives each planned table a slot, which stays when a plan drops another.
	Tables []string `json:"tables"`
	// ArrivalBase is the sum of the offsets that were reached in earlier incarnations of the topic.
	ArrivalBase int64 `json:"arrivalBase"`
	LatestLoad  int64 `json:"latestLoad"`
	// AbsentBefore is the latest full load that has deleted. A key that was last seen before it is gone.
	AbsentBefore int64 `json:"absentBefore"`
	// Endings has the ends of loads whose barrier is not passed yet.
	Endings  []batch.End `json:"endings,omitempty"`
	LoadedAt int64       `json:"loadedAt"`
	// Replayed has, for each partition, the offsets ahead of Progress that a rebuild has merged already.
	Replayed map[int][]int64 `json:"replayed,omitempty"`
}

// Open takes a shard, which fences off whoever held it, and finds where its last commit left off.
func Open(ctx context.Context, c Config) (*Shard, error) {
	session, err := c.Lake.Open(ctx, c.Tap.Workspace, control.ShardWriter(c.Tap.ID, c.Tap.Generation, c.Number))
	if err != nil {
		return nil, err
	}
	s := &Shard{Config: c, session: session, loads: loads{}}
	if err := s.restore(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Shard) restore(ctx context.Context) (err error) {
	s.state = state{Format: stateFormat}
	if err := s.session.State(&s.state); err != nil {
		return err
	}
	if s.state.Format != stateFormat {
		return fmt.Errorf("the shard's state has format %d, which is newer than this taplake: upgrade it", s.state.Format)
	}
	if s.state.Progress.Offsets == nil {
		s.state.Progress.Offsets = map[int]int64{}
	}
	if err := s.openTables(ctx); err != nil {
		return err
	}
	var found bool
	if s.index, found = s.Indexes.Open(control.ShardWriter(s.Tap.ID, s.Tap.Generation, s.Number), s.state.Stamp); found {
		return nil
	}
	return s.index.Restore(ctx, s.session, s.state.Keys)
}

func (s *Shard) openTables(ctx context.Context) (err error) {
	if s.plan, err = s.Lake.DB.Plan(ctx, s.Tap.ID, s.Tap.PlanVersion); err != nil {
		return err
	}
	defs := Tables(s.Tap, s.plan)
	if s.Building {
		defs = BuildTables(s.Tap, s.plan)
	}
	opened := make([]*iceberg.Table, len(defs))
	for i, def := range defs {
		if opened[i], err = s.session.Table(ctx, def); err != nil {
			return err
		}
	}
	if s.quarantine = opened[len(s.plan.Tables)]; !s.Building {
		s.raw = opened[len(defs)-1]
	}
	for _, t := range s.plan.Tables {
		if !slices.Contains(s.state.Tables, t.Name) {
			s.state.Tables = append(s.state.Tables, t.Name)
		}
	}
	s.tables = make([]*target, len(s.state.Tables))
	for i, t := range s.plan.Tables {
		slot := slices.Index(s.state.Tables, t.Name)
		s.tables[slot] = &target{opened[i], slot}
	}
	return nil
}

// usePlan readies the tables for rows of a version of the plan. Around a change of plan, batches of
// both versions arrive. Each file has the columns of one, and readers take a missing one as null.
func (s *Shard) usePlan(ctx context.Context, version int64) error {
	if version == s.version {
		return nil
	}
	plan, err := s.Lake.DB.Plan(ctx, s.Tap.ID, version)
	if err != nil {
		return err
	}
	if err := s.settleEvents(ctx); err != nil { // the rows that wait there are of the plan before
		return err
	}
	s.version, s.layout = version, make([]*target, len(plan.Tables))
	for i := range plan.Tables {
		if slot := slices.Index(s.state.Tables, plan.Tables[i].Name); slot >= 0 && s.tables[slot] != nil {
			s.layout[i] = s.tables[slot]
			if err := s.layout[i].SetFields(plan.Tables[i].Fields()); err != nil {
				return err
			}
		}
	}
	return nil
}

// Progress is how far the shard has come, committed or not. Its maps are the shard's own.
func (s *Shard) Progress() control.Progress { return s.state.Progress }

// IndexSize is the keys in the shard's index, and the memory that it holds.
func (s *Shard) IndexSize() (keys, bytes int64) { return s.state.Keys.Keys, s.index.Bytes() }

// Close drops whatever is not committed.
func (s *Shard) Close() error {
	s.session.Close()
	if s.index == nil {
		return nil
	}
	return s.index.Close()
}

// Park is Close for a shard with nothing uncommitted. It keeps the index for the next Open on this machine.
func (s *Shard) Park() error {
	s.session.Close()
	return s.index.Park(s.state.Stamp)
}
