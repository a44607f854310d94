package bus

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
)

// TLS says how to secure connections. Setting any field turns it on.
type TLS struct {
	Enabled bool
	// CAFile holds the authorities to trust, as PEM. Without it, those of the system are trusted.
	CAFile string
	// CertFile and KeyFile are the client's certificate for mutual TLS. They are read for each new
	// connection, so a renewed certificate needs no restart.
	CertFile, KeyFile string
	// ServerName is the name to expect in every broker's certificate, in place of its host.
	ServerName string
}

func (t TLS) load() (*tls.Config, error) {
	if t == (TLS{}) {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.ServerName}
	if t.CAFile != "" {
		authorities, err := os.ReadFile(t.CAFile)
		if err != nil {
			return nil, fmt.Errorf("read the CA file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("the CA file %s holds no PEM certificate", t.CAFile)
		}
	}
	if (t.CertFile == "") != (t.KeyFile == "") {
		return nil, errors.New("a client certificate needs both its certificate file and its key file")
	}
	if t.CertFile == "" {
		return config, nil
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return t.certificate() }
	_, err := t.certificate()
	return config, err
}

func (t TLS) certificate() (*tls.Certificate, error) {
	certificate, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("read the client certificate: %w", err)
	}
	return &certificate, nil
}

// explainHandshake adds the likely cause to a failed TLS handshake.
func (b *Bus) explainHandshake(err error) error {
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("%w; check the CA file and the server name", err)
	case isAlert(err):
		return b.explainGreeting(err)
	default:
		return linkError{fmt.Errorf("the TLS handshake failed, so this port may not use TLS: %w", err)}
	}
}

// explainGreeting adds the likely cause to a failed first request. Under TLS 1.3 that is where a
// refused client certificate shows.
func (b *Bus) explainGreeting(err error) error {
	switch {
	case b.tls == nil:
		return fmt.Errorf("it hung up at once, so this port may need TLS: %w", err)
	case b.config.TLS.CertFile == "":
		return fmt.Errorf("it hung up after the TLS handshake, so it may need a client certificate: %w", err)
	default:
		return fmt.Errorf("it hung up after the TLS handshake, so it may not trust the client certificate: %w", err)
	}
}

// isAlert reports whether the peer refused in TLS's own words.
func isAlert(err error) bool {
	var op *net.OpError
	return errors.As(err, &op) && op.Op == "remote error"
}
