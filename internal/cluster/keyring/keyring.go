// Package keyring finds the user's keys for age encryption, and seals (encrypts) and opens (decrypts) secrets.
package keyring

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The environment variables that give the keys. If neither is set, the keys are read from the default key file.
const (
	KeyVariable  = "SIMLOAD_KEY"
	FileVariable = "SIMLOAD_KEY_FILE"
)

// Keyring is a process's source of keys. It reads them on first use, and is safe for concurrent use.
type Keyring struct {
	// text and file are the values of KeyVariable and FileVariable.
	text, file string

	mu sync.Mutex
	// The current keys seal and open. The former keys, which they have replaced, only open.
	current, former Keys
	adopted         bool // current came from Adopt, and so must not be reloaded
}

// New returns the keyring for the values of KeyVariable and FileVariable, which may be empty.
func New(text, file string) *Keyring { return &Keyring{text: text, file: file} }

// OfProcess returns this process's keyring. The first call removes its variables from the environment, so that neither
// a provider nor env() can read them.
var OfProcess = sync.OnceValue(func() *Keyring {
	k := New(os.Getenv(KeyVariable), os.Getenv(FileVariable))
	_ = os.Unsetenv(KeyVariable) // the names are valid
	_ = os.Unsetenv(FileVariable)
	return k
})

// Environ returns the variables that give a child process the same keyring.
func (k *Keyring) Environ() []string {
	return []string{KeyVariable + "=" + k.text, FileVariable + "=" + k.file}
}

// Keys returns the keys to seal with. If there are none, the error is a *KeyError.
func (k *Keyring) Keys() (Keys, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.current) > 0 {
		return k.current, nil
	}
	err := k.load()
	return k.current, err
}

// Ensure creates the default key file if there is no key at all. It returns the file that it created, or "".
func (k *Keyring) Ensure() (created string, err error) {
	_, err = k.Keys()
	if !errors.Is(err, errNoKey) {
		return "", err
	}
	created, err = createDefaultFile()
	if err != nil {
		return "", &KeyError{fmt.Errorf("a key is needed to seal secrets, and none could be made (%w); "+
			"get one from `simload keygen`, and give it in %s or %s", err, KeyVariable, FileVariable)}
	}
	_, err = k.Keys()
	return created, err
}

// Adopt replaces the current keys by keys that a command has sent. The previous keys can still open what they sealed.
func (k *Keyring) Adopt(keys Keys) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.replace(keys)
	k.adopted = true
}

func (k *Keyring) replace(keys Keys) {
	k.former = distinct(slices.Concat(k.current, k.former))
	k.current = keys
}

// Open decrypts the result of Keys.Seal. If no key matches, the error is a *KeyError.
func (k *Keyring) Open(sealed []byte) ([]byte, error) {
	k.mu.Lock()
	keys := slices.Concat(k.current, k.former)
	k.mu.Unlock()
	data, err := keys.open(sealed)
	if !errors.Is(err, errNoMatch) {
		return data, err
	}
	// The key's file may have been made or changed since it was read.
	k.mu.Lock()
	err = k.load()
	keys = k.current
	k.mu.Unlock()
	if err != nil {
		return nil, err
	}
	data, err = keys.open(sealed)
	if errors.Is(err, errNoMatch) {
		return nil, k.wrongKeyError()
	}
	return data, err
}

// Require returns a *KeyError unless some key has one of the ids.
func (k *Keyring) Require(ids []string) error {
	keys, err := k.Keys()
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(keys.IDs(), func(id string) bool { return slices.Contains(ids, id) }) {
		return k.wrongKeyError()
	}
	return nil
}

// load reads the keys again. The caller must hold mu.
func (k *Keyring) load() error {
	if k.adopted {
		return nil
	}
	keys, err := k.read()
	if err != nil {
		return &KeyError{err}
	}
	k.replace(keys)
	return nil
}

func (k *Keyring) read() (keys Keys, err error) {
	if k.text == "" && k.file == "" {
		return readDefaultFile()
	}
	if k.text != "" {
		keys, err = Parse(k.text)
		if err != nil {
			return nil, fmt.Errorf("%s cannot be used: %w", KeyVariable, err)
		}
	}
	if k.file == "" {
		return keys, nil
	}
	more, err := readFile(k.file)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be used: %w", FileVariable, err)
	}
	return distinct(slices.Concat(keys, more)), nil
}

// KeyError reports a key that is missing, wrong or unreadable. Its message says what to do.
type KeyError struct{ cause error }

func (e *KeyError) Error() string { return e.cause.Error() }
func (e *KeyError) Unwrap() error { return e.cause }

// IsKeyError reports whether an error would go away with the right key.
func IsKeyError(err error) bool {
	_, is := errors.AsType[*KeyError](err)
	return is
}

const remedy = "give the key that sealed it in " + KeyVariable + ", or name its file in " + FileVariable

var errNoKey = errors.New("there is no key here; " + remedy)

func (k *Keyring) wrongKeyError() error {
	source, _ := defaultFile() // it was just read, so its path is known
	switch {
	case k.text != "":
		source = KeyVariable
	case k.file != "":
		source = k.file
	}
	return &KeyError{fmt.Errorf("the key in %s does not open it; %s. Either can list several keys", source, remedy)}
}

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
