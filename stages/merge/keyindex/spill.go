package keyindex

// spill is a table on its way to disk. That takes seconds, so the shard goes on meanwhile, and the
// table, which no longer changes, answers for its keys.
type spill struct {
	table *table
	done  chan struct{}
	err   error
}

// startSpill gives the index an empty table, once any earlier spill has ended.
func (x *Index) startSpill() (err error) {
	if err := x.awaitSpill(); err != nil {
		return err
	}
	if x.disk == nil {
		if x.disk, err = x.pool.openDisk(x.pool.live(x.name), newFilter(x.memory.bytes()/8)); err != nil {
			return err
		}
	}
	x.disk.filter.addAll(x.memory)
	s, to := &spill{table: x.memory, done: make(chan struct{})}, x.disk
	go func() {
		defer close(s.done)
		s.err = to.ingest(s.table)
	}()
	x.memory, x.spill = newTable(), s
	x.Crowded()
	return nil
}

// awaitSpill returns when the disk has all that memory lacks. After a failure the table stays.
func (x *Index) awaitSpill() error {
	if x.spill == nil {
		return nil
	}
	if <-x.spill.done; x.spill.err != nil {
		return x.spill.err
	}
	x.spill = nil
	return nil
}

// pollSpill is awaitSpill if that need not wait.
func (x *Index) pollSpill() error {
	if x.spill != nil {
		select {
		case <-x.spill.done:
			return x.awaitSpill()
		default:
		}
	}
	return nil
}
