package keyring

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes is enough for hundreds of keys.
const maxFileBytes = 1 << 20

func defaultFile() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "simload", "key"), err
}

func readDefaultFile() (Keys, error) {
	name, err := defaultFile()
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

// ReadText reads up to maxBytes of a file of keys or credentials. It also accepts UTF-16, which PowerShell's > writes.
func ReadText(name string, maxBytes int64) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(transform.NewReader(io.LimitReader(file, maxBytes), unicode.BOMOverride(transform.Nop)))
}

func readFile(name string) (Keys, error) {
	if strings.Contains(name, keyPrefix) {
		return nil, fmt.Errorf("it holds a key, and not the name of a file; give that in %s", KeyVariable)
	}
	text, err := ReadText(name, maxFileBytes)
	if err != nil {
		return nil, err
	}
	keys, err := Parse(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return keys, nil
}

// createDefaultFile writes a new key and returns the file's name, or "" if another process has just created the file.
// It uses a hard link, which never replaces a file and never exposes a partial one.
func createDefaultFile() (string, error) {
	name, err := defaultFile()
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
	temp, err := os.CreateTemp(filepath.Dir(name), ".key-") // with mode 0600
	if err != nil {
		return "", err
	}
	defer os.Remove(temp.Name()) //nolint:errcheck // at worst a private copy stays
	_, err = temp.WriteString(text + "\n")
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return "", err
	}
	err = os.Link(temp.Name(), name)
	if errors.Is(err, fs.ErrExist) {
		return "", nil
	}
	return name, err
}
