package fileio

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/har"
)

// SaveBodies writes the files that an imported configuration names, under the working directory. It replaces none.
func SaveBodies(files []importer.File) error {
	for _, f := range files {
		if err := saveBody(filepath.FromSlash(f.Name), f.Content); err != nil {
			return fmt.Errorf("cannot save a request's body as %s: %w", f.Name, err)
		}
	}
	return nil
}

func saveBody(name string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o750); err != nil {
		return err
	}
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return checkSameBody(name, content)
	} else if err != nil {
		return err
	}
	_, err = f.Write(content)
	err = errors.Join(err, f.Close())
	if err != nil {
		return errors.Join(err, os.Remove(name))
	}
	return nil
}

// checkSameBody accepts the file that an earlier import of the same request saved.
func checkSameBody(name string, content []byte) error {
	existing, err := ReadFileUpTo(name, har.MaxBytes)
	if err == nil && !bytes.Equal(existing, content) {
		return errors.New("a file of that name has other content; move it away, and import again")
	}
	return err
}
