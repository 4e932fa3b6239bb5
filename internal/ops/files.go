package ops

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Stdout is the path that stands for standard output.
const Stdout = "-"

// replaceFile writes a file whole or not at all, with these permissions even if
// it had others.
func replaceFile(name string, data []byte, mode os.FileMode) error {
	temporary, err := draft(name, mode, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
	defer os.Remove(temporary) //nolint:errcheck // it is gone already once renamed
	if err != nil {
		return err
	}
	return os.Rename(temporary, name)
}

// draft writes a new file beside name, which the caller renames or removes, even
// after an error. A mode of 0 leaves the permissions to the umask.
func draft(name string, mode os.FileMode, write func(io.Writer) error) (string, error) {
	f, err := os.OpenFile(filepath.Join(filepath.Dir(name), ".simload-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, cmp.Or(mode, 0o666))
	if err != nil {
		return "", err
	}
	if mode != 0 {
		err = f.Chmod(mode)
	}
	return f.Name(), cmp.Or(err, buffered(f, write), f.Close())
}

func buffered(to io.Writer, write func(io.Writer) error) error {
	b := bufio.NewWriter(to)
	return cmp.Or(write(b), b.Flush())
}

// writeAll replaces files only once every output has been written whole.
func writeAll(outputs []Output, write func(io.Writer, FileFormat) error) error {
	drafts := map[string]string{} // by the file that each replaces
	defer func() {
		for _, temporary := range drafts {
			_ = os.Remove(temporary) // it is gone already once renamed
		}
	}()
	for _, o := range outputs {
		if err := writeOne(o.Path, drafts, func(w io.Writer) error { return write(w, o.Format) }); err != nil {
			if cause, ok := errors.AsType[*fs.PathError](err); ok {
				err = cause.Err // its path may be the draft's
			}
			return fmt.Errorf("writing -%s to %s: %w", o.Format, o.Path, err)
		}
	}
	for name, temporary := range drafts {
		if err := os.Rename(temporary, name); err != nil {
			return err
		}
	}
	return nil
}

// writeOne writes straight to a pipe or a device, and drafts a file. An existing
// file keeps its permissions, and the links to it.
func writeOne(name string, drafts map[string]string, write func(io.Writer) error) error {
	if name == Stdout {
		return buffered(os.Stdout, write)
	}
	var mode os.FileMode
	if info, err := os.Stat(name); err == nil {
		f, err := os.OpenFile(name, os.O_WRONLY, 0) // refuses a folder, and a file that is read-only
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			return cmp.Or(buffered(f, write), f.Close())
		}
		_ = f.Close() // nothing was written
		mode = info.Mode().Perm()
		if name, err = filepath.EvalSymlinks(name); err != nil {
			return err
		}
	}
	name, err := filepath.Abs(name)
	if err != nil {
		return err
	}
	if _, taken := drafts[name]; taken {
		return errors.New("another format goes to that file; give each its own")
	}
	drafts[name], err = draft(name, mode, write)
	return err
}
