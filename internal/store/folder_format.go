package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/simload/simload/internal/model"
)

// formatFile holds the FormatVersion of a data folder. The store's own cannot be read
// without starting a server on its files, which changes them.
const formatFile = "format_version"

// format returns the folder's version, which is 0 until it is written, or refuses the folder.
func (f Folder) format() (int, error) {
	data, err := os.ReadFile(f.path(formatFile))
	text := strings.TrimSpace(string(data))
	if errors.Is(err, fs.ErrNotExist) || err == nil && text == "" {
		return 0, nil
	} else if err != nil {
		return 0, f.explainAccess(err)
	}
	version, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("%s is damaged, as it should hold a number; delete it if no later simload has used this folder", f.path(formatFile))
	}
	return version, model.CheckFormat("the store in "+string(f), version, FormatVersion)
}

// stamp is for the holder of the lock, once the store's own version has passed.
func (f Folder) stamp() {
	if version, err := f.format(); err == nil && version < FormatVersion {
		_ = os.WriteFile(f.path(formatFile), fmt.Appendln(nil, FormatVersion), 0o600) // a full disk must not fail a halt
	}
}
