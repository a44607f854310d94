// Package quality counts the rows that fail each data quality check, from the rows that commits change.
package quality

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// format is part of every stamp. Raising it has everything counted again.
const format = 2

// The names of the checks. That of a nulled value goes on with the keyword that failed.
const (
	MissingTime         = "missing_time"
	FutureTime          = "future_time"
	TimeOutOfRange      = "time_out_of_range"
	RepeatedBusinessKey = "repeated_business_key"
	EndsBeforeStart     = "ends_before_start"
	DanglingForeignKey  = "dangling_foreign_key"
	Nulled              = "nulled:"
	// target is no check: it reads the values that a DanglingForeignKey check looks for.
	target = "target"
)

// Count is how many current rows of a table fail a check.
type Count struct {
	Table string `json:"table"`
	// Column has a dot before each field of a struct. It is empty for a rule about more than one column.
	Column  string `json:"column"`
	Check   string `json:"check"`
	Failing int64  `json:"failing"`
}

// Checks is what the plans of a connection ask to be counted for one tap.
type Checks struct {
	// Stamp is a hash of the rest. Counts that were made under another are of no use.
	Stamp  string
	Counts []Count
	// Sources has the tap itself, and then each tap that its foreign keys point to.
	Sources []*source
}

// source is a tap whose rows are read.
type source struct {
	TapID      string
	Generation int64
	Appends    bool     // a row joins those of its key, and does not replace them
	Tables     []*table // the main table first
}

func newSource(tap *scope.Tap, tables ...*table) *source {
	return &source{tap.ID, tap.Generation, tap.Plan.DataKind == tableplan.Event, tables}
}

// table is the columns that are read of a table: the root row's key, the reasons unless it is only
// read as a target, and those of its rules.
type table struct {
	Name    string
	Fields  []row.Field
	Rules   []rule
	Reasons *reasons
}

// rule is a check on one value, or on the start and end of a period.
type rule struct {
	Check        string
	Count        int // its place in Checks.Counts
	Value, Start value
}

// value is a scalar that is Depth structs deep in one of a table's Fields.
type value struct {
	Field, Depth int
	Kind         row.Kind
}

// of gives the value's bytes, or a null.
func (v value) of(columns [][]byte) []byte {
	data := columns[v.Field]
	for depth := 0; depth < v.Depth && !row.IsNull(data); depth++ {
		data = data[1:]
	}
	return data
}

// Compile works out the checks of a tap.
func Compile(connection *scope.Connection, tap *scope.Tap) *Checks {
	own := newSource(tap)
	c := &Checks{Sources: []*source{own}}
	for i := range tap.Plan.Tables {
		planned := &tap.Plan.Tables[i]
		t := newTable(planned)
		t.Reasons = t.readReasons(tap.Plan, planned)
		own.Tables = append(own.Tables, t)
		all := leavesOf(planned)
		for _, l := range all {
			c.addRole(t, l, all)
			c.addReference(t, l, connection)
		}
	}
	text, _ := json.Marshal([]any{format, c}) // it has only text and numbers
	sum := sha256.Sum256(text)
	c.Stamp = hex.EncodeToString(sum[:8])
	return c
}

func newTable(planned *tableplan.Table) *table {
	t := &table{Name: planned.Name}
	t.read(leaf{planned.Column(planned.MergeKey[0])})
	return t
}

func (c *Checks) add(t *table, l leaf, check string, start value) (count int) {
	c.Counts = append(c.Counts, Count{Table: t.Name, Column: l.name(), Check: check})
	t.Rules = append(t.Rules, rule{check, len(c.Counts) - 1, t.read(l), start})
	return len(c.Counts) - 1
}

func (c *Checks) addRole(t *table, l leaf, all []leaf) {
	switch l.last().Role {
	case tableplan.EventTime:
		c.add(t, l, MissingTime, value{})
		c.add(t, l, FutureTime, value{})
	case tableplan.MetadataTimestamp:
		c.add(t, l, TimeOutOfRange, value{})
	case tableplan.BusinessKey:
		c.add(t, l, RepeatedBusinessKey, value{})
	case tableplan.EffectiveTo:
		if start := startOf(l, all); start != nil {
			c.add(t, l, EndsBeforeStart, t.read(start))
		}
	}
}

