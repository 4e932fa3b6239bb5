package install

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"

	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/plugin/host"
)

// Cache is the absolute path of a folder of provider binaries, named by checksum so that none is ever replaced.
type Cache string

// Binary returns where the binary with a checksum belongs in the cache. The file may not exist.
func (c Cache) Binary(r hclspec.RequiredProvider, checksum string) host.Binary {
	name := r.Name + "-" + checksum
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return host.Binary{Path: filepath.Join(string(c), filepath.Base(name)), Checksum: checksum, NoTLS: !r.MTLS}
}

// Add copies a binary into the cache, unless a copy with the right checksum is there already.
func (c Cache) Add(r hclspec.RequiredProvider, b host.Binary) (host.Binary, error) {
	cached := c.Binary(r, b.Checksum)
	if cached.Verify() == nil {
		return cached, nil
	}
	in, err := os.Open(b.Path)
	if err != nil {
		return cached, err
	}
	defer in.Close()
	err = c.Write(cached, in)
	if errors.Is(err, errChecksum) {
		err = fmt.Errorf("%s has changed since it was checked; run `simload init -upgrade`, and plan again", b.Path)
	}
	return cached, err
}

var errChecksum = errors.New("it does not have the checksum that the plan gives")

// Write atomically stores content at a location returned by [Cache.Binary]. It fails if the checksum differs.
func (c Cache) Write(cached host.Binary, content io.Reader) error {
	scratch, err := c.tempDir()
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch) //nolint:errcheck // at worst it takes up room
	copied := host.Binary{Path: filepath.Join(scratch, "copy"), Checksum: cached.Checksum}
	if err := writeProgram(copied.Path, content); err != nil {
		return err
	}
	if copied.Verify() != nil {
		return errChecksum
	}
	return os.Rename(copied.Path, cached.Path)
}

// AddFromFolder adds the file in folder that has a checksum, whatever its name, and reports whether it found one.
func (c Cache) AddFromFolder(r hclspec.RequiredProvider, checksum, folder string) (bool, error) {
	files, err := os.ReadDir(folder)
	for _, file := range files {
		if b := (host.Binary{Path: filepath.Join(folder, file.Name()), Checksum: checksum}); b.Verify() == nil {
			_, err := c.Add(r, b)
			return err == nil, err
		}
	}
	return false, err
}

// tempDir creates a folder from which a file can be renamed into the cache.
func (c Cache) tempDir() (string, error) {
	if err := os.MkdirAll(string(c), 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(string(c), ".new-")
}

func writeProgram(to string, in io.Reader) error {
	out, err := os.OpenFile(to, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Sync(), out.Close())
}

// cachedName matches the file name of a cached binary, and captures its checksum.
var cachedName = regexp.MustCompile(`^.+-([0-9a-f]{64})(\.exe)?$`)

// Prune removes the binaries that are neither locked nor in use. It calls inUse only if some binary is not locked.
func (c Cache) Prune(lock Lock, inUse func() ([]string, error)) error {
	files, err := os.ReadDir(string(c))
	needed := func(checksums []string) func(os.DirEntry) bool {
		return func(file os.DirEntry) bool {
			match := cachedName.FindStringSubmatch(file.Name())
			return match == nil || slices.Contains(checksums, match[1])
		}
	}
	files = slices.DeleteFunc(files, needed(c.lockedChecksums(lock)))
	if len(files) == 0 || err != nil {
		return err
	}
	used, err := inUse()
	if err != nil {
		return err
	}
	for _, file := range slices.DeleteFunc(files, needed(used)) {
		err = errors.Join(err, os.Remove(filepath.Join(string(c), file.Name())))
	}
	return err
}

// lockedChecksums returns the checksums of the locked binaries for this machine.
func (c Cache) lockedChecksums(lock Lock) (checksums []string) {
	for _, e := range lock.Entries {
		if e.Path != "" {
			checksums = append(checksums, e.SHA256[platform])
		} else if built, err := os.ReadFile(c.checksumFile(e)); err == nil {
			checksums = append(checksums, string(built))
		}
	}
	return checksums
}
