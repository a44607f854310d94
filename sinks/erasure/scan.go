package erasure

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/sync/errgroup"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/data/checker"
	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg/scan"
	"github.com/taplake/taplake/sinks/keyindex"
	"github.com/taplake/taplake/sinks/objects"
	"github.com/taplake/taplake/sinks/parquet"
	"github.com/taplake/taplake/sinks/tables"
)

// The columns of raw and of quarantine that begin with a Place and a key. ReadHead reads either.
var (
	RawHead        = RawFields("partition", "offset", "loaded_at", "merge_key")
	QuarantineHead = (&tables.Table{Fields: tables.QuarantineFields}).Pick("source_partition", "source_offset", tableplan.LoadedAtColumn, "merge_key")
)

// ReadHead cuts RawHead or QuarantineHead from the start of a row. The key is nil if it was not readable.
func ReadHead(data []byte) (p Place, key, rest []byte) {
	for i, to := range [...]*int64{&p.Partition, &p.Offset, &p.LoadedAt} {
		*to = row.LongOf(data)
		_, data = row.Cut(data, &RawHead[i])
	}
	key, rest = row.Cut(data, &RawHead[3])
	return p, row.BytesOf(key), rest
}

// stored is a row of raw. Its message is read only if that is needed.
type stored struct {
	Place
	key  []byte // of its day, or nil
	era  int
	live bool

	search   *search
	load     func() (checker.Sent, error)
	sent     checker.Sent // has no Message until it is loaded
	readers  []*checker.KeyReader
	gathered []keyindex.Digest
}

// hashes gives those of the keys that the message has under an era's plan. They are valid until the next call.
func (m *stored) hashes(era int) (_ []keyindex.Digest, err error) {
	if era == m.era && m.key != nil {
		m.gathered = append(m.gathered[:0], keyindex.DigestOf(m.key))
		return m.gathered, nil
	}
	if m.readers == nil {
		if m.readers, err = m.search.newReaders(); err != nil {
			return nil, err
		}
	}
	if m.sent.Message == nil {
		if m.sent, err = m.load(); err != nil {
			return nil, err
		}
	}
	m.gathered, m.sent.OtherKey = m.gathered[:0], era != m.era
	for _, key := range m.readers[era].Keys(m.sent) {
		m.gathered = append(m.gathered, keyindex.DigestOf(key))
	}
	return m.gathered, nil
}

// eachEarlier visits the key that the message was stored under or, if that is not known, any that it has under an earlier plan.
func (m *stored) eachEarlier(visit func(era int, hash keyindex.Digest)) error {
	for era := 1; era < len(m.search.eras); era++ {
		switch {
		case m.key != nil && m.era == unknownEra:
			visit(era, keyindex.DigestOf(m.key))
		case m.key == nil || m.era == era:
			hashes, err := m.hashes(era)
			if err != nil {
				return err
			}
			for _, hash := range hashes {
				visit(era, hash)
			}
		}
	}
	return nil
}

