package store

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/simload/simload/internal/state"
)

// formatFile holds the FormatVersion of a data folder. The store's own cannot be read
// without starting a server on its files, which changes them.
const formatFile = "format_version"

// format returns the folder's version, or refuses the folder. It is 0 until it is written, and
// if the file is damaged; the workspace's own version then still refuses a later format.
func (f Folder) format() (int, error) {
	data, err := readIfPresent(f.path(formatFile))
	if err != nil {
		return 0, f.ExplainAccess(err)
	}
	version, _ := strconv.Atoi(strings.TrimSpace(string(data)))
	if err := state.CheckFormat("the store in "+string(f), version, FormatVersion); err != nil {
		return version, fmt.Errorf("%w; if no later simload has used this folder, %s is damaged: delete it", err, f.path(formatFile))
	}
	return version, nil
}

// formatIsDamaged is false for an empty file, which a crash or a full disk can leave.
func (f Folder) formatIsDamaged() bool {
	data, _ := os.ReadFile(f.path(formatFile)) // format reports a failure
	version, _ := strconv.Atoi(strings.TrimSpace(string(data)))
	return len(data) > 0 && version < 1
}

// stamp is for the holder of the lock, once the store's own version has passed.
func (f Folder) stamp() {
	if version, err := f.format(); err == nil && version < FormatVersion {
		_ = os.WriteFile(f.path(formatFile), fmt.Appendln(nil, FormatVersion), 0o600) // a full disk must not fail a halt
	}
}
