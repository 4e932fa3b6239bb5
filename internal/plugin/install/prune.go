package install

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// cachedName matches the file name of a cached binary, and captures its checksum.
var cachedName = regexp.MustCompile(`^.+-([0-9a-f]{64})(\.exe)?$`)

// Prune removes the binaries that are neither locked nor in use. inUse returns the checksums in use, and is called only
// if some binary is not locked.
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
