package iceberg

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"strconv"
	"sync"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/klauspost/compress/flate"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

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
	return ice.NewManifestFile(formatVersion, m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
		Content(m.ManifestContent()).SequenceNum(sequence, least).Partitions(m.Partitions()).
		AddedFiles(m.AddedDataFiles()).ExistingFiles(m.ExistingDataFiles()).DeletedFiles(m.DeletedDataFiles()).
		AddedRows(m.AddedRows()).ExistingRows(m.ExistingRows()).DeletedRows(m.DeletedRows()).Build()
}
