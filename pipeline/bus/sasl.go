package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/saslauthenticate"
	"github.com/segmentio/kafka-go/protocol/saslhandshake"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
)

// SASL says how to sign in.
type SASL struct {
	// Mechanism is plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam, in any case.
	// Empty means no SASL.
	Mechanism string
	// Username and Password are also the client's ID and secret at TokenURL.
	Username, Password string
	// TokenFile holds a token for oauthbearer. It is read for each new connection.
	TokenFile string
	// TokenURL issues tokens for oauthbearer by the client credentials grant, with Scope if it is set.
	TokenURL, Scope string
	// Region is the MSK cluster's. The default is that of the AWS configuration.
	Region string
}

func (s SASL) mechanism(ctx context.Context) (sasl.Mechanism, error) {
	name := strings.ReplaceAll(strings.ToLower(s.Mechanism), "_", "-")
	if (name == "plain" || strings.HasPrefix(name, "scram-")) && (s.Username == "" || s.Password == "") {
		return nil, fmt.Errorf("%s needs a user name and a password", name)
	}
	switch name {
	case "":
		if s != (SASL{}) {
			return nil, errors.New("credentials are given, but no mechanism")
		}
		return nil, nil
	case "plain":
		return plain.Mechanism{Username: s.Username, Password: s.Password}, nil
	case "scram-sha-256":
		return scram.Mechanism(scram.SHA256, s.Username, s.Password)
	case "scram-sha-512":
		return scram.Mechanism(scram.SHA512, s.Username, s.Password)
	case "oauthbearer":
		return s.oauth()
	case "aws-msk-iam":
		return mskIAM(ctx, s.Region)
	}
	return nil, fmt.Errorf("unknown mechanism %q; use plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam", s.Mechanism)
}

func (c *conn) signIn(ctx context.Context, mechanism sasl.Mechanism) error {
	offer, err := call[*saslhandshake.Response](c, &saslhandshake.Request{Mechanism: mechanism.Name()})
	switch {
	case err != nil:
		return fmt.Errorf("this port may not use SASL: %w", err)
	case kafka.Error(offer.ErrorCode) == kafka.UnsupportedSASLMechanism:
		return fmt.Errorf("the broker offers only %s", strings.Join(offer.Mechanisms, ", "))
	case offer.ErrorCode != 0:
		return fmt.Errorf("this port may not use SASL: %w", codeError(offer.ErrorCode))
	}
	session, message, err := mechanism.Start(ctx)
	for done := false; err == nil && !done; {
		var challenge []byte
		if challenge, err = c.authenticate(message); err == nil {
			done, message, err = session.Next(ctx, challenge)
		}
	}
	return err
}

func (c *conn) authenticate(message []byte) (challenge []byte, err error) {
	reply, err := call[*saslauthenticate.Response](c, &saslauthenticate.Request{AuthBytes: message})
	if err != nil {
		return nil, fmt.Errorf("the broker hung up, so it probably refused the credentials: %w", err)
	}
	if reply.ErrorCode != 0 {
		return nil, fmt.Errorf("the broker refused the credentials: %w", detailedError(reply.ErrorCode, reply.ErrorMessage))
	}
	if reply.SessionLifetimeMs > 0 {
		c.expires = time.Now().Add(time.Duration(reply.SessionLifetimeMs) * time.Millisecond * 4 / 5)
	}
	return reply.AuthBytes, nil
}
