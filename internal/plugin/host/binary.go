package host

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
)

// Binary is the program of an external provider. The zero value means simload itself, for a built-in provider.
type Binary struct {
	Path     string // absolute
	Checksum string // verified each time that the program is started
	NoTLS    bool   // the provider serves a Unix socket without TLS
}

// Checksum returns the SHA-256 of a file, in hexadecimal.
func Checksum(path string) (string, error) {
	// Reading a pipe or a device might never end.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// Verify returns an error unless the file has the expected checksum.
func (b Binary) Verify() error {
	sum, err := Checksum(b.Path)
	if err == nil && sum != b.Checksum {
		return fmt.Errorf("%s has changed: its checksum is %.12s, not %.12s", b.Path, sum, b.Checksum)
	}
	return err
}

// command returns the program and arguments that serve a provider.
func (b Binary) command(name string) (string, []string, error) {
	if b.Path != "" {
		return b.Path, nil, b.Verify()
	}
	self, err := os.Executable()
	return self, []string{ServeCommand, name}, err
}
