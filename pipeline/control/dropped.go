package control

// Dropped counts what has left a shard's tables for good. A rebuild hands it on to the next generation.
type Dropped struct {
	// Missing counts the messages that were taken and that raw lacks, whether retention or an erasure is the cause.
	Missing int64 `json:"missing,omitempty"`
	// Messages counts those that retention has dropped from raw, and Refusals the rows that it has dropped from quarantine.
	Messages int64 `json:"messages,omitempty"`
	Refusals int64 `json:"refusals,omitempty"`
	// Events counts the rows of the main table whose days have been dropped, and Late the events that came after their days were.
	Events int64 `json:"events,omitempty"`
	Late   int64 `json:"late,omitempty"`
	// Before is the start of the first day whose events are kept, in Unix microseconds, or 0. It never goes back.
	Before int64 `json:"before,omitempty"`
}

// Add adds another shard's counts to d, and takes the later of the two days.
func (d *Dropped) Add(o Dropped) {
	d.Missing += o.Missing
	d.Messages += o.Messages
	d.Refusals += o.Refusals
	d.Events += o.Events
	d.Late += o.Late
	d.Before = max(d.Before, o.Before)
}
