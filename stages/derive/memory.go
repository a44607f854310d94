package derive

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/data/hashed"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/internal/state"
)

// stateFormat is the version of stored, and of the values in its logs. State of any other is made again from the taps.
const stateFormat = 1

// stored is what derive commits with its tables, so that the next worker goes on from there. It is a cache:
// whenever it does not fit, the worker reads the taps whole and writes what differs.
type stored struct {
	Format int `json:"format"`
	// Tables has the folder of each derived table. One that was made again has another.
	Tables []string `json:"tables"`
	// Premises is those that the rows were derived under.
	Premises json.RawMessage     `json:"premises"`
	Logs     [mapCount]state.Log `json:"logs"`
}

// The maps of a memory.
const (
	placesMap       = iota // where the derived tables have each owner's rows, which holds under any premises
	rowsMap                // what each resource opens to and names
	parentsMap             // which resources are parents
	saidMap                // what each row says of accounts, principals and memberships
	withheldMap            // the keys that are in doubt
	restrictionsMap        // when rows came and lost grants, which also holds under any premises
	mapCount
)

func (s *stored) files() (locations []string) {
	for _, log := range s.Logs {
		locations = append(locations, log.Locations()...)
	}
	return locations
}

// trust is how much of what is stored a deriver may go on from.
type trust int

const (
	trustAll trust = iota
	trustPlaces
	trustNothing
)

// foldersOf gives stored.Tables.
func foldersOf(s *standings) (folders []string) {
	for _, t := range tables.All {
		folders = append(folders, iceberg.FolderOf(s.Metadata[t.In(s.Name)]))
	}
	return folders
}

// trustIn weighs what is stored against the workspace as it is now.
func trustIn(ctx context.Context, lake *iceberg.Lake, was *stored, s *standings) trust {
	if was.Format != stateFormat || !slices.Equal(was.Tables, foldersOf(s)) {
		return trustNothing
	}
	if string(was.Premises) != string(s.premises()) {
		return trustPlaces
	}
	cursors, err := lake.DB.CommitLog.WorkspaceCursors(ctx, Name, s.Name)
	readable, _ := s.readable()
	var lost errgroup.Group
	const atOnce = 8
	lost.SetLimit(atOnce)
	for _, t := range readable {
		if cursor := cursors[t.ID]; err != nil || !cursor.SeenWhole || cursor.Generation != t.Generation {
			err = errStartOver
			break
		}
		for _, table := range t.Plan.Tables { // reading the tap whole will show what is wrong, and close what rests on it
			lost.Go(func() error { return lake.Verify(ctx, t.Table(table.Name)) })
		}
	}
	if lost.Wait() != nil || err != nil {
		return trustPlaces
	}
	return trustAll
}

// memory is all that a rowDeriver remembers of single rows.
type memory struct {
	maps  [mapCount]*state.Map
	files *sharedSession
}

// sharedSession lets the jobs of a round store files while their rows are written.
type sharedSession struct {
	sync.Mutex
	*iceberg.Session
}

// PutState implements keyindex.Files.
func (s *sharedSession) PutState(ctx context.Context, suffix string, parts ...[]byte) (string, error) {
	s.Lock()
	defer s.Unlock()
	return s.Session.PutState(ctx, suffix, parts...)
}

func openMemory(pool *keyindex.Pool, session *iceberg.Session, workspace string) *memory {
	m := &memory{files: &sharedSession{Session: session}}
	for i := range m.maps {
		m.maps[i] = state.Open(pool, tables.WriterMark(workspace)+"."+string(rune('a'+i)), m.files)
	}
	return m
}

// restore reads some maps back.
func (m *memory) restore(ctx context.Context, was *stored, maps ...int) error {
	for _, i := range maps {
		if err := m.maps[i].Restore(ctx, was.Logs[i]); err != nil {
			return err
		}
	}
	return nil
}

// tidyEvery is how many rows pass between two looks at whether a map must spill.
const tidyEvery = 4096

// tidier gives a function to call for each row that changes some maps.
func (m *memory) tidier(ctx context.Context, maps ...int) func() error {
	rows := 0
	return func() error {
		if rows++; rows%tidyEvery != 0 {
			return nil
		}
		for _, i := range maps {
			if err := m.maps[i].Tidy(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

func (m *memory) save(ctx context.Context, s *standings) (now stored, err error) {
	now = stored{Format: stateFormat, Tables: foldersOf(s), Premises: s.premises()}
	for i := 0; i < mapCount && err == nil; i++ {
		now.Logs[i], err = m.maps[i].Save(ctx)
	}
	return now, err
}

func (m *memory) close() {
	for _, each := range m.maps {
		_ = each.Close() // a folder that stays is removed when the workspace is next opened, or the worker next starts
	}
}

// noteWithheld stores the reasons that some keys of a tap have now.
func (m *memory) noteWithheld(tapID string, keys, now *keySet) {
	var v state.Value
	for key := range keys.reasons.All() {
		v = v[:0]
		v.AddText(tapID)
		v.AddNumber(int64(key.Hi))
		v.AddNumber(int64(key.Lo))
		id, why := xxh3.Hash128(v), now.reasons.Get(key)
		if v.AddNumber(int64(why)); why == 0 {
			v = v[:0]
		}
		m.maps[withheldMap].Set(id, v)
	}
}

// recallWithheld adds what noteWithheld stored to the sets of the taps, by ID.
func (m *memory) recallWithheld(sets map[string]*keySet) {
	m.maps[withheldMap].Each(func(_ hashed.Key, value []byte) {
		v := state.Value(value)
		set := sets[string(v.Bytes())]
		set.add(hashed.Key{Hi: uint64(v.Number()), Lo: uint64(v.Number())}, reason(v.Number()))
	})
}
