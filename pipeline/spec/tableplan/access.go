package tableplan

import (
	"cmp"
	"encoding/json"
	"time"
)

// Audience is a set of readers that needs no grant.
type Audience string

// The audiences.
const (
	Nobody       Audience = ""
	SourceUsers  Audience = "source_users"
	Unrestricted Audience = "unrestricted"
)

// NotModeled is the visibility model of a plugin none of whose rows open to any reader.
const NotModeled = "not_modeled"

// Access is all that a tap declares about who may open rows.
type Access struct {
	// Model is the plugin's visibilityModel, if it has one.
	Model string `json:"model,omitempty"`
	// Anchored says that access is decided row by row.
	Anchored bool `json:"anchored,omitempty"`
	// Audience may open every row. It is Nobody on an anchored tap, and under NotModeled.
	Audience Audience `json:"audience,omitempty"`
	// OpenTo may read every row too, whether the tap is anchored or not. It is empty under NotModeled.
	OpenTo []Subject `json:"openTo,omitempty"`
	// Roles is what the annotations make of the rows: principals, memberships, grants, resources.
	Roles []string `json:"roles,omitempty"`
	// Fields has the annotated fields of the main table's row.
	Fields AccessFields `json:"fields,omitempty"`
	// Arrays has the arrays of grants, and any other array of objects with annotated fields.
	Arrays []AccessArray `json:"arrays,omitempty"`
	// Waits says that an annotated field has its column only in a plan that waits for a rebuild.
	Waits bool `json:"waits,omitempty"`
	// MaxStaleness is how long all this counts after the tap was last read. Zero is DefaultStaleness, and below zero is for ever.
	MaxStaleness time.Duration `json:"maxStaleness,omitempty"`
}

// Subject is who a grant is for. The kinds source_users and anyone have no ID.
type Subject struct {
	Kind string `json:"kind"`
	ID   string `json:"id,omitempty"`
}

// OneAudience reports whether the tap opens to some readers, and to each of them either all its rows or none.
func (a *Access) OneAudience() bool { return a.Audience != Nobody || !a.Anchored && len(a.OpenTo) > 0 }

// DefaultStaleness is the MaxStaleness of a tap that declares none, and whose schedule needs no more.
const DefaultStaleness = 24 * time.Hour

// Staleness is MaxStaleness or its default. It is below zero if the tap's access never expires.
func (a *Access) Staleness() time.Duration { return cmp.Or(a.MaxStaleness, DefaultStaleness) }

// AccessArray is an array whose elements hold access facts.
type AccessArray struct {
	Array
	// Grants says that each element is a grant on the row. Otherwise each element's Fields count
	// as the row's own: an owner, a parent, a group joined, another name of the principal.
	Grants bool `json:"grants,omitempty"`
	// Fields are fields of the element. An array of user IDs has one AccessSubject: the element itself.
	Fields AccessFields `json:"fields,omitempty"`
}

// AccessAnnotation is the name of an x-access annotation.
type AccessAnnotation string

// The access annotations. AccessGrants is a field only on a scalar, and otherwise shows as AccessArray.Grants.
const (
	AccessPrincipal    AccessAnnotation = "x-accessPrincipal"
	AccessPrincipalRef AccessAnnotation = "x-accessPrincipalRef"
	AccessInactiveWhen AccessAnnotation = "x-accessInactiveWhen"
	AccessGuestWhen    AccessAnnotation = "x-accessGuestWhen"
	AccessMemberOf     AccessAnnotation = "x-accessMemberOf"
	AccessManager      AccessAnnotation = "x-accessManager"
	AccessGrants       AccessAnnotation = "x-accessGrants"
	AccessResource     AccessAnnotation = "x-accessResource"
	AccessSubject      AccessAnnotation = "x-accessSubject"
	AccessKind         AccessAnnotation = "x-accessKind"
	AccessLevel        AccessAnnotation = "x-accessLevel"
	AccessDiscoverable AccessAnnotation = "x-accessDiscoverable"
	AccessExpiresAt    AccessAnnotation = "x-accessExpiresAt"
	AccessOwner        AccessAnnotation = "x-accessOwner"
	AccessParent       AccessAnnotation = "x-accessParent"
	AccessVisibility   AccessAnnotation = "x-accessVisibility"
)

// AccessField is one access annotation on one field. That is a scalar or, for AccessPrincipalRef,
// AccessMemberOf, AccessSubject, AccessOwner and AccessParent, perhaps a list of them.
type AccessField struct {
	Annotation AccessAnnotation `json:"annotation"`
	Ref
	// PrincipalKind is the kind of an AccessPrincipal, of the group of an AccessMemberOf, or of an
	// AccessSubject or AccessGrants. A subject without one is a user, unless an AccessKind says otherwise.
	PrincipalKind string `json:"principalKind,omitempty"`
	// Values has the JSON values of an AccessInactiveWhen or AccessGuestWhen.
	Values []json.RawMessage `json:"values,omitempty"`
	// Map takes the field's value, as text, to a kind, a level or an audience.
	Map map[string]string `json:"map,omitempty"`
	// Tap is the target of an AccessResource or AccessParent.
	Tap string `json:"tap,omitempty"`
	// Managers lets the direct managers of an AccessOwner read too.
	Managers bool `json:"managers,omitempty"`
	// UnlessOwnGrants says that a row with grants of its own takes nothing from this AccessParent.
	UnlessOwnGrants bool `json:"unlessOwnGrants,omitempty"`
	// Narrowed says that a row with grants of its own opens only to those whom this AccessParent lets in too.
	Narrowed bool `json:"narrowed,omitempty"`
}

// AccessFields is in the order of the fields' names, which decides among several subjects.
type AccessFields []AccessField

// All returns the fields that have an annotation.
func (fields AccessFields) All(a AccessAnnotation) (found AccessFields) {
	for _, f := range fields {
		if f.Annotation == a {
			found = append(found, f)
		}
	}
	return found
}

// One returns the field that has an annotation, or nil. A row or element has at most one
// AccessPrincipal, AccessResource, AccessKind, AccessLevel, AccessDiscoverable and AccessExpiresAt.
func (fields AccessFields) One(a AccessAnnotation) *AccessField {
	for i := range fields {
		if fields[i].Annotation == a {
			return &fields[i]
		}
	}
	return nil
}
