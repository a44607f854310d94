package scope

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// The ignored emails are no part of a connection's stamp, since that would close every reader's rows until the whole
// workspace was derived again. Like a change of membership, a change to them counts once derive has committed it.

// ofIgnored is where Stamps has that of the ignored emails. No connection has this name.
const ofIgnored = ""

// Ignores reports whether an email, as facts.Email spells it, is nobody's.
func (w *Workspace) Ignores(email string) bool {
	_, found := slices.BinarySearch(w.Identity.Ignored, email)
	return found
}

// IgnoredStamp is a hash of the ignored emails, and empty if there are none.
func (w *Workspace) IgnoredStamp() string {
	if len(w.Identity.Ignored) == 0 {
		return ""
	}
	sum := sha256.Sum256([]byte(strings.Join(w.Identity.Ignored, "\n")))
	return hex.EncodeToString(sum[:8])
}

// IgnoredUnder reports whether tables that were derived under some stamps ignore the emails that the workspace does.
func (w *Workspace) IgnoredUnder(stamps map[string]string) bool {
	return stamps[ofIgnored] == w.Stamps()[ofIgnored]
}
