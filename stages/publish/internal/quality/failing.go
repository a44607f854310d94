package quality

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/objects"
)

// Failure is a current row that fails a check.
type Failure struct {
	Key      string    `json:"key" doc:"The row's key or, in a child table, that of its parent"`
	Element  *int64    `json:"element,omitempty" doc:"In a child table, the element's place in its array"`
	Load     int64     `json:"load"`
	LoadedAt time.Time `json:"loadedAt"`
	Reasons  []Reason  `json:"reasons"`
}

// Reason is one way in which a row fails a check.
type Reason struct {
	Path    string  `json:"path,omitempty" doc:"For a nulled value, the JSON Pointer of its field in the record"`
	Value   *string `json:"value,omitempty" doc:"For the other checks, the value, or the start of a long one"`
	Message string  `json:"message"`
}

var messages = map[string]string{
	MissingTime:         "the time is null",
	FutureTime:          "has not come yet",
	TimeOutOfRange:      "is before 1971, or more than a day ahead",
	RepeatedBusinessKey: "is in another row of the table too",
	EndsBeforeStart:     "is before the start of its period",
	DanglingForeignKey:  "is in no row of the table that it refers to",
}

// valuesInPass bounds the memory of a check that compares rows: a table with more values is read once for each share of them.
const valuesInPass = 8 << 20

// Search finds the rows behind a count. It judges them with the code that counts, so the two agree.
type Search struct {
	Store     objects.Store
	Workspace *scope.Workspace
	Tap       *scope.Tap
	// Of must name one of the tables in the plan of Tap.
	Of Count
	// Wants reports whether rows that were loaded in a span of Unix microseconds are still of use.
	Wants func(scan.Span) bool
	Found func(Failure)

	*evaluator
	contributions []byte
}

// Run calls Found for the failing rows, in no order. A check that the plan does not ask for has none.
func (s *Search) Run(ctx context.Context, now time.Time) error {
	if strings.HasPrefix(s.Of.Check, Nulled) {
		return s.nulled(ctx)
	}
	checks := Compile(s.Workspace.Connection(s.Tap.Connection), s.Tap)
	count := slices.Index(checks.Counts, s.Of)
	if count < 0 {
		return nil
	}
	tables := checks.Sources[0].Tables
	own := tables[slices.IndexFunc(tables, func(t *table) bool { return t.Name == s.Of.Table })].only(count)
	s.evaluator = newEvaluator(&State{}, now)
	switch s.Of.Check {
	case RepeatedBusinessKey:
		return s.compared(ctx, own, s.Tap, own, func(same int) bool { return same > 1 })
	case DanglingForeignKey:
		for _, to := range checks.Sources[1:] {
			if target := to.Tables[0].only(count); len(target.Rules) > 0 {
				taps := s.Workspace.Taps()
				tap := taps[slices.IndexFunc(taps, func(t *scope.Tap) bool { return t.ID == to.TapID })]
				return s.compared(ctx, own, tap, target, func(same int) bool { return same == 0 })
			}
		}
	}
	return s.each(ctx, own.Fields, func(data []byte) []Reason { return s.reasonIf(len(s.judge(own, data)) > 0, own) })
}

// only is the table with no rule but that of one count.
func (t *table) only(count int) *table {
	return &table{Name: t.Name, Fields: t.Fields, Rules: slices.DeleteFunc(slices.Clone(t.Rules), func(r rule) bool { return r.Count != count })}
}

func (s *Search) judge(t *table, data []byte) []byte {
	s.contributions = s.appendContributions(s.contributions[:0], t, data)
	return s.contributions
}

// reasonIf gives the reason of the row that was judged last.
func (s *Search) reasonIf(failed bool, t *table) []Reason {
	if !failed {
		return nil
	}
	reason, v := Reason{Message: messages[s.Of.Check]}, t.Rules[0].Value
	if value := v.of(s.columns); !row.IsNull(value) {
		text := row.AppendKey(nil, v.Kind, value)
		reason.Value = new(string(bytes.ToValidUTF8(text[:min(len(text), limits.ListedRecordBytes)], nil)))
	}
	return []Reason{reason}
}

