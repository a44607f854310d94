package iceberg

import (
	"math/rand/v2"
	"testing"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/test/rig"
)

func TestTablesThatGrowSideBySideShareTheRoomOfOneFile(t *testing.T) {
	wide := numbers
	wide.Fields = row.Numbered(row.Field{Name: "n", Kind: row.Long}, row.Field{Name: "noise", Kind: row.Binary})
	narrow := wide
	narrow.Name.Name = "narrow"
	lake := newLake(t, wide)
	rig.Must(t, lake.Ensure(t.Context(), narrow))
	s, large := join(t, lake, "a", wide)
	small, err := s.Table(t.Context(), narrow)
	rig.Must(t, err)

	const rows = 80 // of which neither table has a full file
	noise, random := make([]byte, limits.FileBytes/100), rand.NewChaCha8([32]byte{})
	for n := range int64(rows) {
		_, _ = random.Read(noise)
		large.Append(row.AppendBytes(row.AppendLong(nil, n), noise))
		small.Append(row.AppendBytes(row.AppendLong(nil, n), noise[:len(noise)/2]))
		rig.Must(t, s.Roll())
		if held := large.buffered() + small.buffered(); held >= limits.FileBytes {
			t.Fatalf("after row %d, the open files hold %d bytes", n, held)
		}
	}
	rig.Must(t, s.Commit(t.Context(), Commit{}))
	for want, def := range map[int]Definition{2: wide, 1: narrow} {
		if files, _ := stored(t, lake, def); len(files) != want || len(values(files)) != rows {
			t.Errorf("%s has %d rows in %d files, want %d in %d", def.Name, len(values(files)), len(files), rows, want)
		}
	}
}
