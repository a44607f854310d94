package plugin

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/document"
)

// credentialName matches the name of a header, a parameter or a JSON member whose value signs in.
// It passes over the likes of pageToken and Idempotency-Key.
var credentialName = regexp.MustCompile(
	`(?i)^((proxy-)?authorization|cookie|token)$|((api|access|secret|private)[-_]?key|(api|access|auth|private|refresh)[-_]?token|secret|password)$`)

// secret is a declaration whose text is, or ends with, a secret.
type secret struct {
	at         document.Place // of the object that has the key
	name, text string
}

type secrets []secret

// secrets lists every declaration that holds one.
func (p *Plugin) secrets() (all secrets) {
	all.addAuth(document.Place{Path: "auth"}, p.Auth)
	for i := range p.Taps {
		tap, at := &p.Taps[i], TapPlace(i)
		for n := range tap.TransportOptions {
			all.addOption(at.Key("transportOptions").Index(n), &tap.TransportOptions[n])
		}
		if job, at := tap.Sync.AsyncQuery, at.Key("sync").Key("asyncQuery"); job != nil {
			all.addRequest(at.Key("create"), &job.Create)
			all.addRequest(at.Key("poll"), &job.Poll)
			all.addRequest(at.Key("fetch"), &job.Fetch)
		}
	}
	return all
}

func (s *secrets) add(at document.Place, keys given) {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if keys[key] != "" {
			*s = append(*s, secret{at, key, keys[key]})
		}
	}
}

func (s *secrets) addAuth(at document.Place, a *Auth) {
	if a == nil {
		return
	}
	s.add(at, given{"token": a.Token, "value": a.Value, "clientSecret": a.ClientSecret, "refreshToken": a.RefreshToken, "key": a.Key})
	if hasPlaceholder(a.Username) && !hasPlaceholder(a.Password) { // some providers take the secret as the user, with a fixed password
		s.add(at, given{"username": a.Username})
	} else {
		s.add(at, given{"password": a.Password})
	}
}

func (s *secrets) addOption(at document.Place, o *TransportOption) {
	s.addAuth(at.Key("auth"), o.Auth)
	if o.REST != nil {
		s.addRequest(at.Key("restConfig"), o.REST)
	}
	if o.GraphQL != nil {
		s.addNamed(at.Key("graphqlConfig").Key("headers"), o.GraphQL.Headers)
		s.addMembers(at.Key("graphqlConfig").Key("variables"), o.GraphQL.Variables)
	}
	if o.Database != nil && o.Database.Driver != "sqlite" {
		s.add(at.Key("databaseConfig"), given{"dsn": o.Database.DSN})
	}
	if o.Custom != nil {
		s.addMembers(at.Key("customConfig").Key("config"), o.Custom.Config)
	}
}

func (s *secrets) addRequest(at document.Place, r *RESTConfig) {
	s.addNamed(at.Key("headers"), r.Headers)
	s.addNamed(at.Key("query"), r.Query)
	s.addMembers(at.Key("body"), r.Body)
}

// addNamed adds the values whose names are those of credentials.
func (s *secrets) addNamed(at document.Place, values given) {
	values = maps.Clone(values)
	maps.DeleteFunc(values, func(name, _ string) bool { return !credentialName.MatchString(name) })
	s.add(at, values)
}

// addMembers is addNamed for the text in a JSON object, and in the objects inside it.
func (s *secrets) addMembers(at document.Place, object json.RawMessage) {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(object, &members) // anything but an object has no members
	for _, name := range slices.Sorted(maps.Keys(members)) {
		var text string
		if json.Unmarshal(members[name], &text) == nil {
			s.addNamed(at, given{name: text})
		} else {
			s.addMembers(at.Key(name), members[name])
		}
	}
}

func hasPlaceholder(text string) bool { return strings.Contains(text, "{{") }

// writtenSecrets reports each secret that is written out, since a plugin is stored and shown.
func (v *validator) writtenSecrets() {
	for _, s := range v.plugin.secrets() {
		if !hasPlaceholder(s.text) {
			v.problems.Add(s.at.Key(s.name), `is a secret; write "{{config.%s}}" here, and {env: NAME} or {file: PATH} for it in the config`, s.name)
		}
	}
}

// secretPlaceholders lists the placeholders that stand for secrets. Of several that are joined,
// such as a user and a token, the last is taken for the secret.
func (p *Plugin) secretPlaceholders() (found []Placeholder) {
	for _, s := range p.secrets() {
		if _, placeholders := SplitTemplate(s.text); len(placeholders) > 0 {
			found = append(found, placeholders[len(placeholders)-1])
		}
	}
	return found
}
