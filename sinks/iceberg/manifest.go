package iceberg

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/klauspost/compress/flate"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

// manifestFiles is how many files a manifest lists at most. A commit rewrites only the manifests
// that lose a file and one that has room, so its cost does not grow with the table, and a writer
// leaves about one manifest for every manifestFiles files rather than one for every commit.
const manifestFiles = 64

// manifest is a manifest of ours.
type manifest struct {
	listed ice.ManifestFile
	files  []*file
	// entries has the live entries of a manifest with room, which saves reading them for its next rewrite.
	entries []entry
}

func (m *manifest) read(ctx context.Context, lake *Lake) ([]ice.ManifestEntry, error) {
	var data []byte
	err := lake.retry(ctx, func() (err error) {
		data, err = lake.Objects.Get(ctx, m.listed.FilePath())
		return err
	})
	if err != nil {
		return nil, err
	}
	entries, err := ice.ReadManifest(m.listed, bytes.NewReader(data), true)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", m.listed.FilePath(), err)
	}
	return entries, nil
}

// liveEntries has an entry for each of a manifest's files.
func (t *Table) liveEntries(ctx context.Context, m *manifest) ([]entry, error) {
	if m.entries != nil {
		return m.entries, nil
	}
	stored, err := m.read(ctx, t.session.lake)
	entries := make([]entry, len(stored))
	for i := 0; i < len(stored) && err == nil; i++ {
		entries[i], err = t.head.newEntry(stored[i])
	}
	return entries, err
}

// listing is a file's place in a new manifest.
type listing struct {
	file  *file
	entry entry
}

// relist writes the manifests of one kind that a snapshot changes.
func (t *Table) relist(ctx context.Context, snapshot *draft, content ice.ManifestContent, add, drop []*file) error {
	if len(add)+len(drop) == 0 && !t.forgets {
		return nil
	}
	var live, dropped []listing
	for _, old := range t.takeManifests(content, drop) {
		entries, err := t.liveEntries(ctx, old)
		if err != nil {
			return err
		}
		for i, f := range old.files {
			if f.manifest == nil {
				dropped = append(dropped, listing{f, entries[i]})
			} else {
				live = append(live, listing{f, entries[i]})
			}
		}
	}
	for _, f := range add {
		added, err := t.head.newEntry(ice.NewManifestEntry(ice.EntryStatusADDED, &snapshot.id, nil, nil, f.described))
		if err != nil {
			return err
		}
		live, f.described = append(live, listing{f, added}), nil
	}
	for len(live)+len(dropped) > 0 {
		n := min(len(live), manifestFiles)
		if err := t.writeManifest(snapshot, content, live[:n], dropped); err != nil {
			return err
		}
		live, dropped = live[n:], nil
	}
	return nil
}

// takeManifests unlists drop, and takes out the manifests that listed them and those that have room. A purge also
// takes those with deleted files, whose bounds an earlier release left in them.
func (t *Table) takeManifests(content ice.ManifestContent, drop []*file) (taken []*manifest) {
	losing := map[*manifest]bool{}
	for _, f := range drop {
		losing[f.manifest], f.manifest = true, nil
	}
	t.manifests = slices.DeleteFunc(t.manifests, func(m *manifest) bool {
		take := m.listed.ManifestContent() == content && (losing[m] || len(m.files) < manifestFiles || t.forgets && m.listed.DeletedDataFiles() > 0)
		if take {
			taken = append(taken, m)
		}
		return take
	})
	return taken
}

func (t *Table) writeManifest(snapshot *draft, content ice.ManifestContent, live, dropped []listing) error {
	m, c := &manifest{}, newManifestBuilder()
	for _, l := range live {
		if l.entry.sequence == unassigned {
			c.add(l, ice.EntryStatusADDED)
		} else {
			c.add(l, ice.EntryStatusEXISTING)
		}
		l.file.manifest, m.files, m.entries = m, append(m.files, l.file), append(m.entries, l.entry)
	}
	for _, l := range dropped {
		if content == ice.ManifestContentData {
			var err error
			if l.entry, err = t.head.withoutBounds(l); err != nil {
				return err
			}
		}
		l.entry.snapshot = snapshot.id
		c.add(l, ice.EntryStatusDELETED)
	}
	encoded, err := t.encodeManifest(content, c.count, c.entries)
	if err != nil {
		return err
	}
	location := t.metadataPath("avro")
	listed := ice.NewManifestFile(formatVersion, location, int64(len(encoded)), int32(t.head.spec.ID()), snapshot.id).Content(content)
	m.listed = c.describe(listed, t.head.spec)
	t.manifests, snapshot.manifests = append(t.manifests, m), append(snapshot.manifests, m)
	return t.session.uploads.startBytes(location, encoded)
}

