package plugin

// Auth is how a sync signs in. Every secret is a placeholder such as {{config.token}}.
type Auth struct {
	// Type is the scheme.
	Type string `json:"type" required:"true" enum:"bearer,basic,header,oauth2,jwt"`
	// Token is the secret of bearer.
	Token string `json:"token,omitempty"`
	// Username is the user of basic.
	Username string `json:"username,omitempty"`
	// Password is the secret of basic.
	Password string `json:"password,omitempty"`
	// Header is the name of the header that the header type sets.
	Header string `json:"header,omitempty"`
	// Value is that header's secret value.
	Value string `json:"value,omitempty"`
	// TokenURL is where oauth2 and jwt get an access token.
	TokenURL string `json:"tokenUrl,omitempty"`
	// ClientID identifies the oauth2 client.
	ClientID string `json:"clientId,omitempty"`
	// ClientSecret is the oauth2 client's secret.
	ClientSecret string `json:"clientSecret,omitempty"`
	// RefreshToken is the secret that oauth2 exchanges. Without it, oauth2 uses client credentials.
	RefreshToken string `json:"refreshToken,omitempty"`
	// Scopes are asked for by oauth2 and jwt.
	Scopes []string `json:"scopes,omitempty"`
	// Key is the secret of jwt: a private key in PEM, or a service account's JSON key.
	Key string `json:"key,omitempty"`
	// Issuer is the service account that signs, if the key does not say.
	Issuer string `json:"issuer,omitempty"`
	// Subject is the user for whom the service account acts.
	Subject string `json:"subject,omitempty"`
	// Audience is the token's audience. The default is the token URL.
	Audience string `json:"audience,omitempty"`
}
