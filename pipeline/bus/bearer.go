package bus

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/segmentio/kafka-go/sasl"
)

// bearer is the OAUTHBEARER mechanism of RFC 7628, over a source of tokens.
type bearer func(context.Context) (token string, err error)

func (bearer) Name() string { return "OAUTHBEARER" }

func (b bearer) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	token, err := b(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("get a token: %w", err)
	}
	return b, []byte("n,,\x01auth=Bearer " + token + "\x01\x01"), nil
}

func (bearer) Next(_ context.Context, challenge []byte) (bool, []byte, error) {
	if len(challenge) > 0 {
		return false, nil, fmt.Errorf("the broker refused the token: %s", challenge)
	}
	return true, nil, nil
}

func (s SASL) oauth() (sasl.Mechanism, error) {
	switch {
	case (s.TokenFile == "") == (s.TokenURL == ""):
		return nil, errors.New("oauthbearer needs either a token file or a token URL")
	case s.TokenURL != "":
		return bearer((&issuer{SASL: s}).token), nil
	}
	return bearer(func(context.Context) (string, error) {
		token, err := os.ReadFile(s.TokenFile)
		return strings.TrimSpace(string(token)), err
	}), nil
}

// issuer gets tokens by the client credentials grant, and uses each for half of its life.
type issuer struct {
	SASL
	mu      sync.Mutex
	current string
	renewAt time.Time
}

func (i *issuer) token(ctx context.Context) (string, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if time.Now().Before(i.renewAt) {
		return i.current, nil
	}
	form := url.Values{"grant_type": {"client_credentials"}}
	if i.Scope != "" {
		form.Set("scope", i.Scope)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, i.TokenURL, strings.NewReader(form.Encode()))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.SetBasicAuth(url.QueryEscape(i.Username), url.QueryEscape(i.Password))
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	var grant struct {
		Token     string      `json:"access_token"`
		ExpiresIn json.Number `json:"expires_in"`
		Error     string      `json:"error"`
	}
	if json.NewDecoder(io.LimitReader(reply.Body, 1<<20)).Decode(&grant) != nil || grant.Token == "" {
		return "", fmt.Errorf("the token URL gave no token: %s %s", reply.Status, grant.Error)
	}
	seconds, _ := grant.ExpiresIn.Int64() // a token of unknown life is used once
	i.current, i.renewAt = grant.Token, time.Now().Add(time.Duration(seconds)*time.Second/2)
	return i.current, nil
}

// mskIAM signs in to Amazon MSK, whose bearer token is a presigned URL that nobody fetches.
func mskIAM(ctx context.Context, region string) (sasl.Mechanism, error) {
	aws, err := config.LoadDefaultConfig(ctx, config.WithRegion(region))
	if err != nil {
		return nil, err
	}
	if aws.Region == "" {
		return nil, errors.New("aws-msk-iam needs a region; set AWS_REGION")
	}
	return bearer(func(ctx context.Context) (string, error) {
		credentials, err := aws.Credentials.Retrieve(ctx)
		if err != nil {
			return "", err
		}
		address := "https://kafka." + aws.Region + ".amazonaws.com/?Action=kafka-cluster%3AConnect&X-Amz-Expires=900"
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return "", err
		}
		empty := sha256.Sum256(nil)
		signed, _, err := v4.NewSigner().PresignHTTP(ctx, credentials, request, hex.EncodeToString(empty[:]), "kafka-cluster", aws.Region, time.Now())
		return base64.RawURLEncoding.EncodeToString([]byte(signed + "&User-Agent=" + clientID)), err
	}), nil
}