// startOf pairs an effective_to with the effective_from whose path begins most like its own.
func startOf(end leaf, all []leaf) leaf {
	starts := slices.DeleteFunc(slices.Clone(all), func(l leaf) bool { return l.last().Role != tableplan.EffectiveFrom })
	if len(starts) == 0 {
		return nil
	}
	shared := func(l leaf) (n int) {
		for a, b := tableplan.Pointer(l.path()), tableplan.Pointer(end.path()); n < min(len(a), len(b)) && a[n] == b[n]; {
			n++
		}
		return n
	}
	return slices.MaxFunc(starts, func(a, b leaf) int { return cmp.Compare(shared(a), shared(b)) })
}

func (c *Checks) addReference(t *table, l leaf, connection *scope.Connection) {
	reference := l.last().Reference
	if reference == nil || connection.Tap(reference.Tap) == nil {
		return
	}
	to := connection.Tap(reference.Tap)
	matched := leafAt(leavesOf(to.Plan.Main()), reference.Field)
	if matched == nil {
		return
	}
	at := slices.IndexFunc(c.Sources[1:], func(s *source) bool { return s.TapID == to.ID }) + 1
	if at == 0 {
		at, c.Sources = len(c.Sources), append(c.Sources, newSource(to, newTable(to.Plan.Main())))
	}
	main := c.Sources[at].Tables[0]
	main.Rules = append(main.Rules, rule{Check: target, Count: c.add(t, l, DanglingForeignKey, value{}), Value: main.read(matched)})
}

// leaf is a column, and then a field for each struct on the way to a scalar.
type leaf []*tableplan.Column

// leavesOf lists the scalars of a table's own that are in no list. Of two with one path, it has the column.
func leavesOf(t *tableplan.Table) (leaves []leaf) {
	seen := map[string]bool{}
	for queue := (leaf{}).below(t.Columns); len(queue) > 0; queue = queue[1:] {
		l, path := queue[0], tableplan.Pointer(queue[0].path())
		if l.last().Origin != tableplan.FromRecord {
			continue
		}
		if queue = append(queue, l.below(l.last().Fields)...); l.last().Kind.Scalar() && !seen[path] {
			leaves, seen[path] = append(leaves, l), true
		}
	}
	return leaves
}

func leafAt(leaves []leaf, path []string) leaf {
	if i := slices.IndexFunc(leaves, func(l leaf) bool { return slices.Equal(l.path(), path) }); i >= 0 {
		return leaves[i]
	}
	return nil
}

func (l leaf) below(columns []tableplan.Column) (all []leaf) {
	for i := range columns {
		all = append(all, append(slices.Clip(l), &columns[i]))
	}
	return all
}

func (l leaf) last() *tableplan.Column { return l[len(l)-1] }

func (l leaf) path() (path []string) {
	for _, c := range l {
		path = append(path, c.Path...)
	}
	return path
}

func (l leaf) name() string {
	names := make([]string, len(l))
	for i, c := range l {
		names[i] = c.Name
	}
	return strings.Join(names, ".")
}

// field is the leaf's column with nothing else in it.
func (l leaf) field() row.Field {
	f := row.Field{ID: l[0].ID, Kind: l[0].Kind}
	if len(l) > 1 {
		f.Fields = []row.Field{l[1:].field()}
	}
	return f
}

// read has a leaf read with each row.
func (t *table) read(l leaf) value {
	at := slices.IndexFunc(t.Fields, func(f row.Field) bool { return f.ID == l.last().ID })
	if at < 0 {
		at, t.Fields = len(t.Fields), append(t.Fields, l.field())
	}
	return value{at, len(l) - 1, l.last().Kind}
}
