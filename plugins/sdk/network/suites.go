package network

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// TLSVersion is a version of TLS: "1.0", "1.1", "1.2" or "1.3". Empty means the default.
type TLSVersion string

var tlsVersions = map[TLSVersion]uint16{"1.0": tls.VersionTLS10, "1.1": tls.VersionTLS11, "1.2": tls.VersionTLS12, "1.3": tls.VersionTLS13}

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
	return fmt.Errorf("%q is not among the suites of TLS 1.2 and older that can be chosen: %s", name, strings.Join(names, ", "))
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
