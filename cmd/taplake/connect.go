package main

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
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/pipeline/worker"
)

// connected makes the RunE of a verb that works through the API.
func (a *app) connected(run func(cmd *cobra.Command, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd, c, args)
	}
}

// connect gives a client for the API at --url, else for the server on the data folder, else for an
// embedded stack that runs until the verb returns.
func (a *app) connect(ctx context.Context) (_ *client.Client, err error) {
	switch {
	case a.api != nil:
	case a.url != "":
		a.api, err = a.connectRemote()
	default:
		a.api, err = a.connectFolder(ctx, folder(a.data))
	}
	return a.api, err
}

func (a *app) connectRemote() (*client.Client, error) {
	if u, err := url.Parse(a.url); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, usagef("--url looks like https://taplake.example.com or http://127.0.0.1:8420")
	}
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	if a.apiCA != "" {
		text, err := os.ReadFile(a.apiCA)
		if err != nil {
			return nil, err
		}
		if secure.RootCAs = x509.NewCertPool(); !secure.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s holds no PEM certificate", a.apiCA)
		}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = secure
	return &client.Client{URL: a.url, Token: a.token, Workspace: a.workspace, HTTP: &http.Client{Transport: transport}}, nil
}

func (a *app) connectFolder(ctx context.Context, dir folder) (*client.Client, error) {
	server, err := a.claim(ctx, dir)
	if err == nil && server == nil {
		server, err = a.runOwnStack(ctx, dir)
	}
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{TLSClientConfig: pinned(server.Certificate)} // never through a proxy
	return &client.Client{URL: server.API, Token: cmp.Or(a.token, server.Token), Workspace: a.workspace, HTTP: &http.Client{Transport: transport}}, nil
}

// pinned trusts one certificate and no other. That of the folder's server seldom names loopback.
func pinned(certificate []byte) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: true, // VerifyConnection is the stricter check
		VerifyConnection: func(state tls.ConnectionState) error {
			if !bytes.Equal(state.PeerCertificates[0].Raw, certificate) {
				return errors.New("the server's certificate is not the one in " + serverFile)
			}
			return nil
		},
	}
}

// claim takes the folder until exit, or gives the server that runs on it. While another command has
// it, or a server is starting or draining, it waits.
func (a *app) claim(ctx context.Context, dir folder) (*serverInfo, error) {
	const pause, quietTries = 25 * time.Millisecond, 80
	for try := 0; ; try++ {
		lock, err := dir.tryLock()
		if err != nil {
			return nil, err
		}
		if lock != nil {
			a.atExit(lock.Unlock)
			return nil, nil
		}
		var server serverInfo
		if found, err := dir.readJSON(serverFile, &server); found || err != nil {
			return &server, err
		}
		if try == quietTries {
			a.note("Waiting for another taplake to be done with %s. With `taplake up` running, commands do not take turns.", dir)
		}
		if !worker.Sleep(ctx, pause) {
			return nil, ctx.Err()
		}
	}
}

func (a *app) runOwnStack(ctx context.Context, dir folder) (*serverInfo, error) {
	if err := a.adoptParts(dir); err != nil {
		return nil, err
	}
	a.ownsStack = true
	s, err := a.openStack(ctx, freePort)
	if err != nil {
		return nil, err
	}
	if err := s.start(ctx, slices.DeleteFunc(slices.Clone(stages), func(st stage) bool { return st.background && st.name != a.neededStage })); err != nil {
		return nil, err
	}
	server := &serverInfo{Token: api.NewSecret()}
	server.API, err = s.serveAPI(ctx, apiSettings{listen: freePort, adminToken: server.Token}, nil)
	return server, err
}
