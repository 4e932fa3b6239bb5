// Package fileio reads files with a size limit and writes them atomically, for the commands.
package fileio

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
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

// ReadUpTo reads a whole file, device or pipe, and fails if it has more than maxBytes.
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

// IsRegular reports whether name is a regular file, which unlike a pipe can be read more than once.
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

// Stdout is the file name that a Batch treats as standard output.
const Stdout = "-"

// Batch writes several files, and replaces none until all are complete. It maps destinations to temporary files.
type Batch map[string]string

// Add writes a temporary file for name. An existing file will keep its permissions and the symbolic links to it.
// Standard output, pipes and devices are written at once.
func (b Batch) Add(name string, write func(io.Writer) error) error {
	if name == Stdout {
		return writeBuffered(os.Stdout, write)
	}
	if IsSpecial(name) {
		return writeInPlace(name, write)
	}
	name, err := Resolve(name)
	if err != nil {
		return err
	}
	var mode os.FileMode
	if info, err := os.Stat(name); err == nil {
		f, err := os.OpenFile(name, os.O_WRONLY, 0) // fails for a read-only file
		if err != nil {
			return err
		}
		_ = f.Close() // nothing was written
		mode = info.Mode().Perm()
	}
	if _, taken := b[name]; taken {
		return errors.New("another format goes to that file; give each its own")
	}
	b[name], err = writeTemp(name, mode, write)
	return err
}

// Commit renames the temporary files to their destinations.
func (b Batch) Commit() error {
	for name, temporary := range b {
		if err := os.Rename(temporary, name); err != nil {
			return err
		}
	}
	return nil
}

// Close removes the temporary files that were not committed.
func (b Batch) Close() {
	for _, temporary := range b {
		_ = os.Remove(temporary) // a committed file is already gone
	}
}

// Replace writes a file atomically and sets its mode. It follows a symbolic link, and writes a pipe or device in place.
func Replace(name string, data []byte, mode os.FileMode) error {
	write := func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
	if IsSpecial(name) {
		return writeInPlace(name, write)
	}
	name, err := Resolve(name)
	if err != nil {
		return err
	}
	temporary, err := writeTemp(name, mode, write)
	defer os.Remove(temporary) //nolint:errcheck // it is gone already once renamed
	if err != nil {
		return err
	}
	return os.Rename(temporary, name)
}

// writeInPlace writes to a pipe or a device. It fails for a folder.
func writeInPlace(name string, write func(io.Writer) error) error {
	f, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return cmp.Or(writeBuffered(f, write), f.Close())
}

// writeTemp writes a temporary file in the folder of name and returns its path. The caller renames or
// removes it, even after an error. A mode of 0 leaves the permissions to the umask.
func writeTemp(name string, mode os.FileMode, write func(io.Writer) error) (string, error) {
	path := filepath.Join(filepath.Dir(name), ".simload-"+rand.Text())
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, cmp.Or(mode, 0o666))
	if err != nil {
		return "", err
	}
	if mode != 0 {
		err = f.Chmod(mode)
	}
	return f.Name(), cmp.Or(err, writeBuffered(f, write), f.Close())
}

func writeBuffered(to io.Writer, write func(io.Writer) error) error {
	b := bufio.NewWriter(to)
	return cmp.Or(write(b), b.Flush())
}

// WriteNew writes a file that must not exist yet. After a failed write, it removes the partial file.
func WriteNew(name string, data []byte, mode os.FileMode) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(name))
	}
	return nil
}

// SaveBody writes a request's body that an imported configuration refers to, and never overwrites a file.
// maxBytes is the size limit for reading a file that exists already.
func SaveBody(name string, content []byte, maxBytes int) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o750); err != nil {
		return err
	}
	if err := WriteNew(name, content, 0o600); !errors.Is(err, fs.ErrExist) {
		return err
	}
	// An earlier import of the same request may have saved the file.
	existing, err := ReadFileUpTo(name, maxBytes)
	if err == nil && !bytes.Equal(existing, content) {
		return errors.New("a file of that name has other content; move it away, and import again")
	}
	return err
}
