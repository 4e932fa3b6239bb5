package fileio

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"runtime"
)

// replaceFile writes a file whole or not at all, with these permissions even if
// it had others. It follows a link, and writes straight to a pipe or a device.
func Replace(name string, data []byte, mode os.FileMode) error {
	write := func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
	if IsSpecial(name) {
		return WriteInPlace(name, write)
	}
	name, err := Resolve(name)
	if err != nil {
		return err
	}
	temporary, err := WriteTemp(name, mode, write)
	defer os.Remove(temporary) //nolint:errcheck // it is gone already once renamed
	if err != nil {
		return err
	}
	return os.Rename(temporary, name)
}

// isSpecial reports whether a name is taken by something other than a regular file.
func IsSpecial(name string) bool {
	info, err := os.Stat(name)
	return err == nil && !info.Mode().IsRegular()
}

// writeInPlace is for a pipe or a device. It refuses a folder.
func WriteInPlace(name string, write func(io.Writer) error) error {
	f, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return cmp.Or(Buffered(f, write), f.Close())
}

// destination returns the absolute path, without links, of a file whose folder exists.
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

// absolute names the file that the system would open. filepath.Abs takes
// "link/../a" and "a/" for "a", which only Windows does too.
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

// draft writes a new file beside name, which the caller renames or removes, even
// after an error. A mode of 0 leaves the permissions to the umask.
func WriteTemp(name string, mode os.FileMode, write func(io.Writer) error) (string, error) {
	f, err := os.OpenFile(filepath.Join(filepath.Dir(name), ".simload-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, cmp.Or(mode, 0o666))
	if err != nil {
		return "", err
	}
	if mode != 0 {
		err = f.Chmod(mode)
	}
	return f.Name(), cmp.Or(err, Buffered(f, write), f.Close())
}

func Buffered(to io.Writer, write func(io.Writer) error) error {
	b := bufio.NewWriter(to)
	return cmp.Or(write(b), b.Flush())
}
