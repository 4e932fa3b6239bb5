package install

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// keptName is that of a binary on the shelf, with its checksum.
var keptName = regexp.MustCompile(`^.+-([0-9a-f]{64})(\.exe)?$`)

// Prune removes the binaries that are neither locked nor in use. inUse gives
// checksums, and is asked only if a binary could go.
func (s Cache) Prune(lock Lock, inUse func() ([]string, error)) error {
	files, err := os.ReadDir(string(s))
	needed := func(checksums []string) func(os.DirEntry) bool {
		return func(file os.DirEntry) bool {
			match := keptName.FindStringSubmatch(file.Name())
			return match == nil || slices.Contains(checksums, match[1])
		}
	}
	if files = slices.DeleteFunc(files, needed(s.locked(lock))); len(files) == 0 || err != nil {
		return err
	}
	used, err := inUse()
	if err != nil {
		return err
	}
	for _, file := range slices.DeleteFunc(files, needed(used)) {
		err = errors.Join(err, os.Remove(filepath.Join(string(s), file.Name())))
	}
	return err
}

// locked returns the checksums that a lock stands for here.
func (s Cache) locked(lock Lock) (checksums []string) {
	for _, e := range lock.Entries {
		if e.Path != "" {
			checksums = append(checksums, e.SHA256[platform])
		} else if built, err := os.ReadFile(s.receipt(e)); err == nil {
			checksums = append(checksums, string(built))
		}
	}
	return checksums
}