// compared finds the rows that fail by how many rows of another table have the same value, which it counts up to two.
func (s *Search) compared(ctx context.Context, own *table, tap *scope.Tap, other *table, fails func(same int) bool) error {
	files, err := s.files(ctx, tap, other.Name)
	if err != nil {
		return err
	}
	var rows uint64
	for _, file := range files {
		rows += uint64(file.Rows)
	}
	var digests []uint64
	for pass, passes := uint64(0), 1+rows/valuesInPass; pass < passes && err == nil; pass++ {
		digestOf := func(t *table, data []byte) (digest uint64, inPass bool) {
			if c := s.judge(t, data); len(c) > 0 {
				digest = binary.LittleEndian.Uint64(c[headBytes:])
				inPass = digest%passes == pass
			}
			return digest, inPass
		}
		digests = digests[:0]
		err = s.read(ctx, files, other.Fields, func(data []byte) {
			if digest, inPass := digestOf(other, data); inPass {
				digests = append(digests, digest)
			}
		})
		if slices.Sort(digests); err != nil {
			break
		}
		err = s.each(ctx, own.Fields, func(data []byte) []Reason {
			digest, inPass := digestOf(own, data)
			if !inPass {
				return nil
			}
			at, _ := slices.BinarySearch(digests, digest)
			same := 0
			for same < 2 && at+same < len(digests) && digests[at+same] == digest {
				same++
			}
			return s.reasonIf(fails(same), own)
		})
	}
	return err
}

// nulled reads the stored reasons. Those of a field that was just hidden stay in the rows until a rebuild has taken them out.
func (s *Search) nulled(ctx context.Context) error {
	plan, t := s.Tap.Plan, &table{}
	planned := plan.Table(s.Of.Table)
	r, sources := t.readReasons(plan, planned), plan.Sources()
	field := &t.Fields[0]
	field.Elem.Fields = append(field.Elem.Fields, leaf{&planned.Column(tableplan.ValidationColumn).Elem.Fields[2]}.field())
	return s.each(ctx, t.Fields, func(data []byte) (found []Reason) {
		list, _ := row.DecodeValue(data, field).([]any)
		for _, element := range list {
			var texts [3]string // path, keyword and message
			for i, value := range element.([]any) {
				texts[i], _ = value.(string)
			}
			if column, known := r.columnAt([]byte(texts[0])); !known || column != s.Of.Column || Nulled+texts[1] != s.Of.Check {
				continue
			}
			if path, _ := plan.Renames.CurrentPointer(texts[0]); !leftOut(plan.Narrowed, sources, path) {
				found = append(found, Reason{Path: path, Message: texts[2]})
			}
		}
		return found
	})
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// leftOut reports whether the workspace's schema leaves out the field of a reason.
func leftOut(narrowed []tableplan.Narrowing, sources map[string]bool, pointer string) bool {
	var path []string
	around := ""
	for _, step := range strings.Split(pointer, "/")[1:] {
		if sources[around+"/*"] {
			around += "/*" // a narrowing's path has no step for an element
		} else {
			path, around = append(path, pointerEscapes.Replace(step)), around+"/"+step
		}
	}
	return slices.ContainsFunc(narrowed, func(n tableplan.Narrowing) bool { return n.Hides(path) })
}

// each reports the rows of the searched table for which judge gives reasons. A row begins with the given fields.
func (s *Search) each(ctx context.Context, fields []row.Field, judge func(data []byte) []Reason) error {
	planned := s.Tap.Plan.Table(s.Of.Table)
	fields = slices.Clone(fields)
	var places []int
	for _, name := range append([]string{tableplan.LoadedAtColumn, tableplan.LoadIDColumn}, planned.MergeKey...) {
		field := leaf{planned.Column(name)}.field()
		at := slices.IndexFunc(fields, func(f row.Field) bool { return f.ID == field.ID })
		if at < 0 {
			at, fields = len(fields), append(fields, field)
		}
		places = append(places, at)
	}
	files, err := s.files(ctx, s.Tap, planned.Name, fields[places[0]])
	for i := len(files) - 1; i >= 0 && err == nil; i-- {
		if !s.Wants(files[i].Spans[0]) {
			continue
		}
		err = s.read(ctx, files[i:i+1], fields, func(data []byte) {
			reasons := judge(data)
			if reasons == nil {
				return
			}
			at := func(i int) []byte { return row.At(data, fields, places[i]) }
			f := Failure{
				Key: string(row.AppendKey(nil, fields[places[2]].Kind, at(2))), Reasons: reasons,
				LoadedAt: time.UnixMicro(row.LongOf(at(0))).UTC(), Load: row.LongOf(at(1)),
			}
			if len(places) > 3 {
				f.Element = new(row.LongOf(at(3)))
			}
			s.Found(f)
		})
	}
	return err
}

func (s *Search) files(ctx context.Context, tap *scope.Tap, name string, spanned ...row.Field) ([]scan.File, error) {
	metadata, exists := s.Workspace.Metadata[tap.Table(name)]
	if !exists {
		return nil, fmt.Errorf("table %s: %w", name, control.ErrNotFound)
	}
	stored, err := scan.Load(ctx, s.Store, metadata)
	if err != nil {
		return nil, err
	}
	return stored.Plan(ctx, spanned...)
}

func (s *Search) read(ctx context.Context, files []scan.File, fields []row.Field, visit func(data []byte)) error {
	rows := scan.Read(ctx, s.Store, files, fields)
	defer rows.Close()
	for rows.Next() {
		visit(rows.Row())
	}
	return rows.Err()
}
