package catalog

import (
	"context"

	"github.com/zeebo/xxh3"

	"github.com/taplake/taplake/pipeline/row"
	"github.com/taplake/taplake/sinks/iceberg"
)

// book writes a sheet. It knows where each row is and a hash of it, so a row that is set to what it
// was costs no write, and a table with no other rows no commit.
type book[T Row] struct {
	sheet   Sheet[T]
	table   *iceberg.Table
	entries map[Name]map[xxh3.Uint128]entry // by the hash of the row's key
	rows    int64
	changes int
}

type entry struct {
	serial iceberg.Serial
	hash   uint64
}

func (b *book[T]) open(ctx context.Context, session *iceberg.Session, workspace string, sheet Sheet[T]) (err error) {
	b.sheet, b.entries = sheet, map[Name]map[xxh3.Uint128]entry{}
	if b.table, err = session.Table(ctx, sheet.Definition(workspace)); err != nil {
		return err
	}
	return b.table.Scan(ctx, sheet.Fields, func(serial iceberg.Serial, data []byte) error {
		b.enter(nameIn(data, sheet.Fields), b.keyOf(data), entry{serial, xxh3.Hash(data)})
		return nil
	})
}

func (b *book[T]) keyOf(data []byte) xxh3.Uint128 {
	rest := data
	for i := range b.sheet.Key {
		_, rest = row.Cut(rest, &b.sheet.Fields[i])
	}
	return xxh3.Hash128(data[:len(data)-len(rest)])
}

func (b *book[T]) enter(name Name, key xxh3.Uint128, e entry) {
	if b.entries[name] == nil {
		b.entries[name] = map[xxh3.Uint128]entry{}
	}
	b.entries[name][key] = e
	b.rows++
}

func (b *book[T]) remove(name Name, key xxh3.Uint128) {
	b.table.Replace(b.entries[name][key].serial, 1)
	delete(b.entries[name], key)
	b.rows--
	b.changes++
}

// put adds a row, in place of any with its key.
func (b *book[T]) put(item T) (key xxh3.Uint128) {
	data := b.sheet.encode(item)
	name, key, hash := item.about(), b.keyOf(data), xxh3.Hash(data)
	if old, known := b.entries[name][key]; known && old.hash == hash {
		return key
	} else if known {
		b.remove(name, key)
	}
	b.enter(name, key, entry{b.table.Append(data), hash})
	b.changes++
	return key
}

// set makes items the only rows about a table.
func (b *book[T]) set(name Name, items []T) {
	kept := make(map[xxh3.Uint128]bool, len(items))
	for _, item := range items {
		kept[b.put(item)] = true
	}
	for key := range b.entries[name] {
		if !kept[key] {
			b.remove(name, key)
		}
	}
}

// keepOnly deletes the rows about tables that are gone.
func (b *book[T]) keepOnly(present map[Name]*shown) {
	for name := range b.entries {
		if present[name] == nil {
			b.set(name, nil)
			delete(b.entries, name)
		}
	}
}
