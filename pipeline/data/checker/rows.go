package checker

import (
	"cmp"
	"slices"

	"github.com/taplake/taplake/pipeline/data/checker/internal/rules"
	"github.com/taplake/taplake/pipeline/data/checker/internal/tape"
	"github.com/taplake/taplake/pipeline/data/decode"
	"github.com/taplake/taplake/pipeline/data/record"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// writeRows adds the main row and the child rows to the verdict. A small record can call for huge
// rows, so every loop that writes stops once c.room is used up.
func (c *Checker) writeRows() *record.Refusal {
	if r := c.checkPartitionDate(c.main, tape.Root, c.root); r != nil {
		return r
	}
	if !c.complete {
		return refusal(record.TooLarge, "the record breaks more than %d rules of the schema", limits.RecordReasons)
	}
	c.room, c.placed = limits.RecordRowBytes, 0
	c.writeMain()
	for i, child := range c.children {
		if array := c.root[child.array]; c.givesRows(array) {
			c.writeChildren(i+1, child, array)
		}
	}
	if c.room < 0 {
		return refusal(record.TooLarge, "the record's rows take more than %d bytes", limits.RecordRowBytes)
	}
	return nil
}

func (c *Checker) givesRows(array tape.Value) bool {
	return c.tape.Kind(array) == tape.Array && !c.validator.Failed(array)
}

func (c *Checker) checkPartitionDate(t *table, object tape.Value, slots []tape.Value) *record.Refusal {
	if t.partitionDate == nil {
		return nil
	}
	problem := c.lack(t.partitionDate, slots[t.partitionDate.slot])
	if problem == "" {
		return nil
	}
	pointer := string(c.tape.AppendPointer(nil, object)) + tape.Pointer(t.partitionDate.path...)
	return refusal(record.MissingPartitionDate, "the partition date %s %s", pointer, problem)
}

func (c *Checker) addRow(table int, b []byte) {
	if c.room -= len(b); c.room >= 0 {
		c.verdict.Rows = record.AppendRow(c.verdict.Rows, table, b)
		c.placeExcerpts(len(c.verdict.Rows) - len(b))
	}
}

func (c *Checker) writeMain() {
	c.reasons = c.reasons[:0]
	for _, f := range c.failures {
		if !c.inChildRow(f.Value) {
			c.addReason(f)
		}
	}
	for _, child := range c.children {
		if array := c.root[child.array]; child.notesRefused && c.givesRows(array) && c.refusesElement(child, array) {
			c.addReason(rules.Failure{Fault: elementRefused, Value: array})
		}
	}
	b, starts := c.mainRow[:0], c.starts[:0]
	for i := range c.main.cells {
		starts = append(starts, columnStart{len(b), len(c.verdict.Excerpts)})
		if column := &c.main.cells[i]; column.origin == tableplan.FromRecord {
			b = c.appendValue(b, column, c.root[column.slot])
		} else {
			b = c.appendReasons(b)
		}
	}
	c.mainRow, c.starts = b, append(starts, columnStart{len(b), len(c.verdict.Excerpts)})
	c.addRow(0, b)
	c.mainAt = len(c.verdict.Rows) - len(b)
}

var elementRefused = &rules.Fault{Keyword: "x-transformPartitionDate", Message: "has an element that was quarantined for its partition date"}

// refusesElement tells ahead whether writeChildren will, since the main row comes first.
func (c *Checker) refusesElement(t *table, array tape.Value) bool {
	for element := range c.tape.Children(array) {
		slots := c.locate(&t.shape, element)
		problem := c.lack(t.partitionDate, slots[t.partitionDate.slot])
		if c.release(slots); problem != "" {
			return true
		}
	}
	return false
}

func (c *Checker) inChildRow(v tape.Value) bool {
	for _, child := range c.children {
		if array := c.root[child.array]; array < v && v < c.tape.End(array) && c.tape.Kind(array) == tape.Array {
			return true
		}
	}
	return false
}

func (c *Checker) writeChildren(index int, t *table, array tape.Value) {
	ordinal := int64(0)
	for element := range c.tape.Children(array) {
		if c.room < 0 {
			return
		}
		slots := c.locate(&t.shape, element)
		if r := c.checkPartitionDate(t, element, slots); r != nil {
			c.refuseElement(element, c.plan.Tables[index].Path, *r)
		} else {
			c.childRow = c.appendChild(c.childRow[:0], t, element, ordinal, slots)
			c.addRow(index, c.childRow)
		}
		c.release(slots)
		ordinal++
	}
}

func (c *Checker) refuseElement(element tape.Value, path []string, r record.Refusal) {
	r.Replaced, r.Payload = true, c.redact(c.tape.AppendJSON(nil, element), path)
	c.verdict.Refusals = append(c.verdict.Refusals, r)
	c.room -= len(r.Reason) + len(r.Message) + len(r.Payload) + len(c.verdict.Key)
}

func (c *Checker) appendChild(b []byte, t *table, element tape.Value, ordinal int64, slots []tape.Value) []byte {
	c.reasons = c.reasons[:0]
	if c.validator.Flawed(element) || c.tape.HasNonFinite() {
		for _, f := range c.failuresIn(element, c.tape.End(element)) {
			c.addReason(f)
		}
	}
	for i := range t.cells {
		switch column := &t.cells[i]; column.origin {
		case tableplan.FromRecord:
			b = c.appendValue(b, column, slots[column.slot])
		case tableplan.FromRoot:
			c.copyExcerpts(column.slot, len(b))
			b = append(b, c.mainRow[c.starts[column.slot].byte:c.starts[column.slot+1].byte]...)
		case tableplan.FromOrdinal:
			b = row.AppendLong(b, ordinal)
		default:
			b = c.appendReasons(b)
		}
	}
	return b
}

// failuresIn is the failures of the values from start up to end.
func (c *Checker) failuresIn(start, end tape.Value) []rules.Failure {
	byValue := func(f rules.Failure, v tape.Value) int { return cmp.Compare(f.Value, v) }
	from, _ := slices.BinarySearchFunc(c.failures, start, byValue)
	to, _ := slices.BinarySearchFunc(c.failures, end, byValue)
	return c.failures[from:to]
}

// addReason adds a failure to the row being written, unless it is about a hidden field.
func (c *Checker) addReason(f rules.Failure) {
	if c.room < 0 || len(c.hidden) > 0 && c.isHidden(f) {
		return
	}
	if f.Member = tape.None; len(c.followed) > 0 && c.inFollowed(f.Value) {
		f.Value, f.Missing = tape.None, ""
	}
	c.reasons = append(c.reasons, f)
}

func (c *Checker) addMisfit(v tape.Value, misfit *rules.Fault) {
	if len(c.followed) > 0 && c.inFollowed(v) {
		misfit, v = tooNarrow, tape.None
	}
	c.reasons = append(c.reasons, rules.Failure{Fault: misfit, Value: v})
}

func (c *Checker) isHidden(f rules.Failure) bool {
	f.Value = cmp.Or(f.Member, f.Value)
	pointer := c.pointerOf(f)
	c.room -= len(pointer) // long paths take time even if they are never written
	return slices.ContainsFunc(c.hidden, func(hidden string) bool {
		n := len(hidden)
		return len(pointer) >= n && string(pointer[:n]) == hidden && (len(pointer) == n || pointer[n] == '/')
	})
}

// pointerOf is valid until c.scratch is next used.
func (c *Checker) pointerOf(f rules.Failure) []byte {
	c.scratch = append(c.tape.AppendPointer(c.scratch[:0], f.Value), f.Missing...)
	return c.scratch
}

// appendReasons appends the validation column: each reason once, in the order of the record.
func (c *Checker) appendReasons(b []byte) []byte {
	if len(c.reasons) == 0 {
		return row.AppendNull(b)
	}
	c.verdict.Nulled = true
	byValue := func(a, b rules.Failure) int { return cmp.Compare(a.Value, b.Value) }
	if !slices.IsSortedFunc(c.reasons, byValue) {
		slices.SortStableFunc(c.reasons, byValue)
	}
	reasons := slices.Compact(c.reasons)
	b = row.AppendList(b, len(reasons))
	for _, f := range reasons {
		if len(b) > c.room {
			break
		}
		b = row.AppendBytes(row.AppendStruct(b), c.pointerOf(f))
		b = row.AppendBytes(row.AppendBytes(b, f.Keyword), f.Message)
	}
	return b
}

// leastExcerpt is the size from which naming some bytes is shorter than repeating them.
const leastExcerpt = 8

// noteExcerpts notes where the message has the text of v, with which the open row ends at the given size.
func (c *Checker) noteExcerpts(v tape.Value, rowSize int) {
	if c.value.At == decode.Transcoded {
		return
	}
	start := int32(rowSize - len(c.tape.Text(v)))
	for run := range c.tape.Runs(v) {
		if run.Size >= leastExcerpt {
			c.verdict.Excerpts = append(c.verdict.Excerpts, record.Excerpt{At: start + run.At, From: c.value.At + run.From, Size: run.Size})
		}
	}
}

// copyExcerpts notes those of a column of the main row for its copy, which begins at a place in the open row.
func (c *Checker) copyExcerpts(column, at int) {
	from, to := c.starts[column], c.starts[column+1]
	for _, e := range c.verdict.Excerpts[from.excerpt:to.excerpt] {
		e.At += int32(at - c.mainAt - from.byte)
		c.verdict.Excerpts = append(c.verdict.Excerpts, e)
	}
}

// placeExcerpts makes those of the open row count from the start of all rows, in which it begins at the given place.
func (c *Checker) placeExcerpts(at int) {
	for ; c.placed < len(c.verdict.Excerpts); c.placed++ {
		c.verdict.Excerpts[c.placed].At += int32(at)
	}
}
