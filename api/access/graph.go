package access

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/taplake/taplake/pipeline/data/hashed"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/tables"
	"github.com/taplake/taplake/stages/derive/facts"
)

// graph is what one version of a workspace's derived tables says of each row, with numbers for rows and subjects, so that
// a sweep can decide all the rows of a tap in a few milliseconds. It never changes.
type graph struct {
	id       uint64
	versions string // of the tables
	files    [][]clause
	// The clauses about row n are those that places has from starts[n] to starts[n+1].
	starts []uint32
	places []clausePlace
}

type clausePlace struct{ file, at uint32 }

func (g *graph) about(n uint32) []clausePlace {
	if int(n)+1 >= len(g.starts) {
		return nil // it was numbered later
	}
	return g.places[g.starts[n]:g.starts[n+1]]
}

// clause is one thing that a derived table says of a row.
type clause struct {
	row, other uint32
	position   uint32 // in its file
	kind       clauseKind
	gate       uint16
	// version is the one that it holds for, and zero for a grant from another tap. Both are Unix microseconds.
	version, expires int64
}

type clauseKind uint8

const (
	isActive     clauseKind = iota // and is of the tap named other
	isClosed                       // by access.resources
	isWithheld                     // by access.withheld
	grants                         // to the subject named other, which is zero if the grant opens nothing
	inherits                       // from the row other
	fallsBack                      // on the row other
	hasGates                       // as many as gate
	isRestricted                   // by its own grants
	passesGate                     // by the row other
	passesNothing
)

// clauseReaders has for each table the columns to read, and what a row of them says.
var clauseReaders = []struct {
	table   *tables.Table
	columns string
	read    func(n *numbering, values []any, say func(clause))
}{
	{tables.Resources, "connection tap resource_id version active withheld inherits_from falls_back_on", readResource},
	{tables.Grants, "connection tap resource_id resource_version opens_to level discoverable expires_at", readGrant},
	{tables.Gates, "connection tap resource_id version restricted gates gate opens_to", readGate},
	{tables.Ways, "connection parent tap", func(n *numbering, v []any, say func(clause)) {
		if v[2] == nil {
			say(clause{row: n.parent(v[0], v[1]), kind: passesNothing})
		}
	}},
	{tables.WithheldRows, "connection tap resource_id", func(n *numbering, v []any, say func(clause)) {
		say(clause{row: n.rowOf(v), kind: isWithheld})
	}},
}

func readResource(n *numbering, v []any, say func(clause)) {
	of, version := n.rowOf(v), microsOf(v[3], 0)
	if v[4] != true || v[5] != nil {
		say(clause{row: of, version: version, kind: isClosed})
		return
	}
	say(clause{row: of, version: version, kind: isActive, other: n.name(tapName(textOf(v[1])))})
	for i, kind := range []clauseKind{inherits, fallsBack} {
		for _, token := range v[6+i].([]any) {
			say(clause{row: of, version: version, kind: kind, other: n.parent(v[0], token)})
		}
	}
}

func readGrant(n *numbering, v []any, say func(clause)) {
	c := clause{row: n.rowOf(v), version: microsOf(v[3], 0), kind: grants, expires: microsOf(v[7], math.MaxInt64)}
	if v[4] != nil && slices.Index(facts.Levels, textOf(v[5])) > 0 && v[6] == true {
		c.other = n.name(textOf(v[4]))
	}
	say(c)
}

func readGate(n *numbering, v []any, say func(clause)) {
	of, version := n.rowOf(v), microsOf(v[3], 0)
	say(clause{row: of, version: version, kind: hasGates, gate: uint16(v[5].(int64))})
	if v[4] == true {
		say(clause{row: of, version: version, kind: isRestricted})
	}
	if gate := v[6].(int64); gate > 0 && v[7] != nil {
		say(clause{row: of, version: version, kind: passesGate, gate: uint16(gate), other: n.parent(v[0], strings.TrimPrefix(textOf(v[7]), tables.ParentMark))})
	}
}

func microsOf(value any, ifNull int64) int64 {
	if at, ok := value.(time.Time); ok {
		return at.UnixMicro()
	}
	return ifNull
}

// tapName is what a tap is numbered under among the subjects, none of which starts so.
func tapName(tap string) string { return tables.ParentMark + tap }

// numbering gives a workspace's rows and subjects numbers, from 1, that outlast a version of its tables. So a commit
// costs the next graph only its new files, and a pass over the clauses of the others. Hold mu to use it.
type numbering struct {
	idle *time.Timer
	// bytes is about how much memory it takes. It may be read without mu.
	bytes atomic.Int64

	mu    sync.Mutex
	id    uint64
	rows  hashed.Map[uint32]
	count uint32
	names map[string]uint32
	// settled is how many numbers there were after the first graph.
	settled int
	files   map[string][]clause // those of latest, by location
	latest  *graph
}

// lastID tells apart graphs, and numberings.
var lastID atomic.Uint64

// keepNumbering is how long a workspace's numbering stays in memory after it was last used.
const keepNumbering = 10 * time.Minute

