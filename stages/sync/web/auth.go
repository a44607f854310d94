package web

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"

	"github.com/taplake/taplake/pipeline/plugin"
	"github.com/taplake/taplake/stages/sync/feed"
	"github.com/taplake/taplake/stages/sync/fill"
)

// authorize adds the credentials to a request for the configured origin.
func (s *session) authorize(ctx context.Context, header http.Header) error {
	if s.Auth == nil {
		return nil
	}
	a, err := s.credentials()
	if err != nil {
		return s.notSignedIn(err)
	}
	name, value := "Authorization", "Bearer "+a.Token
	switch a.Type {
	case "basic":
		pair := basicPair(a.Username, a.Password)
		s.Scope.Secrets.Remember(pair)
		value = "Basic " + pair
	case "header":
		name, value = a.Header, a.Value
	case "oauth2", "jwt":
		token, err := s.accessToken(ctx, a)
		if err != nil {
			return err
		}
		value = "Bearer " + token
	}
	if err := setHeader(header, name, value); err != nil {
		return final{err}
	}
	return nil
}

func basicPair(user, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
}

// notSignedIn is a failure that another option, with other credentials, may not have.
func (s *session) notSignedIn(err error) error {
	if !s.answered {
		err = feed.Unavailable{Cause: err}
	}
	return final{err}
}

// credentials is the call's auth with its placeholders filled.
func (s *session) credentials() (a plugin.Auth, err error) {
	a = *s.Auth
	if a.TokenURL, err = s.Scope.URL(a.TokenURL); err != nil && !errors.Is(err, fill.ErrOmitted) {
		return a, err
	}
	fields := []*string{&a.Token, &a.Username, &a.Password, &a.Value, &a.ClientID, &a.ClientSecret, &a.RefreshToken,
		&a.Key, &a.Issuer, &a.Subject, &a.Audience}
	a.Scopes = slices.Clone(a.Scopes)
	for i := range a.Scopes {
		fields = append(fields, &a.Scopes[i])
	}
	for _, field := range fields {
		if *field, err = s.Scope.Text(*field); err != nil && !errors.Is(err, fill.ErrOmitted) {
			return a, err
		}
	}
	return a, nil
}
