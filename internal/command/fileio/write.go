package fileio

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/har"
)

// Stdout is the file name that means standard output, to a Batch.
const Stdout = "-"

// Batch writes several files, and replaces none of them until all are complete.
// It maps each resolved destination to its temporary file.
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
		_ = os.Remove(temporary) // a committed one is already gone
	}
}

// Replace writes a file atomically, with these permissions even if it had others.
// It follows a symbolic link, and writes directly to a pipe or a device.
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

// SaveBodies writes the request bodies that an imported configuration refers to, under the working folder.
// It never overwrites a file.
func SaveBodies(files []importer.File) error {
	for _, f := range files {
		if err := saveBody(filepath.FromSlash(f.Name), f.Content); err != nil {
			return fmt.Errorf("cannot save a request's body as %s: %w", f.Name, err)
		}
	}
	return nil
}

func saveBody(name string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o750); err != nil {
		return err
	}
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return checkSameBody(name, content)
	} else if err != nil {
		return err
	}
	_, err = f.Write(content)
	err = errors.Join(err, f.Close())
	if err != nil {
		return errors.Join(err, os.Remove(name))
	}
	return nil
}

// checkSameBody accepts the file that an earlier import of the same request saved.
func checkSameBody(name string, content []byte) error {
	existing, err := ReadFileUpTo(name, har.MaxBytes)
	if err == nil && !bytes.Equal(existing, content) {
		return errors.New("a file of that name has other content; move it away, and import again")
	}
	return err
}
