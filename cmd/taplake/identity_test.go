//go:build cgo

package main

import (
	"testing"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/test/derivetest"
	"github.com/taplake/taplake/test/rig"
)

func (e embedded) setReaderIdentity(on bool) {
	_, err := client.Call(e.Context(), e.client, api.SetWorkspace, api.WorkspaceChange{Name: api.DefaultWorkspace, ReaderIdentity: &on})
	e.check(err)
}

func TestReadersSeeOfAPersonOnlyTheRowsThatTheyCanOpen(t *testing.T) {
	withEmbedded(t, func(e embedded) {
		const ana, bo = "ana@x.test", "bo@x.test"
		for _, plugin := range derivetest.Directories {
			e.apply([]byte(plugin))
		}
		for _, row := range derivetest.DirectoryRows {
			e.change([]derivetest.Change{row})
		}
		rig.SameLines(t, "by default", e.column(ana, derivetest.DirectoryProbe))
		e.setReaderIdentity(true)
		for reader, want := range derivetest.SeenOfDirectories {
			rig.SameLines(t, reader, e.column(reader, derivetest.DirectoryProbe), want...)
		}
		rig.SameLines(t, "what is hidden", e.column(bo, `SELECT person_id FROM identity.people WHERE name IS NOT NULL OR email LIKE 'secret%'
			UNION ALL SELECT value FROM identity.links UNION ALL SELECT account_id FROM identity.account_rows`))

		e.send("wiki.profiles", false, []byte(`{"id": "w1", "name": "Ana Wiki", "owner": "someone else"}`))
		rig.SameLines(t, "after a row closed", e.column(ana, derivetest.DirectoryProbe), "c1 Ana Chat / ana@x.test Ana Chat 2", "w1 - / ana@x.test Ana Chat 2")
		e.setReaderIdentity(false)
		rig.SameLines(t, "when off again", e.column(ana, derivetest.DirectoryProbe))
	})
}