// numberingOf gives a workspace's numbering. A request keeps it to its end, even if the indexer forgets it sooner.
func (x *indexer) numberingOf(workspace string) *numbering {
	fresh := &numbering{}
	fresh.restart()
	fresh.idle = time.AfterFunc(keepNumbering, func() { x.numberings.CompareAndDelete(workspace, fresh) })
	known, exists := x.numberings.LoadOrStore(workspace, fresh)
	n := known.(*numbering)
	if exists {
		fresh.idle.Stop()
		n.idle.Reset(keepNumbering)
	}
	return n
}

// makeRoom notes the size of a numbering, and forgets those of other workspaces that do not fit beside it.
func (x *indexer) makeRoom(n *numbering, bytes int64) {
	n.bytes.Store(bytes)
	for workspace, known := range x.numberings.Range {
		switch other := known.(*numbering); {
		case other == n:
		case bytes+other.bytes.Load() <= limits.AccessCacheBytes:
			bytes += other.bytes.Load()
		case x.numberings.CompareAndDelete(workspace, other):
			other.idle.Stop()
		}
	}
}

func (n *numbering) restart() {
	n.id, n.rows, n.count, n.names, n.files, n.latest = lastID.Add(1), hashed.Map[uint32]{}, 0, map[string]uint32{}, nil, nil
}

func (n *numbering) size() int { return int(n.count) + len(n.names) }

func (n *numbering) row(hash hashed.Key) uint32 {
	number := n.rows.Get(hash)
	if number == 0 {
		n.count++
		number = n.count
		n.rows.Set(hash, number)
	}
	return number
}

// rowOf numbers the row whose connection, tap and key some values start with.
func (n *numbering) rowOf(values []any) uint32 {
	return n.row(hashOf(textOf(values[0]), textOf(values[1]), textOf(values[2])))
}

func (n *numbering) parent(connection, token any) uint32 {
	parent := facts.ParseResource(textOf(token))
	return n.row(hashOf(textOf(connection), parent.Tap, parent.Key))
}

func (n *numbering) name(text string) uint32 {
	if n.names[text] == 0 {
		n.names[text] = uint32(len(n.names) + 1)
	}
	return n.names[text]
}

// graphOf gives the graph of a version of the workspace. It may start the numbering afresh, to be rid of rows that are gone.
func (n *numbering) graphOf(ctx context.Context, x *indexer, w *scope.Workspace) (*graph, error) {
	const spareNumbers = 1 << 16
	versions := ""
	for _, from := range clauseReaders {
		versions += w.Metadata[from.table.In(w.Name)] + " "
	}
	if n.latest != nil && n.latest.versions == versions {
		return n.latest, nil
	}
	if n.latest != nil && n.size() > 2*n.settled+spareNumbers {
		n.restart()
	}
	g, files := &graph{id: lastID.Add(1), versions: versions}, map[string][]clause{}
	var dead []*roaring.Bitmap
	for _, from := range clauseReaders {
		name := from.table.In(w.Name)
		listed, err := x.listed(ctx, w.Metadata[name], strings.Fields(from.columns))
		for i := 0; err == nil && i < len(listed.files); i++ {
			file := listed.files[i]
			clauses, known := n.files[file.Location]
			if !known {
				clauses, err = n.readFile(ctx, x, file, listed.fields, from.read)
			}
			var deletes []*roaring.Bitmap
			if err == nil {
				deletes, err = x.deadIn(ctx, file)
			}
			files[file.Location], g.files, dead = clauses, append(g.files, clauses), append(dead, roaring.FastOr(deletes...))
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
	}
	if g.sort(n.count, dead); n.latest == nil {
		n.settled = n.size()
	}
	n.files, n.latest = files, g
	const numberBytes, clauseBytes = 48, 40 // the latter with its place
	bytes := numberBytes * n.size()
	for _, clauses := range g.files {
		bytes += clauseBytes * cap(clauses)
	}
	x.makeRoom(n, int64(bytes))
	return g, nil
}

func (n *numbering) readFile(ctx context.Context, x *indexer, file scan.File, fields []row.Field, read func(*numbering, []any, func(clause))) ([]clause, error) {
	file.Deletes = nil
	rows := scan.Read(ctx, x.store, []scan.File{file}, fields)
	defer rows.Close()
	clauses := make([]clause, 0, file.Rows)
	say := func(c clause) {
		c.position = uint32(rows.Position())
		clauses = append(clauses, c)
	}
	for rows.Next() {
		read(n, row.Decode(rows.Row(), fields), say)
	}
	return clauses, rows.Err()
}

// sort lists the clauses by their rows, but for those at the dead positions of each file.
func (g *graph) sort(rows uint32, dead []*roaring.Bitmap) {
	eachLive := func(visit func(of uint32, place clausePlace)) {
		for i, clauses := range g.files {
			gone := dead[i].ToDense()
			for at := range clauses {
				if c := &clauses[at]; int(c.position/64) >= len(gone) || gone[c.position/64]>>(c.position%64)&1 == 0 {
					visit(c.row, clausePlace{uint32(i), uint32(at)})
				}
			}
		}
	}
	g.starts = make([]uint32, rows+2)
	eachLive(func(of uint32, _ clausePlace) { g.starts[of]++ })
	for i := 1; i < len(g.starts); i++ {
		g.starts[i] += g.starts[i-1]
	}
	g.places = make([]clausePlace, g.starts[rows+1])
	eachLive(func(of uint32, place clausePlace) { // each row's end moves back to its start
		g.starts[of]--
		g.places[g.starts[of]] = place
	})
}
