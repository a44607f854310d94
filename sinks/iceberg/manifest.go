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
	entries []entry
}

func (m *manifest) read(ctx context.Context, lake *Lake) ([]ice.ManifestEntry, error) {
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
	if len(add)+len(drop) == 0 {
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

func (t *Table) writeManifest(snapshot *draft, content ice.ManifestContent, live, dropped []listing) error {
	m, c := &manifest{}, newContents()
	for _, l := range live {
		if l.entry.sequence == unassigned {
			c.add(l, ice.EntryStatusADDED)
		} else {
			c.add(l, ice.EntryStatusEXISTING)
		}
		l.file.manifest, m.files, m.entries = m, append(m.files, l.file), append(m.entries, l.entry)
	}
	for _, l := range dropped {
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
