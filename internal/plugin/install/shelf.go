package install

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/plugin/host"
)

// Cache is a folder of binaries, each under its checksum, so that none is ever
// replaced by another. Its path is absolute.
type Cache string

// Binary is where the shelf has the binary with a checksum, if it has it.
func (s Cache) Binary(r hclspec.RequiredProvider, checksum string) host.Binary {
	name := r.Name + "-" + checksum
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return host.Binary{Path: filepath.Join(string(s), filepath.Base(name)), Checksum: checksum, NoTLS: !r.MTLS}
}

// Add copies a binary to the shelf, unless a sound copy is there.
func (s Cache) Add(r hclspec.RequiredProvider, b host.Binary) (host.Binary, error) {
	kept := s.Binary(r, b.Checksum)
	if kept.Verify() == nil {
		return kept, nil
	}
	in, err := os.Open(b.Path)
	if err != nil {
		return kept, err
	}
	defer in.Close()
	if err = s.Write(kept, in); errors.Is(err, errChecksum) {
		err = fmt.Errorf("%s has changed since it was checked; run `simload init -upgrade`, and plan again", b.Path)
	}
	return kept, err
}

var errChecksum = errors.New("it does not have the checksum that the plan gives")

// Write writes a binary to where Kept puts it, if it has that checksum.
func (s Cache) Write(kept host.Binary, content io.Reader) error {
	scratch, err := s.scratch()
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch) //nolint:errcheck // at worst it takes up room
	copied := host.Binary{Path: filepath.Join(scratch, "copy"), Checksum: kept.Checksum}
	if err := writeProgram(copied.Path, content); err != nil {
		return err
	}
	if copied.Verify() != nil {
		return errChecksum
	}
	return os.Rename(copied.Path, kept.Path)
}

// AddFromFolder keeps the file in a folder that has a checksum, whatever its name, and reports whether there is one.
func (s Cache) AddFromFolder(r hclspec.RequiredProvider, checksum, folder string) (bool, error) {
	files, err := os.ReadDir(folder)
	for _, file := range files {
		if b := (host.Binary{Path: filepath.Join(folder, file.Name()), Checksum: checksum}); b.Verify() == nil {
			_, err := s.Add(r, b)
			return err == nil, err
		}
	}
	return false, err
}

// scratch makes a folder from which a file can be renamed onto the shelf.
func (s Cache) scratch() (string, error) {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(string(s), ".new-")
}

func writeProgram(to string, in io.Reader) error {
	out, err := os.OpenFile(to, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Sync(), out.Close())
}
