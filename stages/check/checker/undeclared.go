package checker

import (
	"strings"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/stages/check/checker/tape"
)

// undeclaredPaths interns the paths of undeclared fields, which mostly come again in every record.
type undeclaredPaths struct {
	byHash map[uint64]*undeclaredPath
	record uint64
}

type undeclaredPath struct {
	pointer string
	record  uint64 // the last that had it
}

func (u *undeclaredPaths) nextRecord() {
	if u.record++; u.byHash == nil || len(u.byHash) > 4*limits.UndeclaredPaths {
		u.byHash = map[uint64]*undeclaredPath{}
	}
}

// noteUndeclared adds a member's path to the verdict. One path beyond the limit is enough to show
// that there are more than are counted.
func (c *Checker) noteUndeclared(of *members, member tape.Value) {
	u, v := &c.undeclared, &c.verdict
	if len(v.Undeclared) > limits.UndeclaredPaths {
		return
	}
	hash := tape.Mix(of.pointerHash, c.tape.NameHash(member))
	path := u.byHash[hash]
	if path == nil {
		name := c.tape.Name(member)
		short := strings.ToValidUTF8(string(name[:min(len(name), limits.UndeclaredNameBytes)]), "")
		path = &undeclaredPath{pointer: of.pointer + tape.Pointer(short)}
		u.byHash[hash] = path
	}
	if path.record != u.record {
		path.record, v.Undeclared = u.record, append(v.Undeclared, path.pointer)
	}
}
