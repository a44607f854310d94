package scope

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// Tracked reports whether derive keeps a standing for the tap: it opens rows, or bears on who may open others.
func (t *Tap) Tracked() bool { return t.Followed() || t.Plan.Access.OneAudience() }

// Names reports whether some annotation of a kind has the other tap as its target.
func (t *Tap) Names(annotation tableplan.AccessAnnotation, other *Tap) bool {
	return slices.ContainsFunc(t.Fields, func(f tableplan.AccessField) bool { return f.Annotation == annotation && f.Tap == other.Name })
}

// Narrows reports whether the tap has a parent under narrowed_by_own_grants.
func (t *Tap) Narrows() bool {
	return slices.ContainsFunc(t.Fields, func(f tableplan.AccessField) bool { return f.Narrowed })
}

// UnderNarrowing reports whether the tap's access rests on a tap of parents that narrows, which may be itself.
func (t *Tap) UnderNarrowing() bool {
	return slices.ContainsFunc(t.Needs, func(need *Tap) bool { return need.Parent && need.Narrows() })
}

// needsOf lists the taps whose rows decide who opens those of t: t and the taps of its parents at any height,
// the taps that hold grants on any of those, and the taps that say who is who.
func (c *Connection) needsOf(t *Tap) (needs []*Tap) {
	var resources []*Tap
	switch access := t.Plan.Access; {
	case access.Anchored && t.Resource():
		resources = []*Tap{t}
	case !access.OneAudience() || access.Audience == tableplan.Unrestricted:
		return nil
	}
	for i := 0; i < len(resources); i++ {
		for _, above := range c.Taps {
			if resources[i].Names(tableplan.AccessParent, above) && above.Resource() && !slices.Contains(resources, above) {
				resources = append(resources, above)
			}
		}
	}
	for _, other := range c.Taps {
		bears := func(r *Tap) bool { return r == other || other.Names(tableplan.AccessResource, r) }
		if other.FeedsDirectory() || slices.ContainsFunc(resources, bears) {
			needs = append(needs, other)
		}
	}
	return needs
}

func (c *Connection) stampOf(t *Tap) string {
	text := fmt.Appendln(nil, t.ID, t.Generation, t.Plan.Access.Audience)
	for _, subject := range t.Plan.Access.OpenTo {
		text = fmt.Appendf(text, "%q\n", subject)
	}
	if len(t.Needs) > 0 || t.Followed() {
		text = fmt.Appendln(text, c.Stamp)
	}
	for _, need := range t.Needs {
		if text = fmt.Appendln(text, need.ID, need.Generation, need.AwaitsAccess); need.Awaited {
			text = fmt.Appendln(text, "awaited")
		}
		if need.Polled {
			text = fmt.Appendln(text, "polled")
		}
	}
	if t.Awaited { // so that whoever waits for its first sync waits for the rows that this opens
		text = fmt.Appendln(text, "awaited")
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

// Linked reports whether a directory of one connection has typed links to the accounts of the other.
func Linked(a, b *Connection) bool { return a != b && (a.linksTo(b) || b.linksTo(a)) }

func (c *Connection) linksTo(other *Connection) bool {
	return slices.ContainsFunc(c.Taps, func(t *Tap) bool {
		return t.Plan.Identity != nil && slices.ContainsFunc(t.Plan.Identity.External, func(e tableplan.ExternalID) bool {
			return e.System == other.Taps[0].Plan.Provider
		})
	})
}
