package checker

import (
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/pipeline/tableplan"
	"github.com/taplake/taplake/stages/check/checker/tape"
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
		if array := c.root[child.array]; c.tape.Kind(array) == tape.Array && !c.validator.Failed(array) {
			c.writeChildren(i+1, child, array)
		}
	}
	if c.room < 0 {
		return refusal(record.TooLarge, "the record's rows take more than %d bytes", limits.RecordRowBytes)
	}
	return nil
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
			c.refuseElement(element, *r)
		} else {
			c.childRow = c.appendChild(c.childRow[:0], t, element, ordinal, slots)
			c.addRow(index, c.childRow)
		}
		c.release(slots)
		ordinal++
	}
}

func (c *Checker) refuseElement(element tape.Value, r record.Refusal) {
	r.Replaced, r.Payload = true, c.tape.AppendJSON(nil, element)
	c.verdict.Refusals = append(c.verdict.Refusals, r)
	c.room -= len(r.Reason) + len(r.Message) + len(r.Payload) + len(c.verdict.Key)
}

func (c *Checker) appendChild(b []byte, t *table, element tape.Value, ordinal int64, slots []tape.Value) []byte {
	c.reasons = c.reasons[:0]
	if c.validator.Flawed(element) {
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
