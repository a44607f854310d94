// Package facts reads what one row says about accounts and access, by its tap's annotations. A field
// that failed the check always reads as the value that opens least.
package facts

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// The kinds of subject.
const (
	User        = "user"
	Group       = "group"
	Team        = "team"
	Role        = "role"
	Domain      = "domain"
	SourceUsers = "source_users"
	Anyone      = "anyone"
	// ManagerOf is the direct managers of the user that the name means.
	ManagerOf = "manager_of"
)

// Levels lists the levels, from least to most.
var Levels = []string{None, Read, "comment", "write", "admin", Owner}

// The levels that the rules name.
const (
	None  = "none"
	Read  = "read"
	Owner = "owner"
)

// Name is a subject as a row spells it. The ID may be a principal's ID or one of its refs.
type Name struct{ Kind, ID string }

// Token is equal for two names exactly when they mean the same within a connection.
func (n Name) Token() string { return string(n.AppendToken(nil)) }

// AppendToken appends the name's Token.
func (n Name) AppendToken(b []byte) []byte {
	switch n.Kind {
	case SourceUsers, Anyone:
		return append(b, n.Kind...)
	case Domain:
		n.ID = strings.TrimPrefix(fold(n.ID), "@")
	default:
		n.ID = cmp.Or(Email(n.ID), n.ID)
	}
	return append(append(append(b, n.Kind...), ':'), n.ID...)
}

// OpenTo gives the tokens of a tap's access.openTo.
func OpenTo(access *tableplan.Access) (tokens []string) {
	for _, subject := range access.OpenTo {
		if token := Name(subject).Token(); !slices.Contains(tokens, token) {
			tokens = append(tokens, token)
		}
	}
	return tokens
}

// Row is all that one row says.
type Row struct {
	// Source tells the row from the others of its tap. It is Key, and on an event tap Version too.
	Source  string
	Key     string
	Version int64 // its _parable_loaded_at
	Load    int64 // its _parable_load_id, after Reader.ReadLoads

	Account     *Account
	Principals  []Principal
	Memberships []Membership
	// Grants are on the row itself, and Given on rows of any tap.
	Grants []Grant
	Given  []Given
	// Restricted says that a field of the row's grants is not empty, or failed the check.
	Restricted bool
	Parents    []Parent
	// Gates has the pointers of its narrowed_by_own_grants fields that are not empty, or failed the check.
	// A reader passes a gate if one of the Parents that it names lets them in.
	Gates []string
	// Voids has what it says that gives nothing.
	Voids []Void
	// Closed says that the row is an inactive resource.
	Closed bool
	// Withheld is why nothing that the row says counts, if Withhold was called.
	Withheld string
}

// Withhold makes a row that is in doubt open nothing and give nothing. It still stands in the way wherever
// it did: its principal keeps its names from others, and its grants keep a row from falling back on its parent.
func (r *Row) Withhold(why string) {
	r.Withheld, r.Closed = why, true
	r.voidAll()
	for i := range r.Principals {
		r.Principals[i].Inactive = true
	}
	for i := range r.Given {
		r.Given[i].Grant = Grant{}
	}
	if r.Account != nil {
		r.Account.Withheld = true
	}
}

// Restrict has a row of a tap count as having grants of its own, for a reason that explains a denial.
func (r *Row) Restrict(tap, why string) {
	matters := len(r.Gates) > 0 || slices.ContainsFunc(r.Parents, func(p Parent) bool { return p.UnlessOwnGrants })
	if matters && !r.Restricted && !r.Closed {
		r.Voids = append(r.Voids, Void{What: VoidField, On: Resource{tap, r.Key}, Reason: why})
	}
	r.Restricted = true
}

// Account is a row of an identity directory.
type Account struct {
	ID, Name, Photo string
	Email           string // as Email gives it
	// BadEmail says that the row has an email, but none that can be used.
	BadEmail bool
	Links    []Link
	// Withheld says that its email and links still tell who is who, but give no access.
	Withheld bool
}

// Link is a typed external ID.
type Link struct {
	System  string
	ByEmail bool
	Value   string
}

// Principal is a user, group, team or role.
type Principal struct {
	Name
	Refs     []string
	Managers []string
	// Account is the ID of a user's account in the same connection.
	Account         string
	Inactive, Guest bool
	// BadRef says that a ref, which may have been an email, failed the check.
	BadRef bool
}

// Membership puts a member in a group, team or role.
type Membership struct {
	Member, Group Name
	ExpiresAt     int64 // Unix microseconds, or Never
}

// Never is the expiry of what does not expire.
const Never = math.MaxInt64

// Grant gives a subject a level. Its zero value is one that gives nothing, as it is inactive or unreadable.
type Grant struct {
	Subject   Name
	Level     string
	LinkOnly  bool
	Expires   bool
	ExpiresAt int64 // Unix microseconds
}

// Opens reports whether the grant lets its subject open the row, until it expires.
func (g *Grant) Opens() bool { return g.Level != "" && g.Level != None && !g.LinkOnly }

// Resource names a row of a tap of the same connection.
type Resource struct{ Tap, Key string }

var tapEscapes, tapUnescapes = strings.NewReplacer("%", "%25", "/", "%2F"), strings.NewReplacer("%25", "%", "%2F", "/")

// Token spells the resource as one text.
func (r Resource) Token() string { return tapEscapes.Replace(r.Tap) + "/" + r.Key }

// ParseResource reads what Resource.Token wrote.
func ParseResource(token string) Resource {
	tap, key, _ := strings.Cut(token, "/")
	return Resource{tapUnescapes.Replace(tap), key}
}

// Given is a grant that one row makes on another.
type Given struct {
	Resource
	Grant
}

// Parent is a row whose access is inherited.
type Parent struct {
	Resource
	UnlessOwnGrants bool
	// Gate counts from 1 in the row's Gates. It is 0 for a parent that the row's grants do not narrow.
	Gate int
}

// gate adds a field to Gates, unless it is there, and returns its number.
func (r *Row) gate(pointer string) int {
	if !slices.Contains(r.Gates, pointer) {
		r.Gates = append(r.Gates, pointer)
	}
	return slices.Index(r.Gates, pointer) + 1
}
