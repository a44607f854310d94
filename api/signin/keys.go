package signin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"go.uber.org/zap"
	"golang.org/x/sync/singleflight"

	"github.com/taplake/taplake/pipeline/limits"
)

const (
	// readEvery is the least time between two reads of the keys, however many tokens have a signature that none of them made.
	readEvery = time.Second
	readTime  = 10 * time.Second
	keysBytes = 1 << 20
)

// keyring has the provider's keys. go-oidc's own would trust a withdrawn key until the process ends, and would ask the
// provider again for each forged token.
type keyring struct {
	last    atomic.Pointer[reading]
	reading singleflight.Group
}

// reading is the outcome of one try to read the keys. One that failed has the keys of the last that did not.
type reading struct {
	keys            oidc.StaticKeySet
	readAt, triedAt time.Time
	err             error
}

// Load starts to read the keys ahead of the first token, so that a wrong issuer shows in the log at once.
func (p *Provider) Load() { p.read() }

// await gives the outcome of the next reading, or nil if ctx ends first.
func (p *Provider) await(ctx context.Context) *reading {
	select {
	case done := <-p.read():
		return done.Val.(*reading)
	case <-ctx.Done():
		return nil
	}
}

// read starts a reading, unless one is under way. Nobody has to wait for it.
func (p *Provider) read() <-chan singleflight.Result {
	return p.ring.reading.DoChan("", func() (any, error) {
		var next reading
		if last := p.ring.last.Load(); last != nil {
			next = *last
			time.Sleep(min(readEvery, readEvery-p.Now().Sub(last.triedAt)))
		}
		keys, err := p.fetch()
		if err != nil && next.err == nil {
			p.log.Warn("the identity provider's keys cannot be read; the next token tries again", zap.String("issuer", p.Issuer), zap.Error(err))
		} else if err == nil && next.err != nil {
			p.log.Info("the identity provider answers again", zap.String("issuer", p.Issuer))
		}
		if next.triedAt, next.err = p.Now(), err; err == nil {
			next.keys, next.readAt = keys, next.triedAt
		}
		p.ring.last.Store(&next)
		return &next, nil
	})
}

func (p *Provider) fetch() (keys oidc.StaticKeySet, err error) {
	ctx, cancel := context.WithTimeout(oidc.ClientContext(context.Background(), p.client), readTime)
	defer cancel()
	var discovered struct {
		Keys string `json:"jwks_uri"`
	}
	provider, err := oidc.NewProvider(ctx, p.Issuer)
	if err == nil {
		err = provider.Claims(&discovered)
	}
	if err != nil {
		return keys, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, discovered.Keys, nil)
	if err != nil || !private(request.URL) {
		return keys, fmt.Errorf("its jwks_uri is not an https:// URL: %q", discovered.Keys)
	}
	request.Header.Set("Cache-Control", "no-cache")
	response, err := p.client.Do(request)
	if err != nil {
		return keys, err
	}
	defer response.Body.Close()
	var set struct{ Keys []json.RawMessage }
	if err := json.NewDecoder(io.LimitReader(response.Body, keysBytes)).Decode(&set); err != nil || response.StatusCode != http.StatusOK || set.Keys == nil {
		return keys, fmt.Errorf("%s answered %s, and not with a set of keys", discovered.Keys, response.Status)
	}
	for _, text := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) == nil && key.IsPublic() && key.Use != "enc" { // RFC 7517 has a key of an unknown type be ignored
			keys.PublicKeys = append(keys.PublicKeys, key.Key)
		}
	}
	return keys, nil
}

// signatureCheck is the oidc.KeySet of one token. It keeps its error, of which go-oidc passes on only the text.
type signatureCheck struct {
	provider *Provider
	made     bool
	err      error
}

// VerifySignature gives the payload of a token that one of the provider's keys has signed.
func (s *signatureCheck) VerifySignature(ctx context.Context, token string) (payload []byte, _ error) {
	s.made = true
	payload, s.err = s.provider.checkSignature(ctx, token)
	return payload, s.err
}

func (p *Provider) checkSignature(ctx context.Context, token string) ([]byte, error) {
	// While the provider is known to be down, a token that the old keys vouch for does not wait for the next try.
	if last := p.ring.last.Load(); last != nil {
		age := p.Now().Sub(last.readAt)
		if age < limits.SigningKeyAge || last.err != nil && age < limits.SigningKeyGrace {
			if payload, err := last.keys.VerifySignature(ctx, token); err == nil {
				if last.err != nil {
					p.read()
				}
				return payload, nil
			}
		}
	}
	next := p.await(ctx)
	if next == nil || p.Now().Sub(next.readAt) >= limits.SigningKeyGrace {
		return nil, ErrUnavailable
	}
	payload, err := next.keys.VerifySignature(ctx, token)
	switch {
	case err == nil:
		return payload, nil
	case next.err != nil: // its key may be a new one
		return nil, ErrUnavailable
	}
	return nil, errors.New("the token is not signed by any key of the identity provider")
}