// committed gives a new manifest, and its new entries, the sequence number that its snapshot got.
func (m *manifest) committed(sequence int64) {
	m.listed = sequenced(m.listed, sequence)
	for i := range m.entries {
		if e := &m.entries[i]; e.sequence == unassigned {
			e.sequence, e.fileSequence = sequence, sequence
		}
	}
	if len(m.files) >= manifestFiles {
		m.entries = nil
	}
}

// manifestBuilder is a manifest that is being written: its entries, and what its manifest list will say of them.
type manifestBuilder struct {
	entries []byte
	count   int
	// files and rows count by the status of their entries.
	files [3]int32
	rows  [3]int64
	// least is the sequence number of the oldest live file that has one.
	least int64
	// first and last are nullPartition until an entry has another.
	first, last partitionValue
	hasNull     bool
}

func newManifestBuilder() *manifestBuilder {
	return &manifestBuilder{least: unassigned, first: nullPartition, last: nullPartition}
}

func (c *manifestBuilder) add(l listing, status ice.ManifestEntryStatus) {
	c.entries, c.count = l.entry.append(c.entries, status), c.count+1
	c.files[status]++
	c.rows[status] += l.file.rows
	if status == ice.EntryStatusEXISTING && (c.least == unassigned || l.entry.sequence < c.least) {
		c.least = l.entry.sequence
	}
	switch d := l.file.partition; {
	case d == nullPartition:
		c.hasNull = true
	case c.first == nullPartition:
		c.first, c.last = d, d
	default:
		c.first, c.last = min(c.first, d), max(c.last, d)
	}
}

// describe completes the manifest's line of a manifest list.
func (c *manifestBuilder) describe(listed *ice.ManifestBuilder, spec ice.PartitionSpec) ice.ManifestFile {
	partitions := []ice.FieldSummary{}
	if !spec.IsUnpartitioned() {
		partitions = append(partitions, ice.FieldSummary{
			ContainsNull: c.hasNull, ContainsNaN: new(false), LowerBound: c.first.bound(), UpperBound: c.last.bound(),
		})
	}
	return listed.SequenceNum(unassigned, c.least).Partitions(partitions).
		AddedFiles(c.files[ice.EntryStatusADDED]).AddedRows(c.rows[ice.EntryStatusADDED]).
		ExistingFiles(c.files[ice.EntryStatusEXISTING]).ExistingRows(c.rows[ice.EntryStatusEXISTING]).
		DeletedFiles(c.files[ice.EntryStatusDELETED]).DeletedRows(c.rows[ice.EntryStatusDELETED]).Build()
}

func (d partitionValue) bound() *[]byte {
	if d == nullPartition {
		return nil
	}
	return new(binary.LittleEndian.AppendUint32(nil, uint32(d)))
}

// iceberg-go's writers parse an Avro schema and make a compressor for every file, which costs megabytes
// of garbage and most of a small commit's time. So its schemas, headers and entries are kept, and only
// put together here.

// entry is a file's line in a manifest.
type entry struct {
	// snapshot added the file. The sequence numbers are unassigned until that is committed.
	snapshot, sequence, fileSequence int64
	// described is the Avro of its data_file.
	described []byte
}

const unassigned = -1

// bareEntry is how iceberg-go begins the entry of a lone file: added, with no snapshot or sequence numbers.
var bareEntry = []byte{2, 0, 0, 0}

func (h *head) newEntry(from ice.ManifestEntry) (entry, error) {
	e := entry{snapshot: from.SnapshotID(), sequence: from.SequenceNum(), fileSequence: unassigned}
	if n := from.FileSequenceNum(); n != nil {
		e.fileSequence = *n
	}
	file, ok := from.DataFile().(ice.AvroEntryMarshaler)
	if !ok {
		return e, errors.New("iceberg-go cannot encode its own data file")
	}
	encoded, err := file.MarshalAvroEntry(h.spec, h.metadata.CurrentSchema(), formatVersion)
	if err != nil {
		return e, err
	}
	if e.described, ok = bytes.CutPrefix(encoded, bareEntry); !ok {
		return e, errors.New("iceberg-go encodes a manifest entry in an unknown way")
	}
	return e, nil
}

