package tableplan

// Identity locates the facts about an account in the main table of an identity directory.
// At least one of AccountID and Email is set.
type Identity struct {
	AccountID *Ref `json:"accountId,omitempty"`
	Email     *Ref `json:"email,omitempty"`
	Name      *Ref `json:"name,omitempty"`
	Photo     *Ref `json:"photo,omitempty"`
	// External has the typed links. A bare x-transformExternalUserId links nothing and is left out.
	External []ExternalID `json:"external,omitempty"`
}

// ExternalID is a field that names the same person's account in another provider.
type ExternalID struct {
	Ref
	// System is the slug of that provider's plugin.
	System string `json:"system"`
	// ByEmail says that the value is the account's email, not its ID.
	ByEmail bool `json:"byEmail,omitempty"`
}
