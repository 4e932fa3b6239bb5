package network

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"github.com/simload/simload/plugins/sdk"
)

// TLS is a provider's tls block.
type TLS struct {
	CA         *string `sim:"ca_file,file" doc:"PEM certificates to trust, in place of the system's."`
	Cert       *string `sim:"cert_file,file" doc:"The client's PEM certificate, followed by any intermediates."`
	Key        *string `sim:"key_file,file,sensitive" doc:"The PEM key of cert_file, not encrypted."`
	ServerName string  `sim:"server_name" doc:"The name to ask for and verify, in place of the host's own."`
	Insecure   bool    `sim:"insecure" doc:"Whether any certificate is accepted."`

	MinVersion   tlsVersion    `sim:"min_version" doc:"The oldest version of TLS to accept, from \"1.0\" to \"1.3\". The default is 1.2."`
	MaxVersion   tlsVersion    `sim:"max_version" doc:"The newest version of TLS to offer. The default is 1.3."`
	CipherSuites []cipherSuite `sim:"cipher_suites" doc:"The cipher suites to offer for TLS 1.2 and older, by their IANA names."`
}

// Validate reports files that cannot be used.
func (t *TLS) Validate() error {
	_, err := t.Config()
	return err
}

// Config returns a new configuration. A nil block gives the defaults.
func (t *TLS) Config() (*tls.Config, error) {
	// Some servers, such as IIS, renegotiate to ask for a certificate once they have seen the request.
	config := &tls.Config{Renegotiation: tls.RenegotiateFreelyAsClient}
	if t == nil {
		return config, nil
	}
	config.ServerName, config.InsecureSkipVerify = t.ServerName, t.Insecure
	if err := t.restrict(config); err != nil {
		return nil, err
	}
	if t.CA != nil {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pemBytes(*t.CA)) {
			return nil, errors.New(`ca_file holds no certificate in PEM form, which starts with "-----BEGIN CERTIFICATE-----"`)
		}
	}
	if (t.Cert == nil) != (t.Key == nil) {
		return nil, errors.New("cert_file and key_file go together; they may name the same file")
	}
	if t.Cert != nil {
		pair, err := tls.X509KeyPair(pemBytes(*t.Cert), pemBytes(*t.Key))
		if err != nil {
			return nil, fmt.Errorf("cert_file and key_file must be a PEM certificate and its key, with no passphrase: %w", err)
		}
		// With Certificates, crypto/tls would send none to a server that does not name its issuer.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return config, nil
}

// ConfigFor is Config for connections to one host.
func (t *TLS) ConfigFor(host string) (*tls.Config, error) {
	config, err := t.Config()
	if err == nil && config.ServerName == "" {
		config.ServerName = host
	}
	return config, err
}

// pemText undoes what editors do to a PEM file. A byte order mark may stand anywhere in files that were joined.
var pemText = strings.NewReplacer("\uFEFF", "", "\r\n", "\n", "\r", "\n")

func pemBytes(file string) []byte { return []byte(pemText.Replace(file)) }

// HandshakeFailure names the error of a TLS handshake with address.
func HandshakeFailure(err error, address string) error {
	remedy := ""
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		remedy = "; see ca_file and server_name in the provider's tls block"
	} else if IsAlert(err) || IsClosed(err) || strings.Contains(err.Error(), "protocol version") {
		remedy = "; an older server may need min_version or cipher_suites in the provider's tls block"
	}
	return sdk.Kind(fmt.Errorf("no TLS connection with %s: %w%s", address, Cause(err), remedy), "tls")
}
