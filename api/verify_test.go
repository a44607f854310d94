package api_test

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/iceberg"
	"github.com/taplake/taplake/sinks/verify"
	"github.com/taplake/taplake/stages/derive"
	"github.com/taplake/taplake/stages/merge"
	"github.com/taplake/taplake/stages/publish"
	"github.com/taplake/taplake/test/rig"
)

func faultsOf(f *fixture, connection string) (faults []string) {
	f.Helper()
	for _, fault := range call(f, api.Verify, api.VerifyRequest{Connection: connection}).Faults {
		faults = append(faults, fmt.Sprintf("%s: %s: %s", fault.Kind, fault.Subject, fault.Problem))
	}
	return faults
}

func TestVerifyNamesEachFileThatIsMissingOrDamaged(t *testing.T) {
	f := newFixture(t)
	id := f.applyOrders(richFields, `"history": true`).ID
	f.send(1, false, append(manyOrders(), `no record`)...)
	f.send(2, false, fmt.Sprintf(richOrder, "k1"))
	f.Stop(merge.Name, derive.Name, publish.Name) // the last two would mend their own
	rig.SameLines(t, "faults", faultsOf(f, ""))
	refused(f, api.Verify, api.VerifyRequest{Connection: "nowhere"}, http.StatusNotFound, "connection nowhere")
	refused(f.as(f.newToken(api.Read, api.Write, api.Query), ""), api.Verify, api.VerifyRequest{}, http.StatusForbidden, "admin")

	current := func(name control.TableName) (metadata, list, data, deletes string) {
		pointer, err := f.DB.Catalog.Get(t.Context(), name)
		f.Must(err)
		files, err := f.Table(name).Plan(t.Context())
		f.Must(err)
		for _, d := range files[0].Deletes {
			deletes = d.Location
		}
		return pointer.Metadata, f.Table(name).Metadata.CurrentSnapshot().ManifestList, files[0].Location, deletes
	}
	stateOf := func(writer string) string {
		w, err := f.DB.Writers.Get(t.Context(), writer)
		f.Must(err)
		files, err := iceberg.StateFiles(w)
		f.Must(err)
		return files[0]
	}
	tap := f.Tap("shop.orders")
	metadata, list, data, deletes := current(tap.Table("orders"))
	_, _, raw, _ := current(tap.Raw())
	_, _, grants, _ := current(control.TableName{Catalog: rig.Workspace, Namespace: "access", Name: "grants"})
	const rebuild = "`taplake rebuild request shop.orders`"
	for file, remedy := range map[string]string{
		metadata: rebuild, list: rebuild, data: rebuild, deletes: rebuild, raw: "put the file back", grants: "derive and publish make",
		f.table("orders").Metadata.Snapshots()[0].ManifestList: "only reads of the past",
		stateOf(control.ShardWriter(id, 1, 0)):                 rebuild, stateOf(control.SearchWriter(id)): rebuild,
	} {
		whole, err := f.Files.Get(t.Context(), file)
		f.Must(err)
		// Its size stays, and a Parquet file keeps its footer.
		overwritten := bytes.Clone(whole)
		copy(overwritten[4:], bytes.Repeat([]byte{0xfe}, 40))
		for kind, spoil := range map[string]func() error{
			verify.Missing: func() error { return f.Files.Delete(t.Context(), file) },
			verify.Damaged: func() error { return f.Files.Put(t.Context(), file, overwritten) },
		} {
			f.Must(spoil())
			faults := call(f, api.Verify, api.VerifyRequest{}).Faults
			if len(faults) != 1 || faults[0].Kind != kind || faults[0].File != file || !strings.Contains(faults[0].Remedy, remedy) {
				t.Errorf("with %s %s: got %+v, want the remedy %q", file, kind, faults, remedy)
			}
			f.Must(f.Files.Put(t.Context(), file, whole))
		}
	}

	f.APIFiles.SetRule(func(c rig.Call) rig.Fault {
		if c.Op == rig.Read && c.Location == data {
			return rig.Before
		}
		return rig.None
	})
	rig.SameLines(t, "a failing warehouse", faultsOf(f, "shop"), "unreadable: providers.shop.orders: the file cannot be read: "+rig.ErrInjected.Error())
}

