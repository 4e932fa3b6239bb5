package fileio

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/limit"
)

const (
	// pipeTimeout is how long a named pipe may be without a writer.
	pipeTimeout = 2 * time.Second
)

// isSource reports whether a file is in simload's language.
func IsSource(name string) bool {
	return slices.ContainsFunc([]string{".sim.hcl", ".simtest.hcl", ".simvars"}, func(end string) bool { return strings.HasSuffix(name, end) })
}

// readFile reads a configuration file or a data file, within the limit for its kind.
func ReadFile(name string) ([]byte, error) {
	if IsSource(name) {
		return ReadFileUpTo(name, limit.SourceBytes)
	}
	return ReadFileUpTo(name, limit.DataBytes)
}

// ReadFileUpTo is ReadUpTo for a file by its name.
func ReadFileUpTo(name string, maxBytes int) ([]byte, error) {
	f, err := openWithTimeout(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadUpTo(f, maxBytes)
}

// openWithTimeout gives up on a named pipe, which would wait for a writer for ever.
func openWithTimeout(name string) (*os.File, error) {
	if info, err := os.Stat(name); err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return os.Open(name)
	}
	var f *os.File
	opened := make(chan error, 1)
	go func() {
		var err error
		f, err = os.Open(name)
		opened <- err
	}()
	select {
	case err := <-opened:
		return f, err
	case <-time.After(pipeTimeout):
		return nil, &fs.PathError{Op: "open", Path: name, Err: errors.New("it is a pipe that nothing writes to")}
	}
}

// ReadUpTo reads all of a file that has at most so many bytes. A larger one is
// refused by its size, and a device or a pipe once it has given too much.
func ReadUpTo(f *os.File, maxBytes int) ([]byte, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		maxBytes = min(maxBytes, limit.DataBytes)
	}
	var data []byte
	if info.Size() <= int64(maxBytes) {
		data, err = io.ReadAll(io.LimitReader(f, int64(maxBytes)+1))
	}
	if max(info.Size(), int64(len(data))) > int64(maxBytes) {
		return nil, &fs.PathError{Op: "read", Path: f.Name(), Err: limit.TooLarge(maxBytes)}
	}
	return data, err
}

// isRegular is false for a pipe or standard input, which can be read only once.
func IsRegular(name string) bool {
	info, err := os.Stat(filepath.FromSlash(name))
	return err == nil && info.Mode().IsRegular()
}

// sameFile is false if either file is missing.
func SameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}
