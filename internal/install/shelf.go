package install

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/simload/simload/hclspec"
	"github.com/simload/simload/internal/host"
)

// Shelf is a folder of binaries, each under its checksum, so that none is ever
// replaced by another. Its path is absolute.
type Shelf string

// Kept is where the shelf has the binary with a checksum, if it has it.
func (s Shelf) Kept(r hclspec.RequiredProvider, checksum string) host.Binary {
	name := r.Name + "-" + checksum
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return host.Binary{Path: filepath.Join(string(s), filepath.Base(name)), Checksum: checksum, Plain: !r.MTLS}
}

// Keep copies a binary to the shelf, unless a sound copy is there.
func (s Shelf) Keep(r hclspec.RequiredProvider, b host.Binary) (host.Binary, error) {
	kept := s.Kept(r, b.Checksum)
	if kept.Verify() == nil {
		return kept, nil
	}
	scratch, err := s.scratch()
	if err != nil {
		return kept, err
	}
	defer os.RemoveAll(scratch) //nolint:errcheck // at worst it takes up room
	copied := host.Binary{Path: filepath.Join(scratch, "copy"), Checksum: b.Checksum}
	if err := copyProgram(b.Path, copied.Path); err != nil {
		return kept, err
	}
	if copied.Verify() != nil {
		return kept, fmt.Errorf("%s has changed since it was checked; run `simload init -upgrade`, and plan again", b.Path)
	}
	return kept, os.Rename(copied.Path, kept.Path)
}

// scratch makes a folder from which a file can be renamed onto the shelf.
func (s Shelf) scratch() (string, error) {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(string(s), ".new-")
}

func copyProgram(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Sync(), out.Close())
}
