package stack

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/api/finder"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/sinks/sql/duckdb"
	"github.com/taplake/taplake/stages/publish"
)

const (
	freePort = "127.0.0.1:0"

	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	// requestDrain is how long requests may go on after a signal.
	requestDrain = 10 * time.Second
)

// Listen says how `up` and `api` serve.
type Listen struct {
	address, metricsAddress string
	certFile, keyFile       string
	adminToken              string
	signIn                  signInSettings
}

// Declare adds its settings.
func (o *Listen) Declare(f *pflag.FlagSet) {
	f.StringVar(&o.address, "listen", "127.0.0.1:8420", "`host:port` of the API; port 0 picks a free one")
	f.StringVar(&o.metricsAddress, "metrics-listen", "", "`host:port` that serves /metrics, /healthz and /readyz with no token")
	f.StringVar(&o.certFile, "tls-cert", "", "PEM `file` of the API's certificate; with it the API serves only HTTPS")
	f.StringVar(&o.keyFile, "tls-key", "", "PEM `file` of that certificate's key")
	f.StringVar(&o.adminToken, "admin-token", "", "`token` that opens everything in every workspace; prefer TAPLAKE_ADMIN_TOKEN")
	o.signIn.declare(f)
}

// tls is nil for plain HTTP.
func (o *Listen) tls() (*tls.Config, error) {
	if (o.certFile == "") != (o.keyFile == "") {
		return nil, cli.Usagef("give both --tls-cert and --tls-key, or neither")
	}
	if o.certFile == "" {
		return nil, nil
	}
	pair, err := tls.LoadX509KeyPair(o.certFile, o.keyFile)
	if err != nil {
		return nil, fmt.Errorf("the API's certificate: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, nil
}

// serveAPI starts the API and its metrics listener, and gives the URL that reaches the API from this machine.
func (s *Stack) serveAPI(ctx context.Context, o Listen, secure *tls.Config) (_ string, err error) {
	server := s.newServer(ctx, o.adminToken)
	if server.SignIn, server.PublicURL, err = o.signIn.parse(s.Log); err != nil {
		return "", err
	}
	if server.SignIn != nil {
		server.SignIn.Load()
	}
	if o.metricsAddress != "" {
		if _, err := s.serve("--metrics-listen", o.metricsAddress, nil, server.Probes(true)); err != nil {
			return "", err
		}
	}
	return s.serve("--listen", o.address, secure, server.Handler())
}

func (s *Stack) newServer(ctx context.Context, adminToken string) *api.Server {
	return &api.Server{
		Env: s.env, Lake: s.lake, SQL: duckdb.New(s.lake.Objects), AdminToken: adminToken, Version: s.Version, Draining: ctx.Done(),
		Allowed: s.allowed(), Revocations: s.revoked,
		Access: access.NewChecker(s.env, s.lake.Objects),
		Finder: &finder.Finder{Env: s.env, Objects: s.lake.Objects, Dir: publish.IndexDir(s.stateDir(publish.Name)), Embeddings: s.embedder},
	}
}

// serve listens until the stack is closed. Its requests finish before the stages drain, since they may wait for those.
func (s *Stack) serve(flag, address string, secure *tls.Config, handler http.Handler) (url string, err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "", fmt.Errorf("%w; choose another address with %s", err, flag)
	}
	url = "http://" + reachable(listener.Addr().(*net.TCPAddr))
	if secure != nil {
		listener, url = tls.NewListener(listener, secure), "https"+url[len("http"):]
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, ErrorLog: zap.NewStdLog(s.Log)}
	s.tasks.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	s.onClose(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), requestDrain)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			s.Log.Warn("cut off requests that did not finish")
		}
		return server.Close()
	})
	return url, nil
}

// reachable puts loopback in place of an address that means every interface.
func reachable(address *net.TCPAddr) string {
	if address.IP.IsUnspecified() {
		address = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: address.Port}
	}
	return address.String()
}

// onLoopback reports whether only this machine can reach a listener.
func onLoopback(listen string) bool {
	host, _, _ := net.SplitHostPort(listen)
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}