// append adds the entry's Avro, in which an integer is a varint and an optional one follows its place in a union.
func (e entry) append(b []byte, status ice.ManifestEntryStatus) []byte {
	b = binary.AppendVarint(b, int64(status))
	for _, n := range []int64{e.snapshot, e.sequence, e.fileSequence} {
		if n == unassigned {
			b = binary.AppendVarint(b, 0)
		} else {
			b = binary.AppendVarint(binary.AppendVarint(b, 1), n)
		}
	}
	return append(b, e.described...)
}

// deflate is the codec of both kinds of file. PyIceberg cannot read one that names none.
var deflate = statelessDeflate{ocf.DeflateCodec(flate.DefaultCompression)}

type statelessDeflate struct{ ocf.Codec }

func (statelessDeflate) Compress(block []byte) ([]byte, error) {
	var packed bytes.Buffer
	err := flate.StatelessDeflate(&packed, block, true, nil)
	return packed.Bytes(), err
}

// headerKey is all that a manifest's header depends on, in one table.
type headerKey struct {
	schema, spec int
	content      ice.ManifestContent
}

// encodeManifest makes a file of one block, from the Avro of so many entries.
func (t *Table) encodeManifest(content ice.ManifestContent, count int, entries []byte) ([]byte, error) {
	const syncBytes = 16 // end the header, and each block
	schema := t.head.metadata.CurrentSchema()
	key := headerKey{schema.ID, t.head.spec.ID(), content}
	if t.headers[key] == nil {
		var header bytes.Buffer
		if _, err := ice.NewManifestWriter(formatVersion, &header, t.head.spec, schema, 0, ice.WithManifestWriterContent(content)); err != nil {
			return nil, err
		}
		t.headers[key] = header.Bytes()
	}
	block, err := deflate.Compress(entries)
	if err != nil {
		return nil, err
	}
	header := t.headers[key]
	sizes := binary.AppendVarint(binary.AppendVarint(nil, int64(count)), int64(len(block)))
	return bytes.Join([][]byte{header, sizes, block, header[len(header)-syncBytes:]}, nil), nil
}

var listSchema = sync.OnceValues(func() (*avro.Schema, error) {
	var empty bytes.Buffer
	if err := ice.WriteManifestList(formatVersion, &empty, 0, nil, new(int64), 0, nil); err != nil {
		return nil, err
	}
	reader, err := ocf.NewReader(&empty)
	if err != nil {
		return nil, err
	}
	return reader.Schema(), reader.Close()
})

// writeManifestList gives the snapshot's own manifests its sequence number.
func writeManifestList(out io.Writer, snapshot *table.Snapshot, manifests []ice.ManifestFile) error {
	schema, err := listSchema()
	if err != nil {
		return err
	}
	parent := "null"
	if snapshot.ParentSnapshotID != nil {
		parent = strconv.FormatInt(*snapshot.ParentSnapshotID, 10)
	}
	writer, err := ocf.NewWriter(out, schema, ocf.WithSchema(schema.String()), ocf.WithCodec(deflate), ocf.WithMetadata(map[string][]byte{
		"format-version": strconv.AppendInt(nil, formatVersion, 10), "snapshot-id": strconv.AppendInt(nil, snapshot.SnapshotID, 10),
		"sequence-number": strconv.AppendInt(nil, snapshot.SequenceNumber, 10), "parent-snapshot-id": []byte(parent),
	}))
	if err != nil {
		return err
	}
	for _, m := range manifests {
		if m.SequenceNum() == unassigned {
			m = sequenced(m, snapshot.SequenceNumber)
		}
		if err := writer.Encode(m); err != nil {
			return err
		}
	}
	return writer.Close()
}

// sequenced is a new manifest with the sequence number that its snapshot got.
func sequenced(m ice.ManifestFile, sequence int64) ice.ManifestFile {
	least := m.MinSequenceNum()
	if least == unassigned {
		least = sequence
	}
	return relisted(m, m.PartitionSpecID(), sequence, least)
}

// relisted is a manifest's entry in a manifest list, with other numbers.
func relisted(m ice.ManifestFile, specID int32, sequence, least int64) ice.ManifestFile {
	return ice.NewManifestFile(formatVersion, m.FilePath(), m.Length(), specID, m.SnapshotID()).
		Content(m.ManifestContent()).SequenceNum(sequence, least).Partitions(m.Partitions()).
		AddedFiles(m.AddedDataFiles()).ExistingFiles(m.ExistingDataFiles()).DeletedFiles(m.DeletedDataFiles()).
		AddedRows(m.AddedRows()).ExistingRows(m.ExistingRows()).DeletedRows(m.DeletedRows()).Build()
}
