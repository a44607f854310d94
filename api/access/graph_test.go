package access

import (
	"testing"

	"github.com/taplake/taplake/pipeline/limits"
)

func TestTheNumberingsOfWorkspacesShareOneLimit(t *testing.T) {
	var x indexer
	first, second := x.numberingOf("first"), x.numberingOf("second")
	x.makeRoom(first, limits.AccessCacheBytes/2)
	x.makeRoom(second, limits.AccessCacheBytes/2)
	if x.numberingOf("first") != first || x.numberingOf("second") != second {
		t.Error("one was forgotten while both fit")
	}
	x.makeRoom(second, 2*limits.AccessCacheBytes)
	if x.numberingOf("first") == first || x.numberingOf("second") != second {
		t.Error("the one in use did not take the other's place")
	}
}
