package iceberg

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	ice "github.com/apache/iceberg-go"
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
	entries []ice.ManifestEntry
}

func (m *manifest) read(ctx context.Context, lake *Lake) ([]ice.ManifestEntry, error) {
	if m.entries != nil {
		return m.entries, nil
	}
	var data []byte
	err := lake.persist(ctx, func() (err error) {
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

// listing is a file's place in a new manifest. One without an entry is new.
type listing struct {
	file  *file
	entry ice.ManifestEntry
}

// relist writes the manifests of one kind that a snapshot changes.
func (t *Table) relist(ctx context.Context, snapshot *draft, content ice.ManifestContent, add, drop []*file) error {
	if len(add)+len(drop) == 0 {
		return nil
	}
	var live []listing
	var dropped []ice.ManifestEntry
	for _, old := range t.takeManifests(content, drop) {
		entries, err := old.read(ctx, t.session.lake)
		if err != nil {
			return err
		}
		for i, f := range old.files {
			if f.manifest == nil {
				dropped = append(dropped, entries[i])
			} else {
				live = append(live, listing{f, entries[i]})
			}
		}
	}
	for _, f := range add {
		live = append(live, listing{file: f})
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

// takeManifests unlists drop, and takes out the manifests that listed them and those that have room.
func (t *Table) takeManifests(content ice.ManifestContent, drop []*file) (taken []*manifest) {
	losing := map[*manifest]bool{}
	for _, f := range drop {
		losing[f.manifest], f.manifest = true, nil
	}
	t.manifests = slices.DeleteFunc(t.manifests, func(m *manifest) bool {
		take := m.listed.ManifestContent() == content && (losing[m] || len(m.files) < manifestFiles)
		if take {
			taken = append(taken, m)
		}
		return take
	})
	return taken
}

func (t *Table) writeManifest(snapshot *draft, content ice.ManifestContent, live []listing, dropped []ice.ManifestEntry) error {
	var out bytes.Buffer
	writer, err := ice.NewManifestWriter(formatVersion, &out, t.head.spec, t.head.metadata.CurrentSchema(), snapshot.id,
		ice.WithManifestWriterContent(content))
	if err != nil {
		return err
	}
	m := &manifest{}
	for _, l := range live {
		if l.entry != nil {
			err = writer.Existing(l.entry)
		} else {
			err = writer.Add(ice.NewManifestEntry(ice.EntryStatusADDED, &snapshot.id, nil, nil, l.file.described))
		}
		if err != nil {
			return err
		}
		l.file.manifest, m.files, m.entries = m, append(m.files, l.file), append(m.entries, l.entry)
	}
	for _, entry := range dropped {
		if err := writer.Delete(entry); err != nil {
			return err
		}
	}
	if err := writer.Close(); err != nil {
		return err
	}
	location := t.metadataPath("avro")
	if m.listed, err = writer.ToManifestFile(location, int64(out.Len())); err != nil {
		return err
	}
	t.manifests, snapshot.manifests = append(t.manifests, m), append(snapshot.manifests, m)
	return t.session.uploads.startBytes(location, out.Bytes())
}

// committed gives a new manifest, and its new entries, the sequence number that its snapshot got.
func (m *manifest) committed(snapshot, sequence int64) {
	old, least := m.listed, m.listed.MinSequenceNum()
	if least < 0 {
		least = sequence
	}
	m.listed = ice.NewManifestFile(formatVersion, old.FilePath(), old.Length(), old.PartitionSpecID(), snapshot).
		Content(old.ManifestContent()).SequenceNum(sequence, least).Partitions(old.Partitions()).
		AddedFiles(old.AddedDataFiles()).ExistingFiles(old.ExistingDataFiles()).DeletedFiles(old.DeletedDataFiles()).
		AddedRows(old.AddedRows()).ExistingRows(old.ExistingRows()).DeletedRows(old.DeletedRows()).Build()
	for i, f := range m.files {
		if m.entries[i] == nil {
			m.entries[i] = ice.NewManifestEntry(ice.EntryStatusADDED, &snapshot, &sequence, &sequence, f.described)
			f.described = nil
		}
	}
	if len(m.files) >= manifestFiles {
		m.entries = nil
	}
}
