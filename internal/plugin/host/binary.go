package host

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"
)

// Binary is the program of an external provider. The zero value means simload itself, for a built-in provider.
type Binary struct {
	Path     string // absolute
	Checksum string // verified each time that the program is started
	NoTLS    bool   // the provider serves a Unix socket without TLS
}

// A file's checksum is used again for reuseFor, so that a check and the start that follows it read the file once. The
// file must have the same identity, size and time. Some file systems round that time by as much as timeResolution, so
// the checksum of a younger file is never used again.
const (
	reuseFor       = 2 * time.Second
	timeResolution = 2 * time.Second
)

// reading is the checksum that a file had.
type reading struct {
	file     fs.FileInfo
	at       time.Time
	checksum string
}

// readings holds the last reading of each path.
var readings sync.Map

func (r reading) holdsFor(file fs.FileInfo) bool {
	unchanged := os.SameFile(r.file, file) && r.file.Size() == file.Size() && r.file.ModTime().Equal(file.ModTime())
	return unchanged && r.at.Sub(file.ModTime()) > timeResolution && time.Since(r.at) < reuseFor
}

// Checksum returns the SHA-256 of a file, in hexadecimal.
func Checksum(path string) (string, error) {
	now := time.Now()
	file, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	// Reading a pipe or a device might never end.
	if !file.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a file", path)
	}
	if last, ok := readings.Load(path); ok && last.(reading).holdsFor(file) {
		return last.(reading).checksum, nil
	}
	checksum, err := readChecksum(path)
	if err == nil {
		readings.Store(path, reading{file, now, checksum})
	}
	return checksum, err
}

func readChecksum(path string) (string, error) {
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