// eachMessage visits all that raw's files hold, deleted or not, from several goroutines.
func (s *search) eachMessage(ctx context.Context, visit func(*stored) error) error {
	files, err := s.filesOf(ctx, s.Tap.Raw())
	if err != nil {
		return err
	}
	dead := map[string]*roaring.Bitmap{}
	read := map[string]bool{}
	for _, file := range files {
		dead[file.Location] = roaring.New()
	}
	for _, file := range files {
		for _, deletes := range file.Deletes {
			if read[deletes.Location] {
				continue
			}
			read[deletes.Location] = true
			byFile, err := scan.ReadDeletes(ctx, s.lake.Objects, deletes)
			if err != nil {
				return err
			}
			for location, positions := range byFile {
				if all := dead[location]; all != nil {
					all.Or(positions)
				}
			}
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, file := range files {
		group.Go(func() error {
			if err := s.eachInFile(ctx, file, dead[file.Location], visit); err != nil {
				return fmt.Errorf("read %s: %w", file.Location, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (s *search) filesOf(ctx context.Context, name control.TableName) ([]scan.File, error) {
	table, err := scan.Load(ctx, s.lake.Objects, s.metadata[name])
	if err != nil {
		return nil, err
	}
	return table.Plan(ctx)
}

func (s *search) eachInFile(ctx context.Context, file scan.File, dead *roaring.Bitmap, visit func(*stored) error) error {
	reader, source, err := scan.Open(ctx, s.lake.Objects, file)
	if err != nil {
		return err
	}
	defer source.Close()
	heads, opener := reader.Rows(ctx, append(RawHead[:len(RawHead):len(RawHead)], RawFields("plan")...)), newOpener(s.lake.DB, s.Tap, s.eras[0])
	var whole, valueless *parquet.Cursor
	read := func(cursor **parquet.Cursor, fields []row.Field) (checker.Sent, error) {
		if *cursor == nil {
			*cursor = reader.Rows(ctx, fields)
		}
		c := *cursor
		if c.SkipTo(heads.Position()); !c.Next() {
			return checker.Sent{}, cmp.Or(c.Err(), io.ErrUnexpectedEOF)
		}
		return opener.openRow(ctx, c.Row())
	}
	m, version := &stored{search: s}, int64(-1)
	m.load = func() (checker.Sent, error) {
		value, shown := s.refused[m.Place]
		if !shown || version == 0 { // a row that names no plan may have been refused by other rules
			return read(&whole, SentFields)
		}
		sent, err := read(&valueless, sentWithoutValue)
		if err == nil {
			sent.Value = value
		}
		return sent, err
	}
	for err == nil && heads.Next() {
		var plan []byte
		if m.Place, m.key, plan = ReadHead(heads.Row()); row.LongOf(plan) != version {
			version = row.LongOf(plan)
			m.era = s.eraOf[version]
		}
		m.live, m.sent.Message = !dead.Contains(uint32(heads.Position())), nil
		err = visit(m)
	}
	return cmp.Or(err, heads.Err())
}

// countRows counts what the erasure takes from each table. One that has lost a file is left out, since that must not
// keep anybody from being erased.
func (s *search) countRows(ctx context.Context) error {
	if s.Rows = map[string]int64{}; len(s.places) == 0 {
		return nil
	}
	planned := s.eras[0].AllTables()
	counts := make([]int64, len(planned))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	each := func(name control.TableName, fields []row.Field, visit func([]byte)) {
		group.Go(func() error {
			err := scan.Each(ctx, s.lake.Objects, s.metadata[name], fields, func(data []byte) error {
				visit(data)
				return nil
			})
			if errors.Is(err, objects.ErrNotFound) {
				return nil
			}
			return err
		})
	}
	for i, table := range planned {
		field := table.Column(table.MergeKey[0]).Field()
		matches := KeyTest(field.Kind, func(key []byte) bool { return s.seen[keyindex.DigestOf(key)] })
		each(s.nameOf(table.Name), []row.Field{field}, func(data []byte) {
			if matches(data) {
				counts[i]++
			}
		})
	}
	each(s.Tap.Quarantine(), QuarantineHead, func(data []byte) {
		if p, _, _ := ReadHead(data); s.places[p] {
			s.Quarantined++
		}
	})
	err := group.Wait()
	for i, table := range planned {
		s.Rows[table.Name] = counts[i]
	}
	return err
}

// KeyTest turns a test of keys into one of rows that begin with a key of some kind. It asks once for a run of one key,
// as the rows of a child table are.
func KeyTest(kind row.Kind, test func(key []byte) bool) func(data []byte) bool {
	var last, key []byte
	var passed bool
	field := &row.Field{Kind: kind}
	return func(data []byte) bool {
		if value, _ := row.Cut(data, field); !bytes.Equal(value, last) {
			if last, passed = append(last[:0], value...), false; !row.IsNull(value) {
				key = row.AppendKey(key[:0], kind, value)
				passed = test(key)
			}
		}
		return passed
	}
}
