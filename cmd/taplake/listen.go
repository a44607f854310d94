package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/pflag"
	"go.uber.org/zap"
)

const (
	freePort = "127.0.0.1:0"

	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	// requestDrain is how long requests may go on after a signal.
	requestDrain = 10 * time.Second
)

// apiSettings says how `up` and `api` serve.
type apiSettings struct {
	listen, metricsListen string
	certFile, keyFile     string
	adminToken            string
}

func (o *apiSettings) declare(f *pflag.FlagSet) {
	f.StringVar(&o.listen, "listen", "127.0.0.1:8420", "`host:port` of the API; port 0 picks a free one")
	f.StringVar(&o.metricsListen, "metrics-listen", "", "`host:port` that serves /metrics, /healthz and /readyz with no token")
	f.StringVar(&o.certFile, "tls-cert", "", "PEM `file` of the API's certificate; with it the API serves only HTTPS")
	f.StringVar(&o.keyFile, "tls-key", "", "PEM `file` of that certificate's key")
	f.StringVar(&o.adminToken, "admin-token", "", "`token` that opens everything in every workspace; prefer TAPLAKE_ADMIN_TOKEN")
}

// tls is nil for plain HTTP.
func (o *apiSettings) tls() (*tls.Config, error) {
	if (o.certFile == "") != (o.keyFile == "") {
		return nil, usagef("give both --tls-cert and --tls-key, or neither")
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
func (s *stack) serveAPI(ctx context.Context, o apiSettings, secure *tls.Config) (string, error) {
	server := s.newServer(ctx, o.adminToken)
	if o.metricsListen != "" {
		if _, err := s.serve("--metrics-listen", o.metricsListen, nil, server.Probes(true)); err != nil {
			return "", err
		}
	}
	return s.serve("--listen", o.listen, secure, server.Handler())
}

// serve listens until exit. Its requests finish before the stages drain, since they may wait for those.
func (s *stack) serve(flag, address string, secure *tls.Config, handler http.Handler) (url string, err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "", fmt.Errorf("%w; choose another address with %s", err, flag)
	}
	url = "http://" + reachable(listener.Addr().(*net.TCPAddr))
	if secure != nil {
		listener, url = tls.NewListener(listener, secure), "https"+url[len("http"):]
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, ErrorLog: zap.NewStdLog(s.log)}
	s.parts.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	s.atExit(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), requestDrain)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			s.log.Warn("cut off requests that did not finish")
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
