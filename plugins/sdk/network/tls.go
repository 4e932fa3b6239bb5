package network

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/plugins/sdk"
)

// TLS is the schema of a provider's tls block. Declare it in the settings as a *TLS with the tag `sim:"tls,block"`; it
// is nil if the user writes no block. The user names files, and CA, Cert and Key receive their content.
type TLS struct {
	CA         *string `sim:"ca_file,file" doc:"PEM certificates to trust, in place of the system's."`
	Cert       *string `sim:"cert_file,file" doc:"The client's PEM certificate, followed by any intermediates."`
	Key        *string `sim:"key_file,file,sensitive" doc:"The PEM key of cert_file, not encrypted."`
	ServerName string  `sim:"server_name" doc:"The name to ask for and verify, in place of the host's own."`
	Insecure   bool    `sim:"insecure" doc:"Whether any certificate is accepted."`

	MinVersion   TLSVersion    `sim:"min_version" doc:"The oldest version of TLS to accept, from \"1.0\" to \"1.3\". The default is 1.2."`
	MaxVersion   TLSVersion    `sim:"max_version" doc:"The newest version of TLS to offer. The default is 1.3."`
	CipherSuites []CipherSuite `sim:"cipher_suites" doc:"The cipher suites to offer for TLS 1.2 and older, by their IANA names."`
}

// Validate returns an error for files or versions that cannot be used. The SDK calls it during the plan.
func (t *TLS) Validate() error {
	_, err := t.Config()
	return err
}

// Config returns a new client configuration, which allows the server to renegotiate. A nil block gives the defaults.
func (t *TLS) Config() (*tls.Config, error) {
	// Some servers, such as IIS, renegotiate to ask for a certificate once they have seen the request.
	config := &tls.Config{Renegotiation: tls.RenegotiateFreelyAsClient}
	if t == nil {
		return config, nil
	}
	config.ServerName, config.InsecureSkipVerify = t.ServerName, t.Insecure
	if err := t.setVersionsAndSuites(config); err != nil {
		return nil, err
	}
	if t.CA != nil {
		config.RootCAs = x509.NewCertPool()
		ok := config.RootCAs.AppendCertsFromPEM(pemBytes(*t.CA))
		if !ok {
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
		// With config.Certificates, crypto/tls would send no certificate to a server that does not list its issuer.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return config, nil
}

// ConfigFor is [TLS.Config] for one host, given without a port. It verifies that name, unless server_name is set.
func (t *TLS) ConfigFor(host string) (*tls.Config, error) {
	config, err := t.Config()
	if err == nil && config.ServerName == "" {
		config.ServerName = host
	}
	return config, err
}

// pemCleaner undoes what editors do to a PEM file. In concatenated files, a byte order mark may appear anywhere.
var pemCleaner = strings.NewReplacer("\uFEFF", "", "\r\n", "\n", "\r", "\n")

func pemBytes(file string) []byte { return []byte(pemCleaner.Replace(file)) }

// ClassifyHandshake is [Classify] for a failed TLS handshake with address. The result has the kind tls, and its message
// names the arguments of the tls block that may help. err must not be nil.
func ClassifyHandshake(err error, address string) error {
	remedy := ""
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		remedy = "; see ca_file and server_name in the provider's tls block"
	} else if isAlert(err) || IsClosed(err) || strings.Contains(err.Error(), "protocol version") {
		remedy = "; an older server may need min_version or cipher_suites in the provider's tls block"
	}
	return sdk.Kind(fmt.Errorf("no TLS connection with %s: %w%s", address, withoutAddresses(err), remedy), "tls")
}

// TLSVersion is a version of TLS: "1.0", "1.1", "1.2" or "1.3". Empty means the default.
type TLSVersion string

var tlsVersions = map[TLSVersion]uint16{
	"1.0": tls.VersionTLS10, "1.1": tls.VersionTLS11, "1.2": tls.VersionTLS12, "1.3": tls.VersionTLS13,
}

// Validate returns an error for an unknown version.
func (v TLSVersion) Validate() error {
	if tlsVersions[v] == 0 {
		return errors.New(`must be "1.0", "1.1", "1.2" or "1.3"`)
	}
	return nil
}

// CipherSuite is the IANA name of a cipher suite of TLS 1.2 or older.
type CipherSuite string

// knownSuites omits the suites of TLS 1.3, which crypto/tls does not allow to be configured.
func knownSuites() []*tls.CipherSuite {
	return slices.DeleteFunc(append(tls.CipherSuites(), tls.InsecureCipherSuites()...), func(s *tls.CipherSuite) bool {
		return !slices.Contains(s.SupportedVersions, tls.VersionTLS12)
	})
}

// id returns zero for an unknown name.
func (name CipherSuite) id() uint16 {
	for _, s := range knownSuites() {
		if s.Name == string(name) {
			return s.ID
		}
	}
	return 0
}

// Validate returns an error for a suite that crypto/tls does not implement or does not allow to be chosen.
func (name CipherSuite) Validate() error {
	if name.id() != 0 {
		return nil
	}
	var names []string
	for _, s := range knownSuites() {
		names = append(names, s.Name)
	}
	return fmt.Errorf("%q is not among the suites of TLS 1.2 and older that can be chosen: %s", name,
		strings.Join(names, ", "))
}

// setVersionsAndSuites copies the block's versions and cipher suites to config.
func (t *TLS) setVersionsAndSuites(config *tls.Config) error {
	config.MinVersion, config.MaxVersion = tlsVersions[t.MinVersion], tlsVersions[t.MaxVersion]
	if t.MinVersion == "" && t.MaxVersion != "" {
		config.MinVersion = min(config.MaxVersion, tls.VersionTLS12)
	}
	if t.MaxVersion != "" && config.MinVersion > config.MaxVersion {
		return errors.New("min_version is above max_version")
	}
	for _, name := range t.CipherSuites {
		config.CipherSuites = append(config.CipherSuites, name.id())
	}
	return nil
}
