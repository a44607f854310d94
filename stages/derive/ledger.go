package derive

import (
	"context"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/stages/derive/hashed"
	"github.com/taplake/taplake/stages/derive/tables"
)

// rollBytes is how much is appended between two calls of iceberg.Session.Roll.
const rollBytes = 1 << 20

// ledger writes derived rows in a session. It knows where each owner's rows are and a digest of
// them, so rows that are derived again the same cost no write.
type ledger struct {
	session  *iceberg.Session
	books    map[*tables.Table]*book
	unrolled int
}

// book is the ledger of one table.
type book struct {
	table   *iceberg.Table
	entries hashed.Map[entry] // by the hash of the owner
	found   bool              // the table had rows when it was opened
}

// entry is an owner's rows. They were appended together, so their serials follow each other.
type entry struct {
	first  iceberg.Serial
	digest uint64 // the sum of the rows' hashes, which their order does not change
	count  uint32
	// unclaimed says that the rows were found in the table, and nothing has derived them since.
	unclaimed bool
}

// openLedger reads the derived tables of a workspace, and shows each row to found.
func openLedger(ctx context.Context, session *iceberg.Session, workspace string, found func(*tables.Table, []byte)) (*ledger, error) {
	l := &ledger{session: session, books: map[*tables.Table]*book{}}
	for _, t := range tables.All {
		stored, err := session.Table(ctx, t.Definition(workspace))
		if err != nil {
			return nil, err
		}
		b := &book{table: stored}
		l.books[t] = b
		err = stored.Scan(ctx, t.Fields, func(serial iceberg.Serial, data []byte) error {
			b.enter(t, serial, data)
			found(t, data)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return l, nil
}

func (b *book) enter(t *tables.Table, serial iceberg.Serial, data []byte) {
	rest := data
	for i := range t.Owner {
		_, rest = row.Cut(rest, &t.Fields[i])
	}
	owner := xxh3.Hash128(data[:len(data)-len(rest)])
	e := b.entries.Get(owner)
	if e.count == 0 {
		e = entry{first: serial, unclaimed: true}
	}
	e.count, e.digest = e.count+1, e.digest+xxh3.Hash(data)
	b.entries.Set(owner, e)
	b.found = true
}

// replace makes rows the only ones of an owner.
func (l *ledger) replace(t *tables.Table, owner []byte, rows [][]byte) error {
	b, key := l.books[t], xxh3.Hash128(owner)
	old, now := b.entries.Get(key), entry{first: b.table.Next(), count: uint32(len(rows))}
	for _, data := range rows {
		now.digest += xxh3.Hash(data)
	}
	if old.count == now.count && old.digest == now.digest {
		if old.unclaimed {
			old.unclaimed = false
			b.entries.Set(key, old)
		}
		return nil
	}
	b.table.Replace(old.first, int(old.count))
	if len(rows) == 0 {
		b.entries.Delete(key)
		return nil
	}
	b.entries.Set(key, now)
	for _, data := range rows {
		b.table.Append(data)
		l.unrolled += len(data)
	}
	if l.unrolled < rollBytes {
		return nil
	}
	l.unrolled = 0
	return l.session.Roll()
}

// dropUnclaimed deletes the rows that were found in the tables and have not been derived again.
func (l *ledger) dropUnclaimed() {
	for _, b := range l.books {
		if !b.found {
			continue
		}
		var dropped []hashed.Key
		for key, e := range b.entries.All() {
			if e.unclaimed {
				b.table.Replace(e.first, int(e.count))
				dropped = append(dropped, key)
			}
		}
		for _, key := range dropped {
			b.entries.Delete(key)
		}
	}
}
