package iceberg

import (
	"encoding/binary"

	ice "github.com/apache/iceberg-go"
)

// contents is a manifest that is being written: its entries, and what its manifest list will say of them.
type contents struct {
	entries []byte
	count   int
	// files and rows count by the status of their entries.
	files [3]int32
	rows  [3]int64
	// least is the sequence number of the oldest live file that has one.
	least int64
	// first and last are noDay until an entry has a day.
	first, last day
	dayless     bool
}

func newContents() *contents { return &contents{least: unassigned, first: noDay, last: noDay} }

func (c *contents) add(l listing, status ice.ManifestEntryStatus) {
	c.entries, c.count = l.entry.append(c.entries, status), c.count+1
	c.files[status]++
	c.rows[status] += l.file.rows
	if status == ice.EntryStatusEXISTING && (c.least == unassigned || l.entry.sequence < c.least) {
		c.least = l.entry.sequence
	}
	switch d := l.file.day; {
	case d == noDay:
		c.dayless = true
	case c.first == noDay:
		c.first, c.last = d, d
	default:
		c.first, c.last = min(c.first, d), max(c.last, d)
	}
}

// describe completes the manifest's line of a manifest list.
func (c *contents) describe(listed *ice.ManifestBuilder, spec ice.PartitionSpec) ice.ManifestFile {
	partitions := []ice.FieldSummary{}
	if !spec.IsUnpartitioned() {
		partitions = append(partitions, ice.FieldSummary{
			ContainsNull: c.dayless, ContainsNaN: new(false), LowerBound: c.first.bound(), UpperBound: c.last.bound(),
		})
	}
	return listed.SequenceNum(unassigned, c.least).Partitions(partitions).
		AddedFiles(c.files[ice.EntryStatusADDED]).AddedRows(c.rows[ice.EntryStatusADDED]).
		ExistingFiles(c.files[ice.EntryStatusEXISTING]).ExistingRows(c.rows[ice.EntryStatusEXISTING]).
		DeletedFiles(c.files[ice.EntryStatusDELETED]).DeletedRows(c.rows[ice.EntryStatusDELETED]).Build()
}

func (d day) bound() *[]byte {
	if d == noDay {
		return nil
	}
	return new(binary.LittleEndian.AppendUint32(nil, uint32(d)))
}
