package web

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/stages/sync/allow"
	"github.com/taplake/taplake/stages/sync/internal/fill"
	"github.com/taplake/taplake/stages/sync/internal/transport"
	"github.com/taplake/taplake/test/rig"
)

// rotating is a source that takes each refresh token once, and only its latest access token.
type rotating struct {
	mu             sync.Mutex
	issued, reused int
	expired        bool
}

func (s *rotating) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch {
	case r.URL.Path == "/token" && r.FormValue("refresh_token") == fmt.Sprint("refresh-", s.issued):
		s.issued, s.expired = s.issued+1, false
		fmt.Fprintf(w, `{"access_token":"access-%d","refresh_token":"refresh-%[1]d","expires_in":3600}`, s.issued)
	case r.URL.Path == "/token":
		s.reused++
		w.WriteHeader(http.StatusBadRequest)
	case s.expired || r.Header.Get("Authorization") != fmt.Sprint("Bearer access-", s.issued):
		w.WriteHeader(http.StatusUnauthorized)
	default:
		_, _ = io.WriteString(w, "[]")
	}
}

func (s *rotating) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expired = true
}

func TestAReplacedRefreshTokenOutlastsItsWorker(t *testing.T) { workersShareTokens(t, rig.DB(t)) }

func workersShareTokens(t *testing.T, db *control.DB) {
	source, secret := new(rotating), filepath.Join(t.TempDir(), "refresh")
	server := httptest.NewServer(source)
	defer server.Close()
	rig.Must(t, os.WriteFile(secret, []byte("refresh-0"), 0o600))
	worker := func() *Client {
		c := NewClient()
		c.Store = db.Syncs
		t.Cleanup(c.Close)
		return c
	}
	read := func(c *Client) {
		_, err := c.Read(t.Context(), &transport.Call{
			Tap: &plugin.Tap{Name: "t"}, Option: &plugin.TransportOption{REST: &plugin.RESTConfig{BaseURL: server.URL}},
			Auth: &plugin.Auth{Type: "oauth2", TokenURL: server.URL + "/token", ClientID: "app", RefreshToken: "{{config.refresh}}"},
			Scope: fill.Scope{
				Configs: [][]byte{fmt.Appendf(nil, `{"refresh":{"file":%q}}`, secret)},
				Secrets: fill.NewSecrets(allow.Policy{Personal: true}.For("default")),
			},
			Memory: transport.NewMemory(nil), Requests: new(atomic.Int64), Warn: func(message string) { t.Error(message) },
		})
		if err != nil {
			t.Error(err)
		}
	}
	workers := []*Client{worker(), worker(), worker()}
	for range 3 {
		var all sync.WaitGroup
		for _, c := range workers {
			all.Go(func() { read(c) })
		}
		all.Wait()
		source.expire()
	}
	read(worker())

	// The store fails once, just when the source has replaced the token.
	source.expire()
	var statements int
	db.Intercept(func(act func() error) error {
		if statements++; statements == 3 { // the lease takes two
			return errors.New("the database is away")
		}
		return act()
	})
	read(worker())
	db.Intercept(nil)
	source.expire()
	if read(worker()); source.issued != 6 || source.reused > 0 {
		t.Errorf("%d tokens were issued, want 6, and %d were used again", source.issued, source.reused)
	}
	var stored string
	rig.Must(t, db.QueryRowContext(t.Context(), "SELECT sealed FROM oauth_grants").Scan(&stored))
	if sealed, _ := base64.StdEncoding.DecodeString(stored); len(sealed) == 0 || strings.Contains(string(sealed), "refresh-") {
		t.Errorf("the store has %q", sealed)
	}
}
