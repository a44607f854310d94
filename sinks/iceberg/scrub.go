package iceberg

// Scrub has compaction rewrite each file that has deleted rows now, however few they are. Unlike a purge it leaves the
// table its snapshots, and the writer's next holder does not know of it.
func (t *Table) Scrub() {
	for _, f := range t.files {
		f.scrubbed = f.scrubbed || !f.dead.IsEmpty()
	}
}
