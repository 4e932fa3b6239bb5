// Package fileio reads files with a size limit and writes them atomically, for the commands.
package fileio

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/limit"
)

// pipeTimeout is how long to wait for a named pipe to get a writer.
const pipeTimeout = 2 * time.Second

// IsSource reports whether a file name has one of the extensions of simload's language.
func IsSource(name string) bool {
	hasSuffix := func(suffix string) bool { return strings.HasSuffix(name, suffix) }
	return slices.ContainsFunc([]string{".sim.hcl", ".simtest.hcl", ".simvars"}, hasSuffix)
}

// ReadFile reads a configuration file or a data file, within the size limit for its kind.
func ReadFile(name string) ([]byte, error) {
	if IsSource(name) {
		return ReadFileUpTo(name, limit.SourceBytes)
	}
	return ReadFileUpTo(name, limit.DataBytes)
}

// ReadFileUpTo opens a file and calls ReadUpTo.
func ReadFileUpTo(name string, maxBytes int) ([]byte, error) {
	f, err := openWithTimeout(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadUpTo(f, maxBytes)
}

// openWithTimeout is os.Open, except that it does not block forever on a named pipe without a writer.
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

// ReadUpTo reads a whole file, and fails if it is larger than maxBytes. A regular file
// is rejected by its size, and a device or a pipe once it has yielded too many bytes.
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

// IsRegular reports whether name is a regular file, unlike a pipe or standard input, which can be read only once.
func IsRegular(name string) bool {
	info, err := os.Stat(filepath.FromSlash(name))
	return err == nil && info.Mode().IsRegular()
}

// IsSpecial reports whether name exists and is not a regular file.
func IsSpecial(name string) bool {
	info, err := os.Stat(name)
	return err == nil && !info.Mode().IsRegular()
}

// SameFile reports whether both names exist and refer to the same file.
func SameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// Resolve returns the absolute path of a file, with symbolic links resolved. Only the file's folder must exist.
func Resolve(name string) (string, error) {
	name, err := absolute(name)
	if err != nil {
		return "", err
	}
	existing, err := filepath.EvalSymlinks(name)
	if err == nil {
		return existing, nil
	}
	folder, base := filepath.Split(name)
	folder, err = filepath.EvalSymlinks(folder)
	return filepath.Join(folder, base), err
}

// absolute returns the absolute path of the file that the system would open. It avoids
// filepath.Abs, which cleans "link/../a" and "a/" to "a"; only Windows treats them so.
func absolute(name string) (string, error) {
	if runtime.GOOS == "windows" {
		return filepath.Abs(name)
	}
	if filepath.IsAbs(name) {
		return name, nil
	}
	here, err := os.Getwd()
	return here + "/" + name, err
}
