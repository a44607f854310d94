package web

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/oauth2"

	"github.com/taplake/taplake/pipeline/spec/plugin"
)

// TokenStore keeps, for all workers, what came of each configured refresh token. A source may take a refresh
// token only once, and revoke all that followed if it sees one twice, so a worker renews under a lease.
type TokenStore interface {
	// LeaseGrant gives what is stored under id, if anything. It is not ok while another lease runs.
	LeaseGrant(ctx context.Context, id, connection string, now, until time.Time) (sealed []byte, ok bool, err error)
	// ReleaseGrant ends a lease and, unless sealed is nil, replaces what is stored.
	ReleaseGrant(ctx context.Context, id string, sealed []byte) error
}

const (
	// saveTimeout is how long a new refresh token is tried to be stored, even during shutdown.
	saveTimeout = 20 * time.Second
	grantLease  = tokenTimeout + saveTimeout + 10*time.Second
	leasePoll   = 100 * time.Millisecond
)

// grant is an answer of the token endpoint. Of two for the same credentials, the later has the greater Serial.
type grant struct {
	Token  *oauth2.Token `json:"token"`
	Serial int64         `json:"serial"`
}

// sealer derives the name and the key of a stored grant from the configured refresh token, which is stored
// nowhere. So the database alone opens nothing, there is no key to manage, and a new configured token starts afresh.
func sealer(a plugin.Auth) (id string, aead cipher.AEAD, err error) {
	derived, err := hkdf.Key(sha256.New, []byte(a.RefreshToken), nil, fmt.Sprintf("taplake grant 1 %q %q", a.TokenURL, a.ClientID), 48)
	if err != nil {
		return "", nil, err
	}
	block, err := aes.NewCipher(derived[:32])
	if err != nil {
		return "", nil, err
	}
	aead, err = cipher.NewGCMWithRandomNonce(block)
	return hex.EncodeToString(derived[32:]), aead, err
}

// renewShared takes up another worker's grant or, if that is of no use either, fetches one and stores it.
func (s *session) renewShared(ctx context.Context, a plugin.Auth, cache *tokenCache) error {
	id, aead, err := sealer(a)
	if err != nil {
		return permanent{err}
	}
	sealed, err := s.lease(ctx, id)
	if err != nil {
		return fmt.Errorf("read the stored refresh token: %w", err)
	}
	var stored grant
	if sealed != nil {
		text, err := aead.Open(nil, nil, sealed, nil)
		if err = errors.Join(err, json.Unmarshal(text, &stored)); err != nil {
			return permanent{errors.Join(errors.New("the stored refresh token is damaged; give the config a fresh one"), s.release(ctx, id, nil))}
		}
	}
	if stored.Serial > cache.Serial {
		cache.grant, cache.fetched = stored, time.Time{}
	}
	if !cache.usable() {
		err = s.renew(ctx, a, cache)
	}
	sealed = nil
	if cache.Serial > stored.Serial {
		text, _ := json.Marshal(cache.grant) // text and times
		sealed = aead.Seal(nil, nil, text, nil)
	}
	failure := s.release(ctx, id, sealed)
	if cache.unsaved = failure != nil && sealed != nil; cache.unsaved {
		s.Warn(fmt.Sprintf("the new refresh token is not stored yet, and only this worker has it: %v", failure))
	}
	return err
}

func (s *session) lease(ctx context.Context, id string) ([]byte, error) {
	for {
		now := time.Now()
		sealed, ok, err := s.client.Store.LeaseGrant(ctx, id, s.Connection, now, now.Add(grantLease))
		if err != nil || ok {
			return sealed, err
		}
		if err := s.Wait(ctx, leasePoll); err != nil {
			return nil, err
		}
	}
}

func (s *session) release(ctx context.Context, id string, sealed []byte) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, s.client.Store.ReleaseGrant(ctx, id, sealed) })
	return err
}
