// Package connect gives a verb a client of the API.
package connect

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/api/console"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/cmd/taplake/internal/folder"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
	"github.com/taplake/taplake/cmd/taplake/internal/stack"
	"github.com/taplake/taplake/pipeline/control"
)

// Target is the API that a verb works through: the one at --url, else the server on the data folder,
// else an embedded stack that runs until the verb returns.
type Target struct {
	Stack *stack.Config
	// WithSync is set by a verb that needs an embedded stack to read sources.
	WithSync bool
	// OwnStack reports, while the verb runs, that the stack will end with it.
	OwnStack bool

	url, token, workspace, apiCA string
}

// Declare adds its settings.
func (t *Target) Declare(f *pflag.FlagSet) {
	f.StringVar(&t.url, "url", "", "`URL` of a remote API to use in place of the folder")
	f.StringVar(&t.token, "token", "", "`token` for the API; other users can see a flag, so prefer TAPLAKE_TOKEN")
	f.StringVar(&t.workspace, "workspace", "", "`name` of the workspace (default the token's own, else "+api.DefaultWorkspace+")")
	f.StringVar(&t.apiCA, "api-ca", "", "PEM `file` of the authority that signed the API's certificate")
}

// With calls use with a client. If it has started a stack for that, it drains it afterwards.
func (t *Target) With(ctx context.Context, use func(*client.Client) error) (err error) {
	if t.url != "" {
		secure, err := t.remoteTLS()
		if err != nil {
			return err
		}
		transport := http.DefaultTransport.(*http.Transport).Clone()
		transport.TLSClientConfig = secure
		return use(&client.Client{URL: t.url, Token: t.token, Workspace: t.workspace, HTTP: &http.Client{Transport: watched{transport, t.url}}})
	}
	embedded := &stack.Stack{Config: *t.Stack}
	defer func() { err = errors.Join(err, embedded.Close()) }()
	var server *folder.Server
	if server, t.OwnStack, err = embedded.StartUnlessServed(ctx, t.WithSync); err != nil {
		return err
	}
	transport := &http.Transport{TLSClientConfig: pinned(server.Certificate)} // never through a proxy
	calls := &http.Client{Transport: transport}
	if !t.OwnStack {
		calls.Transport = watched{transport, server.API}
	}
	return use(&client.Client{URL: server.API, Token: cmp.Or(t.token, server.Token), Workspace: t.workspace, HTTP: calls})
}

// Run makes the RunE of a verb that works through the API.
func (t *Target) Run(verb func(ctx context.Context, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return t.With(cmd.Context(), func(c *client.Client) error { return verb(cmd.Context(), c, args) })
	}
}

// OnTap is Run for a verb whose first argument is CONNECTION.TAP.
func (t *Target) OnTap(verb func(ctx context.Context, c *client.Client, tap api.TapPath) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		tap, err := cli.ParseTap(args[0])
		if err != nil {
			return err
		}
		return t.With(cmd.Context(), func(c *client.Client) error { return verb(cmd.Context(), c, tap) })
	}
}

// List makes cmd print every item of a list: as a table, or with --json as one object a line.
// The request is read once the flags have been.
func List[In, T any, Paged client.Paged[In]](t *Target, cmd *cobra.Command, route api.Route[In, api.Page[T]], request Paged, heading []any, row func(T) []any) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object a line")
	cmd.Args = cobra.NoArgs
	cmd.RunE = t.Run(func(ctx context.Context, c *client.Client, _ []string) error {
		items, err := client.List[In, T, Paged](ctx, c, route, *request)
		if err != nil {
			return err
		}
		return output.List(items, *asJSON, heading, row)
	})
	return cmd
}

// WouldCutShort reports whether a rebuild runs in a stack that ends with the verb.
func (t *Target) WouldCutShort(r api.Rebuild) bool {
	return t.OwnStack && control.RebuildState(r.State).Runs() && (r.NotBefore == nil || r.NotBefore.Before(time.Now()))
}

// ConsoleLink signs in to the target's web console. It never starts a stack, which would end with the verb.
func (t *Target) ConsoleLink() (string, error) {
	if t.url != "" {
		_, err := t.remoteTLS()
		return console.Link(t.url, t.token, t.workspace), err
	}
	server, err := t.Stack.Data.Running()
	return console.Link(server.API, cmp.Or(t.token, server.Token), t.workspace), err
}

// remoteTLS checks --url, and says whom to trust there.
func (t *Target) remoteTLS() (*tls.Config, error) {
	if u, err := url.Parse(t.url); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, cli.Usagef("--url looks like https://taplake.example.com or http://127.0.0.1:8420")
	}
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.apiCA != "" {
		text, err := os.ReadFile(t.apiCA)
		if err != nil {
			return nil, err
		}
		if secure.RootCAs = x509.NewCertPool(); !secure.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s holds no PEM certificate", t.apiCA)
		}
	}
	return secure, nil
}

// pinned trusts one certificate and no other. That of the folder's server seldom names loopback.
func pinned(certificate []byte) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: true, // VerifyConnection is the stricter check
		VerifyConnection: func(state tls.ConnectionState) error {
			if !bytes.Equal(state.PeerCertificates[0].Raw, certificate) {
				return errors.New("the server's certificate is not the one in server.json")
			}
			return nil
		},
	}
}
