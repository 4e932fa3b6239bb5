package keyring

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes has room for hundreds of keys.
const maxFileBytes = 1 << 20

func ownFile() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "simload", "key"), err
}

func readOwnFile() (Keys, error) {
	name, err := ownFile()
	if err != nil {
		return nil, errNoKey
	}
	keys, err := readFile(name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, errNoKey
	} else if err != nil {
		return nil, fmt.Errorf("your key file cannot be used: %w; restore it, or give the key in %s", err, KeyVariable)
	}
	return keys, nil
}

// readFile also takes the UTF-16 that PowerShell's > writes.
func readFile(name string) (Keys, error) {
	if holdsKey(name) {
		return nil, fmt.Errorf("it holds a key, and not the name of a file; give that in %s", KeyVariable)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, maxFileBytes), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	keys, err := Parse(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return keys, nil
}

// makeOwnFile returns "" if another process has just made the file. A link never
// replaces a file, and shows this one only once it is whole.
func makeOwnFile() (string, error) {
	name, err := ownFile()
	if err != nil {
		return "", err
	}
	text, err := Generate()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return "", err
	}
	draft, err := os.CreateTemp(filepath.Dir(name), ".key-") // with mode 0600
	if err != nil {
		return "", err
	}
	defer os.Remove(draft.Name()) //nolint:errcheck // at worst a private copy stays
	_, err = draft.WriteString(text + "\n")
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return "", err
	}
	err = os.Link(draft.Name(), name)
	if errors.Is(err, fs.ErrExist) {
		return "", nil
	}
	return name, err
}
