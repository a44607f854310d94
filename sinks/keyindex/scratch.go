package keyindex

// NewScratch makes an index for a few entries, which belongs to no pool and has no log. Use only its Get, Put, Each and Clear.
func NewScratch() *Index { return &Index{memory: newTable()} }

// Clear empties a scratch index.
func (x *Index) Clear() {
	t := x.memory
	if len(t.chunks) > 1 || len(t.slots) > 256 {
		x.memory = newTable()
		return
	}
	clear(t.slots)
	t.chunks[0], t.count, t.arena, t.waste = t.chunks[0][:0], 0, 0, 0
}
