package network

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// tlsVersion is a version of TLS, such as "1.2". Empty is the default.
type tlsVersion string

var tlsVersions = map[tlsVersion]uint16{"1.0": tls.VersionTLS10, "1.1": tls.VersionTLS11, "1.2": tls.VersionTLS12, "1.3": tls.VersionTLS13}

func (v tlsVersion) Validate() error {
	if tlsVersions[v] == 0 {
		return errors.New(`must be "1.0", "1.1", "1.2" or "1.3"`)
	}
	return nil
}

// cipherSuite is the IANA name of a cipher suite of TLS 1.2 or older.
type cipherSuite string

// knownSuites leaves out those of TLS 1.3, among which crypto/tls lets nobody choose.
func knownSuites() []*tls.CipherSuite {
	return slices.DeleteFunc(append(tls.CipherSuites(), tls.InsecureCipherSuites()...), func(s *tls.CipherSuite) bool {
		return !slices.Contains(s.SupportedVersions, tls.VersionTLS12)
	})
}

// id is zero for a name that is not known.
func (name cipherSuite) id() uint16 {
	for _, s := range knownSuites() {
		if s.Name == string(name) {
			return s.ID
		}
	}
	return 0
}

func (name cipherSuite) Validate() error {
	if name.id() != 0 {
		return nil
	}
	var names []string
	for _, s := range knownSuites() {
		names = append(names, s.Name)
	}
	return fmt.Errorf("%q is not among the suites of TLS 1.2 and older that can be chosen: %s", name, strings.Join(names, ", "))
}

// restrict sets the versions and the cipher suites that the block asks for.
func (t *TLS) restrict(config *tls.Config) error {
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
