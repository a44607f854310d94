package stack

import (
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/signin"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
)

// signInSettings says whose tokens the API takes besides its own, and where people reach it.
type signInSettings struct {
	issuer, publicURL             string
	audiences, workspaces, scopes []string
}

func (o *signInSettings) declare(f *pflag.FlagSet) {
	f.StringVar(&o.issuer, "oidc-issuer", "", "`URL` of an identity provider whose tokens let people read as their verified email")
	f.StringSliceVar(&o.audiences, "oidc-audience", nil, "`audience` that such a token must name; one that other services accept lets them read as their users")
	f.StringSliceVar(&o.workspaces, "oidc-workspace", nil, "`name` of a workspace in which such tokens count; the first is the default")
	f.StringSliceVar(&o.scopes, "oidc-scope", []string{"openid", "email"}, "`scope` that clients are told to ask the provider for")
	f.StringVar(&o.publicURL, "public-url", "", "`URL` at which clients reach the API through a proxy (default that of each request)")
}

// parse gives nil for what is not set. It makes no request, so a provider that is down stops nothing.
func (o *signInSettings) parse(log *zap.Logger) (_ *api.SignIn, public *url.URL, err error) {
	if o.publicURL != "" {
		public, err = url.Parse(strings.TrimRight(o.publicURL, "/"))
		if err != nil || public.Host == "" || public.Scheme != "http" && public.Scheme != "https" || public.User != nil || strings.ContainsAny(o.publicURL, "?#") {
			return nil, nil, cli.Usagef("--public-url looks like https://taplake.example.com")
		}
	}
	switch given := []bool{o.issuer != "", len(o.audiences) > 0, len(o.workspaces) > 0}; {
	case !slices.Contains(given, true):
		return nil, public, nil
	case slices.Contains(given, false):
		return nil, nil, cli.Usagef("give all of --oidc-issuer, --oidc-audience and --oidc-workspace, or none")
	}
	people := &api.SignIn{Workspaces: o.workspaces, Scopes: o.scopes}
	if people.Provider, err = signin.New(o.issuer, o.audiences, log); err == nil {
		err = people.Check()
	}
	if err != nil {
		return nil, nil, cli.Usagef("the --oidc settings: %v", err)
	}
	return people, public, nil
}
