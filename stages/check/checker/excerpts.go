package checker

import (
	"github.com/taplake/taplake/pipeline/record"
	"github.com/taplake/taplake/stages/check/checker/tape"
)

// leastExcerpt is the size from which naming some bytes is shorter than repeating them.
const leastExcerpt = 8

// noteExcerpts notes where the message has the text of v, with which the open row ends at the given size.
func (c *Checker) noteExcerpts(v tape.Value, rowSize int) {
	start := int32(rowSize - len(c.tape.Text(v)))
	for run := range c.tape.Runs(v) {
		if run.Size >= leastExcerpt {
			c.verdict.Excerpts = append(c.verdict.Excerpts, record.Excerpt{At: start + run.At, From: c.frame + run.From, Size: run.Size})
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