func TestVerifyFindsATableThatIsNotAsOldAsItsKeyIndex(t *testing.T) {
	f := newFixture(t)
	call(f, api.Apply, shop(tapOf("orders", richFields), tapOf("events", "", `"dataKind": "event"`)))
	var before []control.Pointer
	for load := range int64(2) {
		var err error
		before, err = f.DB.Catalog.List(t.Context(), rig.Workspace)
		f.Must(err)
		f.sendTo("orders", load+1, fmt.Sprintf(richOrder, fmt.Sprint(load)))
		f.sendTo("events", load+1, `{"id": "a"}`)
	}
	f.Stop(merge.Name)
	for _, old := range before {
		if now, err := f.DB.Catalog.Get(t.Context(), old.TableName); old.Namespace == "shop" {
			f.Must(err)
			f.Must(f.DB.Catalog.Move(t.Context(), old.TableName, now.Metadata, old.Metadata))
		}
	}
	rig.SameLines(t, "faults", faultsOf(f, "shop"),
		"miscounted: providers.shop.orders: it has 1 rows of a shard, and the key log of shard 0 of shop.orders has 2",
		"miscounted: providers.shop.orders__lines: it has 2 rows of a shard, and the key log of shard 0 of shop.orders has 4",
		"miscounted: providers.shop.events: it has 1 rows of a shard, and the count that was committed with the key log of shard 0 of shop.events has 2")
}

func TestVerifyRaisesNoAlarmWhileRecordsFlowAndFilesAreSwept(t *testing.T) {
	f := newFixture(t)
	declared := tapOf("orders", richFields, `"history": true`, `"shards": 2`, `"deletionSemantics": "by_absence"`,
		`"partitionBy": {"field": "owner", "buckets": 2}`, `"keepSnapshots": "0d"`)
	call(f, api.Apply, shop(declared, tapOf("events", richFields, `"dataKind": "event"`), tapOf("former", "")))
	f.sendTo("former", 1, `{"id": "a"}`)
	f.sendTo("events", 1, fmt.Sprintf(richOrder, "a"), fmt.Sprintf(richOrder, "a"), fmt.Sprintf(richOrder, "b"))
	call(f, api.Apply, shop(declared, tapOf("events", richFields, `"dataKind": "event"`)))
	f.send(1, true, manyOrders()[:20]...)
	f.send(2, true, manyOrders()[:15]...)
	rig.Same(t, "the load", f.send(3, true).State, control.LoadHeld)
	rig.SameLines(t, "faults with a held load", faultsOf(f, ""))

	// A commit and a sweep come between the view and its first file.
	pointer, err := f.DB.Catalog.Get(t.Context(), f.tableName("orders"))
	f.Must(err)
	reached, resume := make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() { close(reached); <-resume })
	f.APIFiles.SetRule(func(c rig.Call) rig.Fault {
		if c.Location == pointer.Metadata {
			pause()
		}
		return rig.None
	})
	var verifying sync.WaitGroup
	var faults []string
	verifying.Go(func() { faults = faultsOf(f, "shop") })
	<-reached
	f.send(4, false, `{"id": "k1", "note": "changed"}`, `{"id": "k2", "note": "changed"}`)
	f.Must(f.Files.Delete(t.Context(), pointer.Metadata))
	close(resume)
	verifying.Wait()
	rig.SameLines(t, "faults after a sweep", faults)

	call(f, api.SetWorkspace, api.WorkspaceChange{Name: rig.Workspace, RebuildApproval: control.ApproveAutomatically})
	call(f, api.RequestRebuild, api.RebuildRequest{TapPath: orders})
	for swapped := false; !swapped; {
		swapped = f.Tap("shop.orders").Generation > 1
		rig.SameLines(t, "faults around a rebuild", faultsOf(f, "shop"))
	}
}
